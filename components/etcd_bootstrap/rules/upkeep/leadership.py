"""A slow leader makes every write slow, so it hands over to a member that is much quicker."""

from __future__ import annotations

from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.rules.model.actions import MoveLeader, Step
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement

SLOW = 0.1
"""The latency in seconds above which a member is slow. etcd's own heartbeat comes this often."""
_MIN_SPEEDUP = 4
"""How many times quicker than the leader a member must be to take over."""


def hand_over_if_slow(view: View, record: Record) -> Step | None:
    """Move the leadership to the quickest member, if this one leads and is slow.

    This happens at most once in ten minutes in the whole cluster, since leading may be what makes
    each member slow.
    """
    me = view.me
    if not (me.leader and me.latency > SLOW) or any(report.yielded for report in view.reports):
        return None
    # A member whose data is in dispute must not become the leader.
    if record.turn or agreement.current_disagreement(view):
        return None
    others = filter(
        None, (view.report_of(member) for member in record.voters if view.serves(member))
    )
    quick = [report for report in others if 0 < report.latency < me.latency / _MIN_SPEEDUP]
    if not quick:
        return None
    quickest = min(quick, key=lambda report: report.latency)
    reason = f"my etcd is slow, so I hand the leadership to {quickest.name}"
    return Step(MoveLeader(quickest.member_id, slow=True), "repairing", reason)
