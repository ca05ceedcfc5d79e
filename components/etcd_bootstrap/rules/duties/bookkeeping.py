"""Small records that are kept current: the rollback counters, and the store's list of members."""

from __future__ import annotations

from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.jobs import AdvanceCounter, ForgetFormerMembers, StoreCounters
from etcd_bootstrap.rules.model.view import View

_FORMER_MEMBERS_KEPT = 10
"""How many former members keep their status and logs. In `elastic` each machine has a new name, so
these would pile up for ever."""


def advance_counter(view: View) -> AdvanceCounter | None:
    """Each member that serves keeps raising the rollback counter on its own disk."""
    return AdvanceCounter() if view.me.position else None


def store_counters(view: View) -> StoreCounters | None:
    return StoreCounters() if quorum.is_coordinator(view) else None


def forget_former_members(view: View) -> ForgetFormerMembers | None:
    """Delete former members' files once after each change of members, when the cluster is whole."""
    if not (view.record and quorum.is_coordinator(view) and quorum.whole(view)):
        return None
    names = frozenset(member.name for member in view.record.members)
    wanted, job = ForgetFormerMembers(names, _FORMER_MEMBERS_KEPT), view.job(ForgetFormerMembers)
    return wanted if (job.duty != wanted or job.error) and job.may_run_again else None
