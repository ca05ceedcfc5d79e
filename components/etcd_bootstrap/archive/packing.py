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

_BLOCK = 1 << 19
_FRAMING = 200
"""About what Python takes for an entry beside its data."""
_PASSWORD = "etcd logged a password, which is not shipped"
_REFUSED = "this member may have refused a transaction that a replay would apply"


@dataclass(frozen=True)
class Tick:
    """What etcd said of itself at one moment."""

    after: int
    """The entry that it had applied at the tick before."""
    index: int
    term: int
    least: int
    most: int
    """The entry `index` left a revision from `least` to this."""
    since: float
    """No entry past `after` had been acknowledged by then. 0 if that is not known."""
    time: float
    clock_doubt: str = ""


class Packer:
    def __init__(
        self, folder: Path, starts: Sequence[int], may_have_refused: Callable[[Entry, int], bool]
    ) -> None:
        """It goes on from the first of the indexes that the log still has.

        `may_have_refused` is given an entry, and a revision that was reached before it.
        """
        self._folder, self._starts, self._may_have_refused = folder, starts, may_have_refused
        self._cursor = Cursor(folder, starts[0])
        self._sealed = starts[0]
        self._revision, self._since = 0, 0.0
        """The lower bounds that the ticks so far give for all later entries."""
        self._exact = True
        """The last block says exactly what revision it leaves."""
        self.gap = 0, ""
        """The index at which the latest one ends, and its cause."""

    @property
    def index(self) -> int:
        """All up to here is in a block, changes no data, or is in a gap."""
        return self._cursor.index

    def blocks(self, ticks: Sequence[Tick]) -> Iterator[Block]:
        """As far as the log goes now. A block ends at each tick, and has its time."""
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
        if index != self.index:
            self._cursor = Cursor(self._folder, index)
        self._sealed, self.gap = index, (index, cause)

    def _block(self, tick: Tick, newest: int) -> Block | None:
        requests: list[Request] = []
        first, last, term, size = self._sealed + 1, 0, 0, 0
        try:
            for entry in self._cursor.through(tick.index, tick.term):
                if changes_data(entry):
                    if holds_password(entry) or self._may_have_refused(entry, self._revision):
                        self.skip(entry.number, _PASSWORD if holds_password(entry) else _REFUSED)
                        break
                    requests.append((entry.number, entry.data))
                    size += len(entry.data) + _FRAMING
                last, term = entry.number, entry.term
                if size >= _BLOCK:
                    break
        except Gap as gap:
            self.skip(next((n for n in self._starts if n > self.index), newest), str(gap))
        least = max(self._revision, tick.least - (tick.index - last))
        # With nothing to replay, a block is still worth making to settle the last one's revision.
        if not (requests or (last and not self._exact and least == tick.most)):
            return None
        self._sealed, self._exact = max(self._sealed, last), least == tick.most
        since = tick.since if requests and requests[0][0] > tick.after else self._since
        notes = Notes(tick.most, since, tick.clock_doubt)
        return Block(first, last, term, least, tick.time, chunks.pack(requests, notes))
