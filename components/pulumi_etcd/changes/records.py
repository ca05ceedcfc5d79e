"""The versions of keys in a database's file, each of which is a put or a delete."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from etcd_bootstrap.etcd.client import KeyValue
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.net.grpc.protobuf import flat
from pulumi_etcd.changes.change import Keys

_PUT_SIZE = 17
"""The length of a put's key in bbolt's bucket `key`, which is a revision. A delete's is longer."""
Record = tuple[int, bytes, KeyValue | None]
"""A revision, a key, and what it became. That is None for a delete."""


def of_file(file: Path, keys: Keys) -> Iterator[Record]:
    return of_pages(bolt.leaf_pages(file, b"key"), keys)


def of_pages(pages: Iterable[bytes], keys: Keys, after: int = 0) -> Iterator[Record]:
    """Yield those keys' records from after that revision, oldest first."""
    needles = keys.needles
    for page in pages:
        if needles and not any(map(page.__contains__, needles)):
            continue
        for place, data in bolt.page_items(page):
            revision = int.from_bytes(place[:8], "big")
            if revision > after and (not needles or any(map(data.__contains__, needles))):
                key, _, _, _, value, lease = flat(data, (b"", 0, 0, 0, b"", 0))
                # A restore that raises the revision leaves a record with no key.
                if key and (not needles or key in keys):
                    is_put = len(place) == _PUT_SIZE
                    yield revision, key, KeyValue(key, value, revision, lease) if is_put else None


def pages_after(file: Path, revision: int) -> list[bytes]:
    """Return the pages that hold every record from after that revision, oldest first."""
    pages = []
    for page in bolt.leaf_pages(file, b"key", backwards=True):
        pages.append(page)
        if int.from_bytes(bolt.records(page)[1][:8], "big") <= revision:
            break
    return pages[::-1]


def last_revision(page: bytes) -> int:
    return int.from_bytes(bolt.records(page)[2][:8], "big")
