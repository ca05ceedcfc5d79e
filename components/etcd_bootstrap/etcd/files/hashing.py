"""A hash of a database's keys and their history, read from its file.

While etcd computes its own `HashKV` it applies no write, and for a large database that takes
seconds. This hash holds up nothing. It has other values than etcd's, and can be compared only with
another of its own kind.

It is the CRC-32 of every record in the bucket `key`, in order, up to some revision. The records of
the last compaction's own revision are left out, since patch releases differ in which they keep.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats.agreement import Hash

_IN_FLIGHT = 8 << 20
"""More bytes than etcd can send of a stream before its reader asks for them."""


def of_running(file: Path, revision: int, snapshot: Generator[bytes, None, None]) -> Hash | None:
    """Hash the file of a running etcd, which must be over 8 MiB. See `of_idle`.

    `snapshot` is a stream that has just been asked of that etcd, and only its start is read. For as
    long as the rest waits, etcd keeps every page as it was when the stream began. The start says
    where those pages are.
    """
    with contextlib.closing(snapshot):
        found = of_idle(file, revision, _take(snapshot, bolt.HEAD))
        _take(snapshot, _IN_FLIGHT)  # This fails if etcd has let go of the pages meanwhile.
    return found


def of_idle(file: Path, revision: int, head: bytes = b"") -> Hash | None:
    """Return the hash up to that revision, or None if it is compacted or is being compacted."""
    scheduled, finished = (
        bolt.value(file, b"meta", name, head)[:8]
        for name in (b"scheduledCompactRev", b"finishedCompactRev")
    )
    last, value = revision.to_bytes(8, "big"), 0
    if scheduled != finished or scheduled > last:
        return None
    for page in bolt.leaf_pages(file, b"key", head):
        records, first_key, last_key = bolt.records(page)
        if first_key[:8] > last:
            break
        if last_key[:8] > last or first_key[:8] <= scheduled <= last_key[:8]:
            wanted = (item for item in bolt.page_items(page) if scheduled != item[0][:8] <= last)
            records = memoryview(b"".join(key + stored for key, stored in wanted))
        value = zlib.crc32(records, value)
    return Hash(revision, int.from_bytes(scheduled, "big"), value)


def _take(stream: Iterator[bytes], size: int) -> bytes:
    """Read at least this many bytes, and return the first `bolt.HEAD` or more of them."""
    start = b""
    for piece in stream:
        start += piece if len(start) < bolt.HEAD else b""
        size -= len(piece)
        if size <= 0:
            return start
    raise EtcdError("the database is too small to be hashed from its file")
