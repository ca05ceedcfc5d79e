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
    """Copies from the cluster's store, the source, to the second store, the target.

    The target is pruned according to what it holds itself, so a loss in the source never empties
    it.
    """

    def __init__(self, source: Store, target: Store, lineage: str) -> None:
        self._source, self._target, self._lineage = source, target, lineage
        self._auditor = Auditor(target)
        self._bad_in_source: set[Flaw] = set()

    def catch_up(self, policy: BackupPolicy, now: float | None) -> bool:
        """Copy the log and the newest backup that the target lacks. Return whether it now has all.

        An object that is damaged in the target counts as lacking. If `now` is None, nothing is
        pruned or merged.
        """
        source = listing.read_with_versions(self._source, self._lineage, None)[0]
        source = source.with_findings(self._bad_in_source)
        target, versions = listing.read_with_versions(self._target, self._lineage, None)
        target = target.with_findings(self._auditor.audit(target, versions))
        unwanted = self._unwanted(source, target, policy, now) | source.damaged
        copied = {backup.key for backup in target.backups} - target.damaged
        lacking = [backup for backup in source.backups if backup.key not in unwanted | copied]
        try:
            self._copy_log(source, target, unwanted, now)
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
            target = listing.read_with_versions(self._target, self._lineage, None)[0]
            target = target.with_findings(
                flaw for flaw in self._auditor.flaws if flaw.key != backup.key
            )
            for key in sorted(retention.keys_to_delete(target, policy, now, backup)):
                self._target.delete(key)
        return len(lacking) == 1

    def _copy_log(
        self, source: Catalog, target: Catalog, unwanted: set[str], now: float | None
    ) -> None:
        sound = [chunk for chunk in target.chunks if chunk.key not in target.damaged]
        wanted = [chunk for chunk in source.chunks if chunk.key not in unwanted]
        runs = merging.runs(chains.uncovered(wanted, sound))
        added = [merging.join(self._source, run, self._target) for run in runs]
        damaged = [c for c in target.chunks if c.key in target.damaged and c not in added]
        for chunk in set(damaged) - set(chains.uncovered(damaged, [*sound, *added])):
            self._target.delete(chunk.key)
        newest = max(target.checkpoints, default=None)
        for checkpoint in source.checkpoints:
            if checkpoint.key not in unwanted and (newest is None or checkpoint > newest):
                self._target.upload(checkpoint.key, [])
        if now is not None:
            merging.merge(self._target, sound, now)
            merging.thin(self._target, target.checkpoints, now)

    def _unwanted(
        self, source: Catalog, target: Catalog, policy: BackupPolicy, now: float | None
    ) -> set[str]:
        """Return the keys that are not worth copying, since the target would prune them at once."""
        backups = sorted({b.key: b for b in (*target.backups, *source.backups)}.values())
        chunks = tuple(sorted({*source.chunks, *target.chunks}))
        both = replace(source, listed=(), backups=tuple(backups), chunks=chunks)
        if now is None or both.last_backup is None:
            return set()
        return retention.keys_to_delete(both, policy, now, both.last_backup)
