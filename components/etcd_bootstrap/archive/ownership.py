"""Which of a store's backups are one cluster's. A name is only a claim, and stores get shared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.words import moment


class SeveralClusters(AgentError):
    """The store has no record, and does not show which cluster's backups are meant."""


def lineage(record: Record | None, backups: Sequence[Backup]) -> str:
    """The tag of the cluster that is meant. Empty if no backup names one."""
    by_tag: dict[str, list[Backup]] = {}
    for backup in sorted(backups):
        if backup.lineage:
            by_tag.setdefault(backup.lineage, []).append(backup)
    if record and (tag(record.lineage) in by_tag or not _rebuilt(record)):
        return tag(record.lineage)
    oldest_first = sorted(by_tag.values())
    if not all(map(_succeeds, oldest_first[1:], oldest_first)):
        raise SeveralClusters(
            f"the store holds the backups of several clusters ({_listed(by_tag)}). Choose one by "
            f"ending the store's URL with its ID, such as #{oldest_first[0][0].lineage}"
        )
    return oldest_first[-1][0].lineage if oldest_first else ""


def own(record: Record | None, backups: Sequence[Backup], chosen: str) -> list[Backup]:
    """Those of the cluster that `lineage` chose. Files that an operator brought are nobody's."""
    if record and chosen == tag(record.lineage):
        return sorted(b for b in backups if b.generation and not objection(record, b))
    # A backup that names no cluster could be any one's.
    alone = all(backup.lineage in ("", chosen) for backup in backups)
    return sorted(b for b in backups if b.generation and (alone or b.lineage == chosen))


def objection(record: Record, backup: Backup) -> str:
    """Why it cannot be taken for this cluster's own, or nothing."""
    if backup.generation > record.generation:
        return f"the cluster has reached only generation {record.generation}"
    return "" if backup.is_of(record.lineage) else "another cluster took it"


def warning(record: Record, backups: Iterable[Backup]) -> str:
    used = record.restored.source if record.restored else ""
    stray = max((b for b in backups if b.key != used and objection(record, b)), default=None)
    return f"{stray.key} is restored only by name, as {objection(record, stray)}" if stray else ""


def _rebuilt(record: Record) -> bool:
    """An order has made it anew after it was lost, perhaps with nothing to show the lineage."""
    return bool(record.ending and record.ending.order and not record.ending.order.generation)


def _succeeds(later: Sequence[Backup], earlier: Sequence[Backup]) -> bool:
    """Only a restore goes on with another's generations. A seed starts again from the first."""
    first, last = later[0], earlier[-1]
    return first.generation > last.generation and first.time >= last.time


def _listed(by_tag: dict[str, list[Backup]]) -> str:
    return "; ".join(
        f"{name}, from {moment(some[0].time)} to {moment(some[-1].time)}, "
        f"at revision {some[-1].revision}"
        for name, some in by_tag.items()
    )
