"""When a snapshot is taken, and when old ones are deleted.

The coordinator's agent does both, or another member's while the coordinator's data is in dispute.
It decides from its latest listing of the store. Neither happens while the agents are paused.

A snapshot is taken when an operator orders one. Unless `backups.interval` is 0, one is also taken:

- when this generation has no sound snapshot yet;
- when the newest one is older than:
  - 6 hours, while the shipped log is current, short and proved by a recent drill;
  - 15 minutes, while the log is shipped but is not all of those;
  - `backups.interval`, if the user gave a shorter one or the log is not shipped;
- when the store has lost data: the newest snapshot is gone or damaged, the log has a gap, or a
  drill has found bad data in it. `inspecting.shortfall` tells that;
- when the log is shipped but cannot be replayed onto the newest snapshot, as after a change of
  minor version;
- when another encryption key has come into force than the newest snapshot's;
- before the first member changes its etcd version. That one is a step of the roll, in
  `upkeep/turns.py`. It is not run as a job, so `prune` never sees it.

Old snapshots are deleted each time that a new one has been verified, except the one before a change
of version, and unless backups are off, the clocks disagree or a restore is ordered. So none is
deleted while snapshots fail. The second store is pruned in the same way, after each snapshot that
is copied to it.
`archive/retention.py` says which ones go: those older than `backups.retention`, and more of the
scheduled ones as they age, but never the newest three or any that a restore needs.
"""

from __future__ import annotations

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.backup import SCHEDULED, UNDATED, Backup
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.rules.duties import inspecting, shipping
from etcd_bootstrap.rules.model.actions import Step
from etcd_bootstrap.rules.model.jobs import Inspection, Prune, TakeSnapshot
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import encoding

LONG_ENTRIES = 1_000_000
"""A log with more entries than this since the last snapshot is too long to replay quickly."""
LONG_SIZE = 256 << 20
"""So is a log with more bytes than this, if it is also larger than the database."""
_MAX_CLOCK_SKEW = 60.0
_INTERVAL_WITHOUT_A_SOUND_LOG = 900.0


def take(view: View) -> TakeSnapshot | None:
    """Return the snapshot that is due now, or None."""
    inspection, job, record = inspecting.latest(view), view.job(TakeSnapshot), view.record
    if not (inspection and record and job.may_run_again) or view.orders.paused:
        return None
    if _is_ordered(view, record) and not _has_manual(view, inspection):
        return TakeSnapshot(_manual_label(view))
    if not view.settings.backups.interval:
        return None
    label = UNDATED if view.time.doubt else SCHEDULED
    if inspecting.shortfall(view, inspection):
        # If gaps keep coming, pause between snapshots, so the member is not always taking one.
        just_mended = job.duty == TakeSnapshot(label, fills_gap=True) and not job.error
        may_run_again = not just_mended or job.idle_for(view.timeouts.inspect)
        return TakeSnapshot(label, fills_gap=True) if may_run_again else None
    newest = _newest(view, record, inspection)
    due = newest is None or view.now - newest.time >= _interval(view, inspection)
    rekeyed = newest and newest.encoding.key_id != encoding.in_force(view).key_id
    if (
        due
        or rekeyed
        or (newest and view.settings.backups.continuous and _log_cannot_follow(view, newest))
    ):
        return TakeSnapshot(label)
    return None


def prune(view: View) -> Prune | None:
    """Prune once after each snapshot, and only while the clocks agree on how old things are."""
    inspection, good, job = inspecting.latest(view), view.job(TakeSnapshot).result, view.job(Prune)
    if not (inspection and good and job.may_run_again) or view.orders.paused or view.time.doubt:
        return None
    if not view.settings.backups.interval:  # With backups off, no retention has been chosen.
        return None
    if view.restore_order:  # It may name a backup whose time is up.
        return None
    wanted = Prune(good, inspection.catalog)
    return wanted if job.duty != wanted or job.error else None


def note_manual(view: View, record: Record) -> Step | None:
    """Note in the record that the backup which an operator ordered has been taken.

    The order stays in the store, and must not be obeyed again once its backup is pruned.
    """
    inspection = inspecting.latest(view)
    if not (inspection and _is_ordered(view, record) and _has_manual(view, inspection)):
        return None
    if view.job(TakeSnapshot).running:  # A snapshot shows in the store before it is verified.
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
    """This generation's newest sound snapshot, or None.

    One that is dated in the future was named by a wrong clock. It is ignored, or it would put off
    every later snapshot.
    """
    catalog = inspection.catalog
    ours = (
        backup
        for backup in catalog.backups
        if backup.generation == record.generation and backup.key not in catalog.damaged
        if backup.time < view.now + _MAX_CLOCK_SKEW
    )
    return max(ours, default=None)


def _interval(view: View, inspection: Inspection) -> float:
    """Seconds between snapshots.

    With a shipped log, this is long only while the log is current, proved by a drill, and short
    enough to replay quickly.
    """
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
    return min(policy.interval, _INTERVAL_WITHOUT_A_SOUND_LOG)


def _log_cannot_follow(view: View, backup: Backup) -> bool:
    """Whether the log that is shipped now cannot be replayed onto this backup.

    That is so if the backup's index is not known, or every member has moved to another minor
    version since: a log is replayed by the version that wrote it.
    """
    configs = [
        report.identity.config for report in view.reports if report.serving and report.identity
    ]
    minors = {versions.minor(config.version) for config in (view.desired, *configs)}
    moved = len(minors) == 1 and versions.minor(backup.version) not in minors
    return not backup.index or (moved and not view.downgrade_to)
