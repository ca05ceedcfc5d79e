"""Putting this member's log in the store, from where the store's copy ends.

It only reads etcd's files, so nothing that befalls it holds etcd up. Two shippers at once write
chunks that overlap, which does no harm.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.chunks import Block
from etcd_bootstrap.archive.packing import Packer, Tick
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import transactions
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.formats.disk_state import MemberIdentity
from etcd_bootstrap.stores.base import Store

_CHUNK = 2 << 20
_STUCK = 30.0
"""Seconds after which an entry that etcd has applied is no longer awaited in its log."""
_HEAD_START = 1000
"""A new log begins so many entries back, to meet a backup that is being taken."""


class Shipper:
    """One turn of duty, on one data directory."""

    def __init__(
        self,
        store: Store,
        data_dir: DataDir,
        identity: MemberIdentity,
        catalog: Catalog,
        applied: int,
    ) -> None:
        self._store, self._data_dir, self._lineage = store, data_dir, catalog.lineage
        self.identity = identity
        ends = [chunk.last for chunk in catalog.chunks if chunk.generation == identity.generation]
        origins = (origin.point for origin in catalog.origins if origin.takes_log)
        newest = [point.index for point in origins if point.generation == identity.generation][-1:]
        starts = [*([max(ends)] if ends else []), *newest, max(applied - _HEAD_START, 0)]
        self._packer = Packer(data_dir.log, starts, self._may_have_refused)
        self._held: list[Block] = []
        """Made, and not yet in the store."""
        self._moved_at = time.monotonic()
        self.stored = max(ends, default=0)
        """The last index of the last chunk."""

    @property
    def gap(self) -> tuple[int, str]:
        return self._packer.gap

    def ship(self, ticks: Sequence[Tick]) -> Tick | None:
        """Gives the first tick that it could not reach."""
        before = self._packer.index
        self._flush()
        for block in self._packer.blocks(ticks):
            self._held.append(block)
            if sum(len(block.packed) for block in self._held) >= _CHUNK:
                self._flush()
        self._flush()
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

    def _flush(self) -> None:
        # What was read is this member's only if its data directory is still in place.
        while self._held and self._data_dir.member_id() == self.identity.member_id:
            held = self._held
            gaps = (n for n in range(1, len(held)) if held[n].first != held[n - 1].last + 1)
            row = held[: next(gaps, len(held))]
            chunks.put(self._store, self._lineage, self.identity.generation, row)
            self._held, self.stored = held[len(row) :], row[-1].last
