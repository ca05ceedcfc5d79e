"""Keeping a second store current with one cluster's backups and log."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.archive import chains, listing, merging, retention, taking
from etcd_bootstrap.archive.auditing import Auditor
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.stores.base import Store


class Copy:
    """It is pruned by its own contents, so nothing that happens to the source empties it."""

    def __init__(self, source: Store, target: Store, lineage: str) -> None:
        self._source, self._target, self._lineage = source, target, lineage
        self._auditor = Auditor(target)
        self._bad_in_source: set[Flaw] = set()

    def catch_up(self, policy: BackupPolicy, now: float | None) -> bool:
        """Copy the log, and the newest backup that is lacking. Whether that was the last.

        What is damaged there counts as lacking. With no `now` nothing is pruned.
        """
        ours = listing.read_with_versions(self._source, self._lineage, None)[0]
        ours = ours.knowing(self._bad_in_source)
        theirs, versions = listing.read_with_versions(self._target, self._lineage, None)
        theirs = theirs.knowing(self._auditor.audit(theirs, versions))
        unwanted = self._unwanted(ours, theirs, policy, now) | ours.damaged
        there = {backup.key for backup in theirs.backups} - theirs.damaged
        lacking = [backup for backup in ours.backups if backup.key not in unwanted | there]
        try:
            self._copy_log(ours, theirs, unwanted, now)
        except DamagedChunk as error:
            self._bad_in_source.add(error.flaw)
            return False
        if not lacking:
            return True
        backup = lacking[-1]
        try:
            taking.put(self._target, backup.key, self._source.download(backup.key))
        except Damaged:
            self._bad_in_source.add(Flaw(backup.key, f"{backup.key} is damaged"))
            raise
        if now is not None:
            theirs = listing.read_with_versions(self._target, self._lineage, None)[0]
            for key in sorted(retention.surplus(theirs, policy, now, backup)):
                self._target.delete(key)
        return len(lacking) == 1

    def _copy_log(
        self, ours: Catalog, theirs: Catalog, unwanted: set[str], now: float | None
    ) -> None:
        sound = [chunk for chunk in theirs.chunks if chunk.key not in theirs.damaged]
        wanted = [chunk for chunk in ours.chunks if chunk.key not in unwanted]
        runs = merging.runs(chains.uncovered(wanted, sound))
        added = [merging.join(self._source, run, self._target) for run in runs]
        damaged = [c for c in theirs.chunks if c.key in theirs.damaged and c not in added]
        for chunk in set(damaged) - set(chains.uncovered(damaged, [*sound, *added])):
            self._target.delete(chunk.key)
        newest = max(theirs.checkpoints, default=None)
        for checkpoint in ours.checkpoints:
            if checkpoint.key not in unwanted and (newest is None or checkpoint > newest):
                self._target.upload(checkpoint.key, [])
        if now is not None:
            merging.merge(self._target, sound, now)
            merging.thin(self._target, theirs.checkpoints, now)

    def _unwanted(
        self, ours: Catalog, theirs: Catalog, policy: BackupPolicy, now: float | None
    ) -> set[str]:
        """What the second store would only prune again."""
        backups = sorted({b.key: b for b in (*theirs.backups, *ours.backups)}.values())
        chunks = tuple(sorted({*ours.chunks, *theirs.chunks}))
        both = replace(ours, listed=(), backups=tuple(backups), chunks=chunks)
        if now is None or both.last_backup is None:
            return set()
        return retention.surplus(both, policy, now, both.last_backup)
