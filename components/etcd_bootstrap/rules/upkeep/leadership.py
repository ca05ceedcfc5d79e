"""A slow leader makes every write slow, so it hands over to a member that is much quicker."""

from __future__ import annotations

from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.rules.model.actions import MoveLeader, Step
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement

SLOW = 0.1
"""Seconds. etcd's own heartbeat comes this often."""
_QUICKER = 4


def hand_over_if_slow(view: View, record: Record) -> Step | None:
    """At most once in ten minutes in the whole cluster: leading may be what makes each one slow."""
    me = view.me
    if not (me.leader and me.latency > SLOW) or any(report.yielded for report in view.reports):
        return None
    if record.turn or agreement.current_disagreement(
        view
    ):  # A member in dispute must not come to lead.
        return None
    others = filter(
        None, (view.report_of(member) for member in record.voters if view.serves(member))
    )
    quick = [report for report in others if 0 < report.latency < me.latency / _QUICKER]
    if not quick:
        return None
    heir = min(quick, key=lambda report: report.latency)
    reason = f"my etcd is slow, so I hand the leadership to {heir.name}"
    return Step(MoveLeader(heir.member_id, slow=True), "repairing", reason)
