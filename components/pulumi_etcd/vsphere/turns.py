"""Lets Pulumi take down one VM at a time, and only one that the cluster can spare."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from pulumi import dynamic

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.status import STALE, Status
from etcd_bootstrap.platforms.vsphere import guestinfo
from pulumi_etcd.resources.agent_clock import AgentClock
from pulumi_etcd.resources.provider import Props, Provider, Resource, fail
from pulumi_etcd.vsphere import timeouts
from pulumi_etcd.vsphere.delivery import published, storage_ids
from pulumi_etcd.vsphere.vcenter import MACHINE, VCenter, Vm, session, wait_for_task


class TurnProvider(Provider):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        # An `up` may have stopped after this resource was updated and before its VM was replaced.
        # Then the inputs are the same, but the wait must be made again.
        def is_due(vcenter: VCenter) -> bool:
            outdated = (
                vm.name == news["member"] and _is_outdated(vm, news) for vm in vcenter.vms()
            )
            return any(outdated) or vcenter.leftover(news["member"]) is not None

        changed = any(olds.get(key) != value for key, value in news.items())
        return dynamic.DiffResult(changes=changed or timeouts.once(news, is_due))

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        """Wait until the member's VM may go down. A VM that is off or gone need not wait."""
        first_seen: dict[str, float] = {}
        clock = AgentClock()

        def wait(vcenter: VCenter) -> None:
            _clear_leftover(vcenter, news)
            vms = vcenter.vms()
            own = next((vm for vm in vms if vm.name == news["member"]), None)
            if own is None or not own.powered_on:
                return
            clock.observe(list(_statuses(vms).values()))
            if _is_outdated(own, news):
                _await_others(news, own, vms, first_seen, clock)
            elif news.get("before") and olds.get("before") != news["before"]:
                _await_predecessor(news, vms, clock)

        timeouts.until(news, wait)
        return super().update(_id, olds, news)

    def delete(self, _id: str, props: Props) -> None:
        """Delete any leftover clone, which would block the deletion of the cluster's folder."""
        with contextlib.suppress(AgentError), session(props["address"]) as vcenter:
            _clear_leftover(vcenter, props)


def _clear_leftover(vcenter: VCenter, props: Props) -> None:
    """Delete a failed clone of the member. It has no data, and the next VM needs its name."""
    if (vm := vcenter.leftover(props["member"])) is not None:
        wait_for_task(vm.Destroy_Task())


def _is_outdated(vm: Vm, news: Props) -> bool:
    """Return whether the VM's digest differs from the declared one, so that it will be replaced."""
    return bool(vm.extra_config[MACHINE] != news["machine"])


def _await_others(
    news: Props, own: Vm, vms: Sequence[Vm], first_seen: dict[str, float], clock: AgentClock
) -> None:
    """Raise `NotYet` until every other member serves, so that the VM `own` can be replaced.

    Fail at once if no quorum would hold an `elastic` member's data without it. `first_seen` has the
    time of each member's first status in this wait.
    """
    statuses = _statuses(vms)
    # A VM that never got settings has nothing to lose, and nor has a cluster that never formed.
    unused = own.name not in statuses and not own.read(guestinfo.SETTINGS)
    uncreated = own.name in statuses and not any(s.generation for s in statuses.values())
    if unused or uncreated:
        return
    voters = {name for status in statuses.values() for name in status.voters}
    others = sorted({*_declared(vms), *voters} - {own.name})
    advice = f"To go ahead all the same, power {own.name} off and run `pulumi up` again"
    serving = {name for name, status in statuses.items() if _serves(status, clock)}
    if own.name in serving and others and 2 * len(serving - {own.name}) <= len(others) + 1:
        advice = f"Fix that first: the cluster would have no quorum without {own.name}"
    if news["elastic"] and len(others) < 2:
        fail(
            f"{news['owner']}: a new VM for {own.name} would lose its data, which no quorum holds "
            f"without it. Set size to 3 and run `pulumi up` before this change. To lose "
            f"it all the same, power {own.name} off first."
        )
    reasons = []
    for name in others:
        status = statuses.get(name)
        # A member may have failed since its last status, so only a status published during this
        # wait counts.
        if status is None or first_seen.setdefault(name, status.time) == status.time:
            reasons.append(f"{name} has not said that it serves")
        elif not _serves(status, clock):
            reasons.append(f"{name} does not serve ({status.sentence})")
    if reasons:
        raise timeouts.NotYet(f"{own.name} keeps its VM while {' and '.join(reasons)}. {advice}")
    if others and not published([vm for vm in vms if vm is not own]):
        raise timeouts.NotYet(
            f"{own.name} keeps its VM, since the others have lost the settings that a new one "
            "needs. Undo this change, and run `pulumi up --refresh` before you make it again"
        )


def _await_predecessor(news: Props, vms: Sequence[Vm], clock: AgentClock) -> None:
    """Raise `NotYet` until the previous member, whose VM has just changed, serves again.

    This member's VM may be about to change too, in a way that its digest does not show, such as by
    `--replace`.
    """
    name, storage_id = news["before"]["member"], news["before"]["holder"]
    # A status that only looks old may be current, if this computer's clock is ahead.
    may_serve = [s for s in _statuses(vms).values() if s.serving and not clock.is_silent(s)]
    # If the clock is behind, an old status looks fresh. So it is also compared with the newest one.
    newest = max((status.time for status in may_serve), default=0.0)
    back = any(
        s.name == name and clock.is_fresh(s) and (clock.is_new(s) or newest - s.time < STALE)
        for s in may_serve
    )
    # Do not wait for a member that cannot come back yet: there is no quorum, or the published
    # settings do not name its new disk.
    if may_serve and not back and _declared(vms).get(name) == storage_id:
        reason = f"{name} does not serve again since its VM changed"
        raise timeouts.NotYet("; ".join(filter(None, [reason, clock.warning()])))


def _statuses(vms: Sequence[Vm]) -> dict[str, Status]:
    return {vm.name: status for vm in vms if (status := vm.status)}


def _serves(status: Status, clock: AgentClock) -> bool:
    return status.serving and clock.is_fresh(status)


def _declared(vms: Sequence[Vm]) -> dict[str, str]:
    """Return each member's storage ID, according to the settings now in force."""
    source = published(vms)
    return storage_ids(source.read(guestinfo.SETTINGS) if source else None)


class Turn(Resource):
    """Holds back a change to one member's VM, which depends on it, until that change is safe."""
