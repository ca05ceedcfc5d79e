"""Keeping a second store current with one cluster's backups and log."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Iterable

from etcd_bootstrap.archive import merging, retention, taking
from etcd_bootstrap.archive.chunks import DamagedChunk, list_chunks
from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.stores.base import Store


class Copy:
    """It is pruned by its own contents, so nothing that happens to the source empties it."""

    def __init__(self, source: Store, target: Store, lineage: str) -> None:
        self._source, self._target, self._lineage = source, target, lineage
        self._damaged: set[str] = set()

    def catch_up(self, policy: BackupPolicy, now: float) -> bool:
        """Copy the log, and the newest backup that is lacking. Whether that was the last."""
        ours, theirs = self._backups(self._source), self._backups(self._target)
        chunks = list_chunks(self._source, self._lineage)
        copied = list_chunks(self._target, self._lineage)
        every = list({backup.key: backup for backup in (*theirs, *ours)}.values())
        newest = max(every, key=lambda backup: backup.time, default=None)
        unwanted = retention.surplus(every, [*chunks, *copied], policy, now, newest)
        unwanted |= self._damaged
        try:
            for run in merging.runs(uncovered(_without(chunks, unwanted), copied)):
                merging.join(self._source, run, self._target)
            merging.merge(self._target, _without(copied, self._damaged), now)
        except DamagedChunk as error:
            self._damaged.add(error.chunk.key)
            return False
        unwanted |= {backup.key for backup in theirs}
        lacking = [backup for backup in ours if backup.key not in unwanted]
        if lacking:
            self._copy(lacking[-1], theirs, policy, now)
        return len(lacking) <= 1

    def _copy(self, backup: Backup, there: list[Backup], policy: BackupPolicy, now: float) -> None:
        try:
            taking.put(self._target, backup.key, self._source.download(backup.key))
        except Damaged:
            self._damaged.add(backup.key)
            raise
        if backup.lineage:  # One that names none does not show which backups the log needs.
            taking.prune(self._target, [*there, backup], policy, now, backup)

    def _backups(self, store: Store) -> list[Backup]:
        found = taking.list_backups(store)
        return [b for b in found if b.generation and b.lineage in ("", self._lineage)]


def uncovered(chunks: Iterable[Chunk], by: Iterable[Chunk]) -> list[Chunk]:
    """Those that hold an entry which the others lack."""
    starts: list[tuple[int, int]] = []
    ends: list[tuple[int, int]] = []
    for chunk in sorted(by):
        if ends and (chunk.generation, chunk.first - 1) <= ends[-1]:
            ends[-1] = max(ends[-1], (chunk.generation, chunk.last))
        else:
            starts.append((chunk.generation, chunk.first))
            ends.append((chunk.generation, chunk.last))

    def covered(chunk: Chunk) -> bool:
        place = bisect.bisect_right(starts, (chunk.generation, chunk.first))
        return place > 0 and (chunk.generation, chunk.last) <= ends[place - 1]

    return [chunk for chunk in chunks if not covered(chunk)]


def _without(chunks: Iterable[Chunk], keys: Collection[str]) -> list[Chunk]:
    return [chunk for chunk in chunks if chunk.key not in keys]
