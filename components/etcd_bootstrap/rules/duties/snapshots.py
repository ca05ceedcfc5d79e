"""When a snapshot is taken, and when old ones are pruned.

The steward does both, or another member while the steward's data is in dispute: only that agent has
an `inspecting.latest`. `archive.retention` says which snapshots go, from the second store too. One
more snapshot is no duty but a step of a roll: `upkeep.turns` takes it before a change of version.
"""

from __future__ import annotations

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.backup import SCHEDULED, UNDATED, Backup
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.rules.duties import inspecting, shipping
from etcd_bootstrap.rules.model.actions import Step
from etcd_bootstrap.rules.model.jobs import Inspection, Prune, TakeSnapshot
from etcd_bootstrap.rules.model.view import View

LONG_ENTRIES, LONG_SIZE = 1_000_000, 256 << 20
"""A replay is long past so many entries, or so many bytes and the database's own size."""
_FROM_THE_FUTURE = 60.0
_WITHOUT_A_SOUND_LOG = 900.0


def take(view: View) -> TakeSnapshot | None:
    inspection, job, record = inspecting.latest(view), view.job(TakeSnapshot), view.record
    if not (inspection and record and job.may_run_again) or view.orders.paused:
        return None
    if _is_ordered(view, record) and not _has_manual(view, inspection):
        return TakeSnapshot(_manual_label(view))
    if not view.settings.backups.interval:
        return None
    label = UNDATED if view.time.doubt else SCHEDULED
    if inspecting.shortfall(view, inspection):
        # Gaps that keep coming must not keep a member taking snapshots.
        just_mended = job.duty == TakeSnapshot(label, mends=True) and not job.error
        may_run_again = not just_mended or job.idle_for(view.timeouts.inspect)
        return TakeSnapshot(label, mends=True) if may_run_again else None
    newest = _newest(view, record, inspection)
    due = newest is None or view.now - newest.time >= _interval(view, inspection)
    if due or (newest and view.settings.backups.continuous and _log_cannot_follow(view, newest)):
        return TakeSnapshot(label)
    return None


def prune(view: View) -> Prune | None:
    """Once after each snapshot, and only while the clocks agree on how old things are."""
    inspection, good, job = inspecting.latest(view), view.job(TakeSnapshot).result, view.job(Prune)
    if not (inspection and good and job.may_run_again) or view.orders.paused or view.time.doubt:
        return None
    wanted = Prune(good, inspection.catalog)
    return wanted if job.duty != wanted or job.error else None


def note_manual(view: View, record: Record) -> Step | None:
    """The order stays in the store, and must not be obeyed again once its backup is pruned."""
    inspection = inspecting.latest(view)
    if not (inspection and _is_ordered(view, record) and _has_manual(view, inspection)):
        return None
    if view.job(TakeSnapshot).running:  # It is listed before it is verified.
        return None
    write = view.amend(record, backup_taken=view.orders.backup)
    return Step(write, "serving", "the backup that an operator asked for is taken")


def _is_ordered(view: View, record: Record) -> bool:
    return view.orders.backup not in (0, record.backup_taken)


def _manual_label(view: View) -> str:
    return f"manual-{view.orders.backup}"


def _has_manual(view: View, inspection: Inspection) -> bool:
    return any(backup.label == _manual_label(view) for backup in inspection.catalog.backups)


def _newest(view: View, record: Record, inspection: Inspection) -> Backup | None:
    """One from the future was named by a wrong clock, and must not put off all the others."""
    catalog = inspection.catalog
    ours = (
        backup
        for backup in catalog.backups
        if backup.generation == record.generation and backup.key not in catalog.damaged
        if backup.time < view.now + _FROM_THE_FUTURE
    )
    return max(ours, default=None)


def _interval(view: View, inspection: Inspection) -> float:
    """Long while the log is shipped, proved, and short enough to replay quickly."""
    policy, plan, lag = view.settings.backups, inspection.plan, shipping.log_lag(view)
    if not policy.continuous:
        return policy.usual_interval
    sound = lag and not lag.trouble and inspection.proof.holds(view.now)
    short = (
        plan is not None
        and plan.end.index - plan.origin.point.index <= LONG_ENTRIES
        and sum(chunk.size for chunk in plan.chunks) <= max(LONG_SIZE, view.me.db_in_use)
    )
    if sound and short:
        return policy.usual_interval
    return min(policy.interval, _WITHOUT_A_SOUND_LOG)


def _log_cannot_follow(view: View, backup: Backup) -> bool:
    """A log is replayed by the version that wrote it, so a move to another ends with a snapshot."""
    configs = [
        report.identity.config for report in view.reports if report.serving and report.identity
    ]
    minors = {versions.minor(config.version) for config in (view.desired, *configs)}
    moved = len(minors) == 1 and versions.minor(backup.version) not in minors
    return not backup.index or (moved and not view.downgrade_to)
