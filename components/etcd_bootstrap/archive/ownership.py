"""Which of a store's backups are one cluster's own.

Several clusters may have used the same store, and a backup's name alone does not prove whose it is.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.words import moment


class SeveralClusters(AgentError):
    """The store has no record, and does not show which cluster's backups are meant."""


def lineage(record: Record | None, backups: Sequence[Backup]) -> str:
    """Return the lineage tag of the cluster whose backups are meant, or "" if nothing names one.

    That is normally the record's. If there is no record, or it was rebuilt and no backup has its
    tag, it is the latest lineage among the backups. Raises `SeveralClusters` unless each of those
    lineages continues the one before.
    """
    by_tag: dict[str, list[Backup]] = {}
    for backup in sorted(backups):
        if backup.lineage:
            by_tag.setdefault(backup.lineage, []).append(backup)
    if record and (tag(record.lineage) in by_tag or not _was_rebuilt(record)):
        return tag(record.lineage)
    oldest_first = sorted(by_tag.values())
    if not all(map(_continues, oldest_first[1:], oldest_first)):
        raise SeveralClusters(
            f"the store holds the backups of several clusters ({_describe(by_tag)}). Choose one by "
            f"ending the store's URL with its ID, such as #{oldest_first[0][0].lineage}"
        )
    return oldest_first[-1][0].lineage if oldest_first else ""


def own(record: Record | None, backups: Sequence[Backup], chosen: str) -> list[Backup]:
    """Return the backups of the `chosen` lineage. Files that an operator brought belong to none."""
    if record and chosen == tag(record.lineage):
        return sorted(b for b in backups if b.generation and not objection(record, b))
    # A backup with no lineage in its name counts only if no other cluster has used the store.
    alone = all(backup.lineage in ("", chosen) for backup in backups)
    ours = (b for b in backups if b.generation and (alone or b.lineage == chosen))
    # A rebuilt record has the latest generation that the store showed then. A later one is a stray.
    latest = record.generation if record and _was_rebuilt(record) else math.inf
    return sorted(b for b in ours if b.generation <= latest)


def objection(record: Record, backup: Backup) -> str:
    """Return why the backup cannot be taken for this cluster's own, or ""."""
    if backup.generation > record.generation:
        return f"the cluster has reached only generation {record.generation}"
    return "" if backup.is_of(record.lineage) else "another cluster took it"


def warning(record: Record, backups: Iterable[Backup]) -> str:
    """Return a sentence about the newest backup that has an `objection`, or "" if none has."""
    used = record.restored.source if record.restored else ""
    stray = max((b for b in backups if b.key != used and objection(record, b)), default=None)
    return f"{stray.key} is restored only by name, as {objection(record, stray)}" if stray else ""


def _was_rebuilt(record: Record) -> bool:
    """Whether an order made the record anew after it was lost, so that its lineage may be new."""
    return bool(record.ending and record.ending.order and not record.ending.order.generation)


def _continues(later: Sequence[Backup], earlier: Sequence[Backup]) -> bool:
    """Whether the `later` lineage's backups carry on from the `earlier` one's.

    Only a restore continues another lineage's generations. A seeded cluster starts at generation 1.
    """
    first, last = later[0], earlier[-1]
    return first.generation > last.generation and first.time >= last.time


def _describe(by_tag: dict[str, list[Backup]]) -> str:
    return "; ".join(
        f"{name}, from {moment(backups[0].time)} to {moment(backups[-1].time)}, "
        f"at revision {backups[-1].revision}"
        for name, backups in by_tag.items()
    )
