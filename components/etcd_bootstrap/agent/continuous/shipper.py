"""Putting this member's log in the store, from where the store's copy ends.

It only reads etcd's files, so nothing that befalls it holds etcd up. Two shippers at once write
chunks that overlap, which does no harm.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from etcd_bootstrap.archive import chunks, taking
from etcd_bootstrap.archive.chunks import Block
from etcd_bootstrap.archive.packing import Mark, Packer
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.ledger import Claim
from etcd_bootstrap.stores.base import Store

_CHUNK = 2 << 20
_STUCK = 30.0
"""Seconds after which an entry that etcd has applied is no longer awaited in its log."""
_HEAD_START = 1000
"""A new log begins so many entries back, to meet a backup that is being taken."""


class Shipper:
    """One turn of duty, on one data directory."""

    def __init__(
        self, store: Store, folder: Path, claim: Claim, applied: int, all_known: bool
    ) -> None:
        """`all_known`: every member's agent has said that it can share a cluster with a log."""
        self._store, self.claim, self.lineage = store, claim, tag(claim.lineage)
        listed = chunks.list_chunks(store, self.lineage)
        if not (listed or all_known):
            raise AgentError("not every member's agent has said yet that it can replay a log")
        ours = [backup for backup in taking.list_backups(store) if backup.lineage == self.lineage]
        self.found = chains.bases(ours, claim.generation)[-1:]
        """The newest backup at the start, of which a follower may not have heard."""
        newest = [base.index for base in self.found]
        ends = [chunk.last for chunk in listed if chunk.generation == claim.generation]
        starts = [max(ends), *newest] if ends else newest
        self._packer = Packer(folder, [*starts, max(applied - _HEAD_START, 0)])
        self._held: list[Block] = []
        """Made, and not yet in the store."""
        self.stored = start = self._packer.index
        """The last index of the last chunk."""
        self.began, self.size = time.time(), 0
        """When its turn began, and the bytes that it has shipped since."""
        joined = [i for i in newest if chains.reach(listed, claim.generation, i) >= start]
        self._broken = min([start, *joined]), "no backup is followed by the whole log"

    @property
    def index(self) -> int:
        return self._packer.index

    @property
    def gap(self) -> tuple[int, str]:
        """The log is of use only to a backup that reaches this index, and why."""
        return max(self._packer.gap or self._broken, self._broken)

    def note_gap(self, index: int, cause: str) -> None:
        self._broken = max(self._broken, (index, cause))

    def ship(self, marks: Sequence[Mark], valid: Callable[[], bool]) -> float | None:
        """Gives the time of the first mark that it could not reach.

        `valid` says whether the data directory is still the same, after it has been read.
        """
        before = self.index
        self._flush(valid)
        for block in self._packer.blocks(marks):
            self._held.append(block)
            if sum(len(block.packed) for block in self._held) >= _CHUNK:
                self._flush(valid)
        self._flush(valid)
        unreached = next((mark.time for mark in marks if mark.index > self.index), None)
        if unreached and self.index == before and time.time() - unreached > _STUCK:
            self._packer.skip(marks[-1].index, f"entry {before + 1} cannot be read from the log")
        return unreached

    def _flush(self, valid: Callable[[], bool]) -> None:
        while self._held and valid():
            held = self._held
            gaps = (n for n in range(1, len(held)) if held[n].first != held[n - 1].last + 1)
            row = held[: next(gaps, len(held))]
            chunks.put(self._store, self.lineage, self.claim.generation, row)
            self._held, self.stored = held[len(row) :], row[-1].last
            self.size += sum(len(block.packed) for block in row)
