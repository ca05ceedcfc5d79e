"""Putting this member's log in the store, from where the store's copy ends.

It only reads etcd's files, so a slow or failing shipper never holds etcd up. Two shippers at once
write chunks that overlap, which does no harm.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.chunks import Block
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.packing import Packer, Tick
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import transactions
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.formats.disk_state import MemberIdentity
from etcd_bootstrap.formats.encoding import Encoding

_CHUNK_SIZE = 2 << 20
_STUCK = 30.0
"""Seconds to wait for an applied entry to appear in etcd's log, before leaving a gap there."""
_HEAD_START = 1000
"""With nothing to continue from, shipping begins this many entries back, so that the log joins up
with a backup that is being taken."""


class Shipper:
    """Ships from one data directory, for one stretch of time in which this agent has the duty."""

    def __init__(
        self,
        archive: Archive,
        data_dir: DataDir,
        identity: MemberIdentity,
        catalog: Catalog,
        applied: int,
    ) -> None:
        self._archive, self._data_dir, self._lineage = archive, data_dir, catalog.lineage
        self.identity = identity
        ends = [chunk.last for chunk in catalog.chunks if chunk.generation == identity.generation]
        origins = (origin.point for origin in catalog.origins if origin.takes_log)
        newest = [point.index for point in origins if point.generation == identity.generation][-1:]
        # Continue from the store's log, or else from its newest snapshot, or else from about now.
        starts = [max(ends)] if ends else []
        starts += [*newest, max(applied - _HEAD_START, 0)]
        self._packer = Packer((data_dir.log, data_dir.held_log), starts, self._may_have_refused)
        self._pending: list[Block] = []
        """Blocks that are made and not yet in the store."""
        self._moved_at = time.monotonic()
        self.stored = max(ends, default=0)
        """The last index of the last chunk."""

    @property
    def gap(self) -> tuple[int, str]:
        return self._packer.gap

    def ship(self, ticks: Sequence[Tick], encoding: Encoding) -> Tick | None:
        """Ship the log up to the last tick. Return the first tick that was not reached, if any."""
        before = self._packer.index
        self._flush(encoding)
        for block in self._packer.blocks(ticks):
            self._pending.append(block)
            if sum(len(block.packed) for block in self._pending) >= _CHUNK_SIZE:
                self._flush(encoding)
        self._flush(encoding)
        unreached = next((tick for tick in ticks if tick.index > self._packer.index), None)
        if unreached is None or self._packer.index > before:
            self._moved_at = time.monotonic()
        elif time.monotonic() - self._moved_at > _STUCK:
            self._packer.skip(ticks[-1].index, f"entry {before + 1} cannot be read from the log")
        return unreached

    def _may_have_refused(self, entry: Entry, revision: int) -> bool:
        identity, database = self.identity, self._data_dir.database
        can_diverge = versions.can_diverge(identity.config.version)
        return can_diverge and transactions.may_be_refused(
            entry, identity.member_id, database, revision
        )

    def _flush(self, encoding: Encoding) -> None:
        # What was read is this member's only if its data directory is still in place.
        while self._pending and self._data_dir.member_id() == self.identity.member_id:
            blocks = self._pending
            gaps = (n for n in range(1, len(blocks)) if blocks[n].first != blocks[n - 1].last + 1)
            run = blocks[: next(gaps, len(blocks))]
            chunks.put(self._archive, self._lineage, self.identity.generation, run, encoding)
            self._pending = blocks[len(run) :]
            self.stored = run[-1].last
