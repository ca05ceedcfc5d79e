"""Turns a running etcd's log into blocks, and notes where it cannot."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.chunks import Block, Notes, Request
from etcd_bootstrap.etcd.files.requests import changes_data, holds_password
from etcd_bootstrap.etcd.files.tailing import Cursor, Gap
from etcd_bootstrap.etcd.files.wal import Entry

_BLOCK_SIZE = 1 << 19
_ENTRY_OVERHEAD = 200
"""Roughly the bytes of memory that Python needs for an entry, beside the entry's data."""
_PASSWORD = "etcd logged a password, which is not shipped"
_REFUSED = "this member may have refused a transaction that a replay would apply"


@dataclass(frozen=True)
class Tick:
    """What etcd said of itself at one moment."""

    after: int
    """The last entry that etcd had applied at the tick before."""
    index: int
    """The last entry that etcd has applied."""
    term: int
    least: int
    most: int
    """The revision after the entry `index` lies between `least` and this, inclusive."""
    since: float
    """No entry past `after` had been acknowledged by this time. 0 if that is not known."""
    time: float
    clock_doubt: str = ""


class Packer:
    def __init__(
        self,
        folders: Sequence[Path],
        starts: Sequence[int],
        may_have_refused: Callable[[Entry, int], bool],
    ) -> None:
        """Begin after the first index in `starts` from which etcd's log can still be read.

        `may_have_refused` says whether this member may have refused an entry that a replay would
        apply. It is given the entry, and a revision that was reached before it.
        """
        self._folders, self._starts, self._may_have_refused = folders, starts, may_have_refused
        self._cursor = Cursor(folders, starts[0])
        self._packed_through = starts[0]
        """The last entry of the last block or gap."""
        self._revision = 0
        """A revision that was reached before every entry that is still to be packed."""
        self._since = 0.0
        """A time by which no entry that is still to be packed had been acknowledged."""
        self._exact = True
        """Whether the last block gives its revision exactly, and not as a range."""
        self.gap = 0, ""
        """The index at which the latest gap ends, and the cause of that gap."""

    @property
    def index(self) -> int:
        """Every entry up to this one is in a block, changes no data, or is in a gap."""
        return self._cursor.index

    def blocks(self, ticks: Sequence[Tick]) -> Iterator[Block]:
        """Yield blocks for all that the log has now. A block ends at each tick, with its time."""
        for tick in ticks:
            before = -1
            while before < self.index < tick.index:
                before = self.index
                block = self._block(tick, ticks[-1].index)
                if block:
                    yield block
            if self.index >= tick.index:
                self._revision = max(self._revision, tick.least)
                self._since = max(self._since, tick.since)

    def skip(self, index: int, cause: str) -> None:
        """Leave a gap up to the entry `index`, and continue after it."""
        if index != self.index:
            self._cursor = Cursor(self._folders, index)
        self._packed_through = index
        self.gap = index, cause

    def _block(self, tick: Tick, newest: int) -> Block | None:
        requests: list[Request] = []
        first = self._packed_through + 1
        last = term = size = 0
        try:
            for entry in self._cursor.through(tick.index, tick.term):
                if changes_data(entry):
                    if holds_password(entry) or self._may_have_refused(entry, self._revision):
                        self.skip(entry.number, _PASSWORD if holds_password(entry) else _REFUSED)
                        break
                    requests.append((entry.number, entry.data))
                    size += len(entry.data) + _ENTRY_OVERHEAD
                last, term = entry.number, entry.term
                if size >= _BLOCK_SIZE:
                    break
        except Gap as gap:
            self.skip(next((n for n in self._starts if n > self.index), newest), str(gap))
        least = max(self._revision, tick.least - (tick.index - last))
        # A block with no requests is made only to give the exact revision that the last one lacks.
        if not (requests or (last and not self._exact and least == tick.most)):
            return None
        self._packed_through = max(self._packed_through, last)
        self._exact = least == tick.most
        since = tick.since if requests and requests[0][0] > tick.after else self._since
        notes = Notes(tick.most, since, tick.clock_doubt)
        return Block(first, last, term, least, tick.time, chunks.pack(requests, notes))
