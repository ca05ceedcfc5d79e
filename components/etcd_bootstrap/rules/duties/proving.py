"""When the cluster's hash is recorded, and when a restore is drilled. One follower does both."""

from __future__ import annotations

from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model.jobs import Drill, RecordCheckpoint
from etcd_bootstrap.rules.model.view import Timer, View
from etcd_bootstrap.rules.upkeep import agreement, new_agent, space

_DAY = 86400.0
_HASHED_PER_INTERVAL = 64 << 20
"""A database of more bytes than this is hashed less often, in proportion, since a hash reads
the whole of it."""
_ROOM_PER_LOG_BYTE = 8
"""The bytes of disk that a replay is given for each compressed byte of the log."""
_SPARE_MEMORY = 256 << 20


def record_checkpoint(view: View) -> RecordCheckpoint | None:
    """Record a checkpoint when the data or the newest snapshot has changed, and the interval is up.

    A wrong checkpoint would make a good log look bad, so a second member must have the same hash.
    The others take turns at that, so each one's data keeps being compared.
    """
    me, job, protection = view.me, view.job(RecordCheckpoint), inspecting.reported(view)
    if not (_is_my_job(view) and me.identity and me.position):
        return None
    others = [report.machine for report in _followers_first(view) if report is not me]
    witness = others[job.runs % len(others)] if others else None
    if witness is None and sum(not member.learner for member in me.members) > 1:
        return None
    snapshot = protection.last_backup.key if protection and protection.last_backup else ""
    wanted = RecordCheckpoint(me.identity.token, me.position.applied, snapshot, witness)
    last, interval = job.duty, view.timeouts.checkpoint
    if isinstance(last, RecordCheckpoint) and last.after_snapshot == snapshot:
        interval *= max(1.0, me.db_in_use / _HASHED_PER_INTERVAL)
    return wanted if (last != wanted or job.error) and job.idle_for(interval) else None


def drill(view: View) -> Drill | None:
    """Run a drill daily, and again sooner after one that failed or could not be run."""
    protection, wait = inspecting.reported(view), view.timeouts.drill
    proof = protection.proof if protection and protection.begun else None
    if proof is None or view.orders.paused or not _is_my_job(view):
        return None
    recent = not proof.failed and 0 <= view.now - proof.proved < _DAY
    # Wait until the member has run for a while, so that there is some log to replay.
    settled = view.has_lasted(Timer.READY, wait) and view.job(RecordCheckpoint).runs
    return Drill() if settled and not recent and view.job(Drill).idle_for(3 * wait) else None


def disk_for_drill(snapshot: int, log: int, database: int) -> int:
    """The free bytes that a drill needs, which leave the member enough to double its database."""
    return 2 * snapshot + _ROOM_PER_LOG_BYTE * log + 2 * space.LOG_ROOM + database


def memory_for_drill(used_by_etcd: int) -> int:
    """The free bytes that a drill needs, which leave the member enough to grow by half."""
    return 3 * used_by_etcd // 2 + _SPARE_MEMORY


def _is_my_job(view: View) -> bool:
    if not view.settings.backups.continuous or new_agent.unable_to_read(view, levels.CHECKPOINTS):
        return False
    return next(iter(_followers_first(view)), None) is view.me


def _followers_first(view: View) -> list[Report]:
    """The members that serve and whose data is not in dispute, by name, with the leader last."""
    disagreement = agreement.current_disagreement(view)
    undisputed = (
        r
        for r in view.reports
        if r.serving and not (disagreement and r.member_id in disagreement.members)
    )
    return sorted(undisputed, key=lambda report: (report.leader, report.name))
