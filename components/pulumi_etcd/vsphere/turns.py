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
from pulumi_etcd.vsphere.vcenter import MACHINE, VCenter, Vm, finish, session


class TurnProvider(Provider):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        # An `up` may have stopped between a turn and its VM. Then the turn must be taken again.
        def is_due(vcenter: VCenter) -> bool:
            stale = (vm.name == news["member"] and _is_stale(vm, news) for vm in vcenter.vms())
            return any(stale) or vcenter.leftover(news["member"]) is not None

        changed = any(olds.get(key) != value for key, value in news.items())
        return dynamic.DiffResult(changes=changed or timeouts.once(news, is_due))

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        first_seen: dict[str, float] = {}
        clock = AgentClock()

        def wait(vcenter: VCenter) -> None:
            _clear_leftover(vcenter, news)
            vms = vcenter.vms()
            own = next((vm for vm in vms if vm.name == news["member"]), None)
            if own is None or not own.powered_on:
                return
            clock.observe(list(_statuses(vms).values()))
            if _is_stale(own, news):
                _await_others(news, own, vms, first_seen, clock)
            elif news.get("before") and olds.get("before") != news["before"]:
                _await_predecessor(news, vms, clock)

        timeouts.until(news, wait)
        return super().update(_id, olds, news)

    def delete(self, _id: str, props: Props) -> None:
        """Or the folder could not be deleted."""
        with contextlib.suppress(AgentError), session(props["address"]) as vcenter:
            _clear_leftover(vcenter, props)


def _clear_leftover(vcenter: VCenter, props: Props) -> None:
    """It has the member's name, which the next VM needs, and has no data."""
    if (vm := vcenter.leftover(props["member"])) is not None:
        finish(vm.Destroy_Task())


def _is_stale(vm: Vm, news: Props) -> bool:
    return bool(vm.extra_config[MACHINE] != news["machine"])


def _await_others(
    news: Props, own: Vm, vms: Sequence[Vm], first_seen: dict[str, float], clock: AgentClock
) -> None:
    statuses = _statuses(vms)
    unused = own.name not in statuses and not own.read(guestinfo.SETTINGS)
    uncreated = own.name in statuses and not any(s.generation for s in statuses.values())
    if unused or uncreated:
        return
    voters = {name for status in statuses.values() for name in status.voters}
    others = sorted({*_declared(vms), *voters} - {own.name})
    override = f"To go ahead all the same, power {own.name} off and run `pulumi up` again"
    serving = {name for name, status in statuses.items() if _serves(status, clock)}
    if own.name in serving and others and 2 * len(serving - {own.name}) <= len(others) + 1:
        override = f"Mend that first: the cluster would have no quorum without {own.name}"
    if news["elastic"] and len(others) < 2:
        fail(
            f"{news['owner']}: a new VM for {own.name} would lose its data, which no quorum holds "
            f"without it. Set size to 3 and run `pulumi up` before this change. To lose "
            f"it all the same, power {own.name} off first."
        )
    reasons = []
    for name in others:
        status = statuses.get(name)
        # A member may have failed since its last status: only one from now on counts.
        if status is None or first_seen.setdefault(name, status.time) == status.time:
            reasons.append(f"{name} has not said that it serves")
        elif not _serves(status, clock):
            reasons.append(f"{name} does not serve ({status.sentence})")
    if reasons:
        raise timeouts.NotYet(f"{own.name} keeps its VM while {' and '.join(reasons)}. {override}")
    if others and not published([vm for vm in vms if vm is not own]):
        raise timeouts.NotYet(
            f"{own.name} keeps its VM, since the others have lost the settings that a new one "
            "needs. Take this change back, and run `pulumi up --refresh` before you make it again"
        )


def _await_predecessor(news: Props, vms: Sequence[Vm], clock: AgentClock) -> None:
    """The VM before has changed, so this one may be about to, unknown to us."""
    name, storage_id = news["before"]["member"], news["before"]["holder"]
    # A status that only looks old may be current, if this computer's clock is ahead.
    may_serve = [s for s in _statuses(vms).values() if s.serving and not clock.is_silent(s)]
    # And if the clock is behind, an old one looks fresh, but not beside the others.
    newest = max((status.time for status in may_serve), default=0.0)
    back = any(
        s.name == name and clock.is_fresh(s) and (clock.is_new(s) or newest - s.time < STALE)
        for s in may_serve
    )
    # With no quorum, or with a disk that the settings do not name yet, it cannot come back now.
    if may_serve and not back and _declared(vms).get(name) == storage_id:
        reason = f"{name} does not serve again since its VM changed"
        raise timeouts.NotYet("; ".join(filter(None, [reason, clock.warning()])))


def _statuses(vms: Sequence[Vm]) -> dict[str, Status]:
    return {vm.name: status for vm in vms if (status := vm.status)}


def _serves(status: Status, clock: AgentClock) -> bool:
    return status.serving and clock.is_fresh(status)


def _declared(vms: Sequence[Vm]) -> dict[str, str]:
    source = published(vms)
    return storage_ids(source.read(guestinfo.SETTINGS) if source else None)


class Turn(Resource):
    """Stands between one member's VM and the next, which depends on it."""
