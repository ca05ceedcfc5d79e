"""What every store offers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True)
class Stored:
    data: bytes
    version: str


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    version: str = field(default="", compare=False)
    """Changes when the object is written again. It is not the version that `swap` takes.

    S3 may not tell apart two writes of the same bytes within one second.
    """
    modified: float = field(default=0.0, compare=False)
    """When it was written, by the store's own clock."""


class Store(Protocol):
    """Safe to share between threads. A call that fails raises `PlatformError` in bounded time."""

    def read(self, key: str) -> Stored | None:
        """Return the key's data and version, or None only if the store says it has no such key."""

    def write(self, key: str, data: bytes) -> None: ...

    def swap(self, key: str, data: bytes, version: str | None) -> None:
        """Write if the key still has `version` (None: does not exist), or raise `Conflict`."""

    def entries(self, prefix: str, after: str = "", most: int | None = None) -> list[Entry]:
        """Return the keys under the prefix that sort after `after`: all, or the first `most`."""

    def delete(self, key: str) -> None:
        """Delete the key. A missing key is not an error."""

    def upload(self, key: str, chunks: Iterable[bytes]) -> None:
        """Write in bounded memory. The key appears whole, or not at all if `chunks` raises."""

    def download(self, key: str) -> Iterator[bytes]:
        """Read in bounded memory. A transfer that is cut short raises."""

    def now(self) -> float | None:
        """Return the time of day by the store's own clock, or None while that is unknown.

        It never raises, sends no request to a bucket, and is right to about a second.
        """


def seconds(stamp: str) -> float:
    """Read a time as a bucket's listing gives it, such as `2027-01-01T09:15:00.000Z`."""
    return datetime.fromisoformat(f"{stamp[:19]}+00:00").timestamp()
