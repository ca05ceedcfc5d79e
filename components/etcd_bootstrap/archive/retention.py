"""When a snapshot, or a part of the shipped log, is deleted from a store.

Pruning runs only after a new snapshot has been stored and read back whole: see
`rules.duties.snapshots`. If snapshots stop or keep failing, nothing is pruned.

A sound snapshot is deleted when it is older than `policy.retention`, or earlier by thinning. Of the
scheduled snapshots, thinning keeps all for two hours, then the first of each hour for a day, the
first of each day for 30 days, and after that the first of each week. It spares a snapshot with any
other label, one whose time is not trusted, and the last of each generation.

These stay at any age:
- the snapshot that has just been verified, and every sound one with newer data
- the `MINIMUM` sound snapshots with the newest data
- what a restore of the newest data needs
- if the log is shipped, what is needed to restore any moment within `policy.window`, which is the
  retention but at most 7 days. That includes one snapshot from before the window.
- other clusters' snapshots

A snapshot that fails its verification:
- If it is wrong as it arrives, it is never stored. If it is wrong when it is read back,
  `taking.put` deletes it at once. In neither case is anything pruned.
- If it is found damaged later, it no longer counts towards any rule above. It is deleted when it is
  older than `policy.retention`, as is a file that an operator brought.

Chunks and checkpoints are deleted when they are older than both the window and the verified
snapshot, unless one of those restores needs them.

A copy of a database that a member has set aside is deleted when it is older than
`policy.retention`, both by the store's clock and by any time in its name.

The second store is pruned by the same policy, each time a snapshot has been copied to it and read
back, except during a pause or while the clocks disagree. Only its own contents count, so deleting a
snapshot from the first store never deletes the copy. A copy that is found damaged is copied again
if the first store still has it.

An object's age comes from the time in its name. If that time is in the future, or contradicts the
order of the data, it is not trusted: see `_trusted_times`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.backup import SCHEDULED, UNDATED, Backup, stamp
from etcd_bootstrap.formats.encoding import holds_data
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.stores.base import Entry

_HOUR = 3600
_DAY = 86400
_TIERS = ((2 * _HOUR, 1), (_DAY, _HOUR), (30 * _DAY, _DAY), (float("inf"), 7 * _DAY))
"""Pairs of (age, period): up to that age, thinning keeps the first snapshot of each period. A
period of one second keeps them all."""
_LONGEST_REPLAY = 6 * _HOUR
"""Within the window, a snapshot is kept from each period of this length, so replays stay short."""

MINIMUM = 3
"""This many snapshots are kept at any age, so that a long outage still leaves a choice."""


def keys_to_delete(catalog: Catalog, policy: BackupPolicy, now: float, good: Backup) -> set[str]:
    """Return the keys to delete. `good` is the snapshot that has just been verified."""
    if good.key not in {backup.key for backup in catalog.backups} - catalog.damaged:
        return set()
    horizon = now - policy.window
    sound = [backup for backup in catalog.backups if backup.key not in catalog.damaged]
    old = {backup.key for backup in expendable(sound, policy.retention, now, good)}
    # Damaged snapshots, and files that operators brought, are deleted by age alone.
    damaged = [backup for backup in catalog.backups if backup.key in catalog.damaged]
    brought = [backup for backup in catalog.listed if not backup.generation]
    old.update(b.key for b in (*damaged, *brought) if now - b.time > policy.retention)
    for log in (
        {chunk.key: chunk.time for chunk in catalog.chunks},
        {checkpoint.key: checkpoint.time for checkpoint in catalog.checkpoints},
    ):
        times = _trusted_times(list(log.values()), now)
        old.update(key for key, time in zip(log, times) if time < min(horizon, good.time))
    newest = catalog.plan()
    plans = [newest] if isinstance(newest, Plan) else []
    if catalog.chunks or policy.continuous:
        plans += _plans_for_window(catalog, horizon, now)
    for plan in plans:
        old -= {plan.origin.key, *(chunk.key for chunk in plan.chunks)}
        old -= {checkpoint.key for checkpoint in plan.checkpoints}
    return old


def set_aside_to_delete(copies: Iterable[Entry], policy: BackupPolicy, now: float) -> list[str]:
    """Return the keys to delete, among the entries of the store's folder of set-aside data."""
    horizon = now - policy.retention
    return [
        entry.key
        for entry in copies
        if holds_data(entry.key) and entry.modified < horizon
        if max(re.findall(r"\d{8}T\d{6}Z", entry.key), default="") < stamp(max(horizon, 0))
    ]


def expendable(
    backups: Sequence[Backup], retention: float, now: float, good: Backup
) -> list[Backup]:
    """Return the backups that are too old or that thinning drops. A restore may yet need some.

    Thinning spares a backup that was not scheduled, since it was taken for a reason. It also spares
    the last of each generation, which is the way to undo a restore.
    """
    ordered = sorted(backups)
    if good.key not in {backup.key for backup in ordered}:
        return []
    named_times = [math.inf if backup.label == UNDATED else backup.time for backup in ordered]
    times = dict(zip(ordered, _trusted_times(named_times, now)))
    # Periods are fixed and nest: the first of a day is also the first of its hour, so the tier
    # before has kept it.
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


def _trusted_times(named_times: Sequence[float], now: float) -> list[float]:
    """Return the time to age each object by. The objects are in the order of their data.

    A time in the future, or earlier than a trusted one before it, was written under a wrong clock.
    Its object counts as young as it can be: it gets the next trusted time, or `now`.
    """
    latest = 0.0
    trusted = []
    for time in named_times:
        trusted.append(latest <= time <= now)
        latest = time if trusted[-1] else latest
    times = []
    following = now
    for time, is_trusted in zip(reversed(named_times), reversed(trusted)):
        following = time if is_trusted else following
        times.append(following)
    return times[::-1]


def _plans_for_window(catalog: Catalog, horizon: float, now: float) -> Iterator[Plan]:
    """Yield plans that between them reach every moment since `horizon`, none by a long replay."""
    origins = [origin for span in catalog.ranges for origin in span.origins]
    # An origin is dated a second after the time in its name, which is what must be trusted.
    times = dict(zip(origins, _trusted_times([origin.point.time - 1 for origin in origins], now)))
    for span in catalog.ranges:
        ends = max(span.end.time, times[span.origins[-1]])
        if ends < horizon and span is not catalog.ranges[-1]:
            continue
        before_horizon = sum(times[origin] + 1 <= horizon for origin in span.origins)
        period, reached = -1.0, -1
        for origin in span.origins[max(before_horizon - 1, 0) :]:
            if origin.point.index > reached or times[origin] // _LONGEST_REPLAY != period:
                plan = catalog.plan_from(origin)
                period, reached = times[origin] // _LONGEST_REPLAY, max(reached, plan.end.index)
                yield plan
