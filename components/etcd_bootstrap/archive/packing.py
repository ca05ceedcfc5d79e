"""Turns a running etcd's log into blocks, and notes where it cannot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.chunks import Block, Request
from etcd_bootstrap.etcd.files.requests import changes_data, holds_password
from etcd_bootstrap.etcd.files.tailing import Cursor, Gap

_BLOCK = 1 << 19
_FRAMING = 200
"""About what Python takes for an entry beside its data."""


@dataclass(frozen=True)
class Mark:
    """What etcd said of itself, and when."""

    index: int
    term: int
    revision: int
    time: float


class Packer:
    def __init__(self, folder: Path, starts: Sequence[int]) -> None:
        """It goes on from the first of the indexes that the log still has."""
        self._folder, self._starts = folder, starts
        self._cursor = Cursor(folder, starts[0])
        self._sealed = starts[0]
        self._revision = 0
        self.gap: tuple[int, str] | None = None
        """The index at which the latest one ends, and its cause."""

    @property
    def index(self) -> int:
        """All up to here is in a block, changes no data, or is in a gap."""
        return self._cursor.index

    def blocks(self, marks: Sequence[Mark]) -> Iterator[Block]:
        """As far as the log goes now. A block ends at each mark, and has its time."""
        for mark in marks:
            before = -1
            while before < self.index < mark.index:
                before = self.index
                block = self._block(mark, marks[-1].index)
                if block:
                    yield block
            if self.index >= mark.index:
                self._revision = mark.revision

    def skip(self, index: int, cause: str) -> None:
        if index != self.index:
            self._cursor = Cursor(self._folder, index)
        self._sealed, self.gap = index, (index, cause)

    def _block(self, mark: Mark, newest: int) -> Block | None:
        requests: list[Request] = []
        first, last, term, size = self._sealed + 1, 0, 0, 0
        try:
            for entry in self._cursor.through(mark.index, mark.term):
                if changes_data(entry):
                    if holds_password(entry):
                        self.skip(entry.number, "etcd logged a password, which is not shipped")
                        break
                    requests.append((entry.number, entry.data))
                    size += len(entry.data) + _FRAMING
                last, term = entry.number, entry.term
                if size >= _BLOCK:
                    break
        except Gap as gap:
            self.skip(next((n for n in self._starts if n > self.index), newest), str(gap))
        if not requests:
            return None
        self._sealed = max(self._sealed, last)
        revision = mark.revision if last == mark.index else self._revision
        return Block(first, last, term, revision, mark.time, chunks.pack(requests))
