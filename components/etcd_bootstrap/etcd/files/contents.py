"""Reads what a database holds from its file, even while etcd runs on it."""

from __future__ import annotations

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
    """The index of the last log entry applied. Before 3.5, the leases can be ahead of it."""
    revision: int
    compacted: int
    """The revision of the last compaction, or 0."""
    compacting: bool
    """Whether that compaction has yet to finish."""
    leases: tuple[tuple[int, int], ...]
    """Each lease's ID, and the seconds for which it was granted."""
    users: str
    """A digest of the users, the roles and whether auth is on.

    It leaves passwords out, since each member of etcd 3.4 salts them differently.
    """

    def lease_digest(self, shortest: int) -> str:
        """Return a digest of the leases, with each counted as at least `shortest` seconds long.

        etcd itself lengthens shorter leases in that way: see `shortest_lease`.
        """
        return _digest((id, max(seconds, shortest)) for id, seconds in self.leases)


def read(file: Path) -> Contents:
    return between_commits(file, _read)


def revision(file: Path) -> int:
    return between_commits(file, _last_revision)


def user_names(file: Path) -> list[str]:
    return [name.decode(errors="replace") for name, _ in bolt.items(file, b"authUsers")]


def recent_digest(file: Path, after: int, through: int) -> str:
    """Return a digest of what was written after revision `after`, up to revision `through`.

    Returns "" if the file has not reached `through`, or has compacted some of those revisions. The
    cost depends only on how much they wrote, and etcd is not held up.
    """

    def digest(_: Path) -> str:
        if compacted(file) > after or _last_revision(file) < through:
            return ""
        found = hashlib.sha256()
        for key, value in bolt.items(file, b"key", backwards=True):
            if _revision(key) <= after:
                break
            if _revision(key) <= through:
                found.update(key + value)
        return found.hexdigest()

    return between_commits(file, digest)


def between_commits(file: Path, reading: Callable[[Path], T]) -> T:
    """Call `reading` until it completes with no commit in between, and return its result.

    A commit frees pages that the next one may overwrite, so a read that spans one is not reliable.
    """
    for _ in range(_TRIES):
        before = bolt.head(file)
        try:
            found = reading(file)
        except (Damaged, ValueError) as error:
            if bolt.head(file) == before:
                raise EtcdError(f"{file} cannot be read: {error}") from None
        else:
            if bolt.head(file) == before:
                return found
    raise EtcdError(f"{file} kept changing while it was read")


def _last_revision(file: Path) -> int:
    newest = next(bolt.items(file, b"key", backwards=True), (b"", b""))[0]
    return max(1, compacted(file), _revision(newest))


def compacted(file: Path) -> int:
    return _revision(bolt.value(file, b"meta", b"scheduledCompactRev"))


def shortest_lease(flags: Mapping[str, str]) -> int:
    """Return the shortest lease that etcd grants, in seconds: 1.5 election timeouts, rounded up."""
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
        _digest([users, list(bolt.items(file, b"authRoles")), bool(bolt.auth_flag_offset(file))]),
    )


def _revision(encoded: bytes) -> int:
    return int.from_bytes(encoded[:8], "big")


def _digest(values: Iterable[object]) -> str:
    return fingerprint(repr(list(values)).encode())[:8]
