"""Keeping a second store current with one cluster's backups and log.

The second store may be locked against deleting and overwriting. So its log is merged only once, by
the hour, and nothing depends on a deletion: what is refused is tried again at each later pruning.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from etcd_bootstrap.archive import chains, listing, merging, retention, taking
from etcd_bootstrap.archive.auditing import Auditor
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import Damaged, PlatformError
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import Encoding
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.settings import BackupPolicy


class Copy:
    """Copies from the cluster's store, the source, to the second store, the target.

    The target is pruned according to what it holds itself, so a loss in the source never empties
    it.
    """

    def __init__(self, source: Archive, target: Archive, lineage: str) -> None:
        self._source, self._lineage = source, lineage
        self._target = replace(target, may_be_locked=True)
        self._auditor = Auditor(self._target)
        self._bad_in_source: set[Flaw] = set()
        self._refusal = ""
        self.key_ids: frozenset[str] = frozenset()
        """The encryption keys that the target needs, as of the last `catch_up`."""

    def catch_up(self, policy: BackupPolicy, now: float | None, encoding: Encoding) -> bool:
        """Copy the log and the newest backup that the target lacks. Return whether it now has all.

        An object that is damaged in the target counts as lacking. If `encoding` has a key, nothing
        is copied in the clear. If `now` is None, nothing is pruned or merged.
        """
        source = listing.read(self._source.store, None, self._lineage)
        source = source.with_findings(self._bad_in_source).opened_by(policy.key_ids)
        target, versions = listing.read_with_versions(self._target.store, self._lineage, None)
        target = target.with_findings(self._auditor.audit(target, versions))
        self.key_ids, self._refusal = target.key_ids | source.key_ids, ""
        sound = (backup for backup in source.backups if backup.key not in source.damaged)
        originals = {_name_in(target, backup, encoding): backup for backup in sound}
        unwanted = _unwanted(source, originals, target, policy, now) | source.damaged
        copied = {backup.key for backup in target.backups} - target.damaged
        lacking = sorted(copy for copy in originals if copy.key not in unwanted | copied)
        try:
            added = self._copy_log(source, target, unwanted, encoding)
        except DamagedChunk as error:
            self._bad_in_source.add(error.flaw)
            return False
        if now is not None:
            self._tidy(target.opened_by(policy.key_ids), added, now, encoding)
        good = next(
            (b for b in reversed(lacking) if self._copy_backup(originals[b], b, target)), None
        )
        if good and now is not None:
            self._prune(policy, now, good)
        if self._refusal:
            raise PlatformError(f"a damaged object cannot be replaced: {self._refusal}")
        return len(lacking) <= 1

    def _copy_backup(self, original: Backup, copy: Backup, target: Catalog) -> bool:
        """Return False if the target refuses to replace its damaged copy."""
        try:
            taking.copy(self._source, original.key, self._target, copy.key)
        except Damaged:
            self._bad_in_source.add(Flaw(original.key, f"{original.key} is damaged"))
            raise
        except PlatformError as error:
            if copy.key not in target.damaged:
                raise
            self._refusal = str(error)
            return False
        return True

    def _copy_log(
        self, source: Catalog, target: Catalog, unwanted: set[str], encoding: Encoding
    ) -> list[Chunk]:
        """Copy the chunks and checkpoints that the target lacks, and return the new chunks."""
        sound = [chunk for chunk in target.chunks if chunk.key not in target.damaged]
        damaged = [chunk for chunk in target.chunks if chunk.key in target.damaged]
        wanted = [chunk for chunk in source.chunks if chunk.key not in unwanted]
        end = max(((c.generation, c.last) for c in target.chunks if not c.recent), default=(0, 0))
        added = []
        for run in merging.runs(chains.uncovered(wanted, sound)):
            # A recent chunk that fills a hole in the merged log would never be listed.
            recent = encoding.compressed and max((c.generation, c.last) for c in run) > end
            try:
                added.append(merging.join(self._source, run, self._target, encoding, recent))
            except PlatformError as error:
                if chains.uncovered(run, damaged):
                    raise
                self._refusal = str(error)
        irreplaceable = {*added, *chains.uncovered(damaged, [*sound, *added])}
        self._target.delete(chunk.key for chunk in damaged if chunk not in irreplaceable)
        newest = max(((c.generation, c.index) for c in target.checkpoints), default=(0, 0))
        for checkpoint in source.checkpoints:
            if (
                checkpoint.key not in unwanted
                and (checkpoint.generation, checkpoint.index) > newest
            ):
                self._target.store.upload(replace(checkpoint, recent=checkpoint.format > 1).key, [])
        return added

    def _tidy(self, target: Catalog, added: list[Chunk], now: float, encoding: Encoding) -> None:
        sound = (chunk for chunk in target.chunks if chunk.key not in target.damaged)
        # Format 1 does not tell a merged chunk from a recent one.
        recent = {chunk for chunk in (*sound, *added) if chunk.recent or not encoding.compressed}
        merging.merge(self._target, recent, now, encoding, soonest=merging.HOUR)
        merging.thin(self._target, target.checkpoints, now)

    def _prune(self, policy: BackupPolicy, now: float, good: Backup) -> None:
        target = listing.read_with_versions(self._target.store, self._lineage, None)[0]
        target = target.with_findings(flaw for flaw in self._auditor.flaws if flaw.key != good.key)
        for keys in _by_folder(retention.keys_to_delete(target, policy, now, good)):
            self._target.delete(keys)
        merging.sweep(self._target, target, now - policy.window)


def _name_in(target: Catalog, backup: Backup, encoding: Encoding) -> Backup:
    """Return the name of the backup's copy: the one that it has already, or should get."""
    in_the_clear = encoding.key_id and not backup.encoding.key_id
    new = backup.stored_as(encoding, backup.database_size) if in_the_clear else backup
    others = (b for b in target.backups if b.time == backup.time and b.key not in target.damaged)
    return next((copy for copy in others if copy.plain_key == backup.plain_key), new)


def _unwanted(
    source: Catalog,
    copies: Iterable[Backup],
    target: Catalog,
    policy: BackupPolicy,
    now: float | None,
) -> set[str]:
    """Return the keys that are not worth copying, since the target would prune them at once."""
    backups = sorted({b.key: b for b in (*target.backups, *copies)}.values())
    chunks = tuple(sorted({*source.chunks, *target.chunks}))
    both = replace(source, listed=(), backups=tuple(backups), chunks=chunks)
    if now is None or both.last_backup is None:
        return set()
    return retention.keys_to_delete(both, policy, now, both.last_backup)


def _by_folder(keys: Iterable[str]) -> Iterator[Iterator[str]]:
    """Yield the keys of each folder. Within one, the order of the names is that of their age."""
    folders = itertools.groupby(sorted(keys), lambda key: key.rpartition("/")[0])
    return (in_folder for _, in_folder in folders)
