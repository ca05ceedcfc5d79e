"""What to keep: all recent backups, fewer as they age, and what any plan in the window needs.

Age is read from labels, and order from the log. A label against that order is not believed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.backup import SCHEDULED, UNDATED, Backup
from etcd_bootstrap.formats.settings import BackupPolicy

_HOUR, _DAY = 3600, 86400
# Up to this age, one in each period of this length. A period of one second keeps them all.
_TIERS = ((2 * _HOUR, 1), (_DAY, _HOUR), (30 * _DAY, _DAY), (float("inf"), 7 * _DAY))
_LONGEST_REPLAY = 6 * _HOUR

MINIMUM = 3
"""Kept at any age, so that a long outage leaves a choice."""


def surplus(catalog: Catalog, policy: BackupPolicy, now: float, good: Backup) -> set[str]:
    """The keys that may go. `good` has just been verified: it and all that is later stay."""
    if good.key not in {backup.key for backup in catalog.backups} - catalog.damaged:
        return set()
    horizon = now - policy.window
    sound = [backup for backup in catalog.backups if backup.key not in catalog.damaged]
    old = {backup.key for backup in expendable(sound, policy.retention, now, good)}
    # Those that are damaged, and the files that operators brought, are of no use in thinning.
    others = (b for b in catalog.listed if b.key in catalog.damaged or not b.generation)
    old.update(backup.key for backup in others if now - backup.time > policy.retention)
    for log in (
        {chunk.key: chunk.time for chunk in catalog.chunks},
        {checkpoint.key: checkpoint.time for checkpoint in catalog.checkpoints},
    ):
        times = _believed(list(log.values()), now)
        old.update(key for key, time in zip(log, times) if time < min(horizon, good.time))
    newest = catalog.plan()
    plans = [newest] if isinstance(newest, Plan) else []
    plans += _window(catalog, horizon, now) if catalog.chunks or policy.continuous else ()
    for plan in plans:
        old -= {plan.origin.key, *(chunk.key for chunk in plan.chunks)}
        old -= {checkpoint.key for checkpoint in plan.checkpoints}
    return old


def expendable(
    backups: Sequence[Backup], retention: float, now: float, good: Backup
) -> list[Backup]:
    """Those that thinning or their age lets go.

    Thinning spares a backup that was taken for a reason, and the last of each generation, which
    is the way back from a restore.
    """
    ordered = sorted(backups)
    if good.key not in {backup.key for backup in ordered}:
        return []
    labels = [math.inf if backup.label == UNDATED else backup.time for backup in ordered]
    times = dict(zip(ordered, _believed(labels, now)))
    # Periods are fixed and nest, so the first of a day was the first of its hour, and was kept.
    firsts: dict[tuple[int, float], Backup] = {}
    for backup in (backup for backup in ordered if times[backup] == backup.time):
        for _, period in _TIERS:
            firsts.setdefault((period, backup.time // period), backup)
    lasts = {backup.generation: backup for backup in ordered}

    def wanted(backup: Backup) -> bool:
        age = now - times[backup]
        period = next(period for limit, period in _TIERS if age <= limit)
        return age <= retention and (
            backup.label != SCHEDULED
            or times[backup] != backup.time
            or backup in (firsts[period, backup.time // period], lasts[backup.generation])
        )

    return [b for b in ordered[:-MINIMUM] if b < good and b.key != good.key and not wanted(b)]


def _believed(labels: Sequence[float], now: float) -> list[float]:
    """The labels are in the log's order. One that is earlier than a label before it was written
    under a wrong clock, and counts as young as it can be."""
    latest, sound = 0.0, []
    for label in labels:
        sound.append(latest <= label <= now)
        latest = label if sound[-1] else latest
    times, following = [], now
    for label, believed in zip(reversed(labels), reversed(sound)):
        following = label if believed else following
        times.append(following)
    return times[::-1]


def _window(catalog: Catalog, horizon: float, now: float) -> Iterator[Plan]:
    """Plans that between them reach every moment since the horizon, none by a long replay."""
    origins = [origin for each in catalog.ranges for origin in each.origins]
    times = dict(zip(origins, _believed([origin.point.time - 1 for origin in origins], now)))
    for each in catalog.ranges:
        ends = max(each.end.time, times[each.origins[-1]])
        if ends < horizon and each is not catalog.ranges[-1]:
            continue
        early = sum(times[origin] + 1 <= horizon for origin in each.origins)
        period, reached = -1.0, -1
        for origin in each.origins[max(early - 1, 0) :]:
            if origin.point.index > reached or times[origin] // _LONGEST_REPLAY != period:
                plan = catalog.plan_from(origin)
                period, reached = times[origin] // _LONGEST_REPLAY, max(reached, plan.end.index)
                yield plan
