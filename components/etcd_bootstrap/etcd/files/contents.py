"""What a database holds, read from the file, also while etcd runs on it."""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats.documents import fingerprint
from etcd_bootstrap.net.grpc.protobuf import decode, flat

T = TypeVar("T")

_USER = {"roles": (3, [bytes])}
_TRIES = 20


@dataclass(frozen=True)
class Contents:
    index: int
    """The entry of the log that left it so. Before 3.5, leases can be ahead of this."""
    revision: int
    compacted: int
    """The revision of the last compaction, or 0."""
    compacting: bool
    """That compaction has yet to finish."""
    leases: tuple[tuple[int, int], ...]
    """The ID of each, and the seconds for which it was granted."""
    users: str
    """A digest. It leaves passwords out, since each member of etcd 3.4 salts them itself."""

    def lease_digest(self, shortest: int) -> str:
        """etcd lengthens a lease that is shorter than its elections allow."""
        return _digest((id, max(seconds, shortest)) for id, seconds in self.leases)


def read(file: Path) -> Contents:
    return _of_one_commit(file, _read)


def revision(file: Path) -> int:
    return _of_one_commit(file, _last_revision)


def recent_digest(file: Path, after: int, through: int) -> str:
    """Of what those revisions wrote. Empty if the file lacks some: not yet, or compacted.

    It costs only as much as they wrote, and holds etcd up in nothing.
    """

    def digest(_: Path) -> str:
        if compacted(file) > after or _last_revision(file) < through:
            return ""
        found = hashlib.sha256()
        for key, value in bolt.items(file, b"key", backwards=True):
            if _revision(key) <= after:
                break
            found.update(key + value if _revision(key) <= through else b"")
        return found.hexdigest()

    return _of_one_commit(file, digest)


def _of_one_commit(file: Path, reading: Callable[[Path], T]) -> T:
    """A commit frees pages that the next may write over, so what is read across one is dropped."""
    for _ in range(_TRIES):
        before = bolt.head(file)
        with contextlib.suppress(Damaged, ValueError):
            found = reading(file)
            if bolt.head(file) == before:
                return found
    raise EtcdError(f"{file} kept changing while it was read")


def _last_revision(file: Path) -> int:
    newest = next(bolt.items(file, b"key", backwards=True), (b"", b""))[0]
    return max(1, compacted(file), _revision(newest))


def compacted(file: Path) -> int:
    return _revision(bolt.value(file, b"meta", b"scheduledCompactRev"))


def shortest_lease(flags: Mapping[str, str]) -> int:
    """The seconds of one and a half election timeouts, rounded up."""
    return math.ceil(1.5 * int(flags.get("election-timeout", 1000)) / 1000)


def _read(file: Path) -> Contents:
    scheduled, finished = compacted(file), bolt.value(file, b"meta", b"finishedCompactRev")
    leases = (flat(lease, (0, 0)) for _, lease in bolt.items(file, b"lease"))
    users = [(name, decode(_USER, user).roles) for name, user in bolt.items(file, b"authUsers")]
    return Contents(
        bolt.consistent_index(file),
        _last_revision(file),
        scheduled,
        _revision(finished) != scheduled,
        tuple((id, seconds) for id, seconds in leases),
        _digest([users, list(bolt.items(file, b"authRoles")), bool(bolt.auth_switch(file))]),
    )


def _revision(encoded: bytes) -> int:
    return int.from_bytes(encoded[:8], "big")


def _digest(values: Iterable[object]) -> str:
    return fingerprint(repr(list(values)).encode())[:8]
