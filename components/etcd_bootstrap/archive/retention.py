"""What to keep: all recent backups, fewer as they age, and the log of the last days."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.settings import BackupPolicy

_HOUR, _DAY = 3600, 86400
# Up to this age, one in each period of this length.
_TIERS = ((2 * _HOUR, 1), (_DAY, _HOUR), (30 * _DAY, _DAY), (float("inf"), 7 * _DAY))
_LONGEST_REPLAY = 6 * _HOUR
MINIMUM = 3
"""Kept at any age, so that a wrong clock or a long outage leaves a choice."""


def expendable(
    backups: Iterable[Backup], retention: float, now: float, good: Backup
) -> list[Backup]:
    """Those that may go. `good` has just been verified: it and all later ones stay.

    Thinning spares a backup that was taken for a reason, and the last of each generation, which
    is the way back from a restore.
    """
    by_time = sorted(backups, key=lambda backup: (backup.time, backup))
    if good.key not in {backup.key for backup in by_time}:
        return []
    # Periods are fixed and nest, so the first of a day was the first of its hour, and was kept.
    firsts: dict[tuple[int, int], Backup] = {}
    for backup in by_time:
        for _, period in _TIERS:
            firsts.setdefault((period, backup.time // period), backup)
    lasts = {backup.generation: backup for backup in by_time}

    def wanted(backup: Backup) -> bool:
        age = now - backup.time
        period = next(period for limit, period in _TIERS if age <= limit)
        return age <= retention and (
            backup.label != "scheduled"
            or backup in (firsts[period, backup.time // period], lasts[backup.generation])
        )

    return [b for b in by_time[:-MINIMUM] if b.time < good.time and not wanted(b)]


def surplus(
    backups: Collection[Backup],
    chunks: Collection[Chunk],
    policy: BackupPolicy,
    now: float,
    good: Backup | None,
) -> set[str]:
    """The keys that may go, such that any moment in the policy's window can still be restored.

    The chunks are of `good`'s lineage.
    """
    if good is None or good.key not in {backup.key for backup in backups}:
        return set()
    horizon, ours = now - policy.window, [b for b in backups if b.lineage == good.lineage]
    found = chains.ranges(ours, chunks) if chunks or policy.continuous else []
    needed: set[str] = set()
    for each in (r for r in found if r.time >= horizon or r is found[-1]):
        early = sum(chains.usable_from(base) <= horizon for base in each.bases)
        bases = each.bases[max(early - 1, 0) :]
        needed.update(base.key for base in _starting_points(bases, chunks))
        after = (c for c in chunks if c.generation == each.generation and c.last > bases[0].index)
        needed.update(chunk.key for chunk in after if chunk.first <= each.index)
    old = {backup.key for backup in expendable(backups, policy.retention, now, good)}
    old.update(chunk.key for chunk in chunks if chunk.time < min(horizon, good.time))
    return old - needed


def _starting_points(bases: Sequence[Backup], chunks: Collection[Chunk]) -> Iterator[Backup]:
    """One in each period, so that no replay is long, and any that the log does not come to."""
    period, reached = -1, 0
    for base in bases:
        beyond = base.index > reached
        if beyond:
            reached = chains.reach(chunks, base.generation, base.index)
        if beyond or base.time // _LONGEST_REPLAY != period:
            period = base.time // _LONGEST_REPLAY
            yield base
