"""etcd's CORRUPT alarm refuses every write. It is cleared once its cause is gone.

The member that it names need not be the wrong one: a wrong leader raises it against a sound one.
"""

from __future__ import annotations

from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.rules.model import prose
from etcd_bootstrap.rules.model.actions import Disarm, Step, wait
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, space


def clear_alarm(view: View, record: Record) -> Step | None:
    alarm = next((alarm for alarm in view.alarms if alarm[1] != space.NOSPACE), None)
    if alarm is None:
        return None
    member_id, name = alarm
    voters = {member.id for member in view.me.members if not member.learner}
    if member_id and all(member.id != member_id for member in view.me.members):
        return Step(Disarm(*alarm), "repairing", f"the member that {name} names is removed")
    comparison = agreement.comparison(view)
    if not (comparison and agreement.compared_since(view, alarm)) or comparison.open_rounds:
        return wait(f"etcd raised {name}, so the members' data is compared")
    if comparison.agreement and voters <= comparison.agreement.agreed:
        return Step(Disarm(*alarm), "repairing", f"every member has the same data, so {name} ends")
    not_serving = [recorded for recorded in record.voters if not view.serves(recorded)]
    if not_serving:
        return wait(
            f"{name} ends once every member agrees: {prose.about_members(view, not_serving)}"
        )
    if len(voters) > 1 and comparison.agreement and comparison.agreement.agreed:
        return wait(f"etcd raised {name}, so the members' data is compared")
    return wait(
        f"etcd raised {name}, and no other member can be compared with this one: check the data, "
        f"then `etcdctl alarm disarm`, or {prose.how_to_order(view)}",
        stuck=True,
    )
