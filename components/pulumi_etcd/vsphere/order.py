"""The order in which VMs are replaced: the same as last time, with the leader moved to the end."""

from __future__ import annotations

import contextlib

import pulumi
from pulumi import dynamic
from pulumi.output import contains_unknowns

from etcd_bootstrap.errors import AgentError
from pulumi_etcd.resources.provider import Props, Provider, Resource
from pulumi_etcd.vsphere.vcenter import MACHINE, session


class RollOrderProvider(Provider):
    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        """Work out the order.

        The leader is moved only when a VM is to be replaced, so that an election alone does not
        change the stack.
        """
        machines = news["machines"]
        order = [
            n for n in dict.fromkeys([*olds.get("order", ()), *sorted(machines)]) if n in machines
        ]
        leader = "" if contains_unknowns(news["address"]) else _leader_if_rolling(news)
        order.sort(key=lambda name: name == leader)
        return dynamic.CheckResult({"name": news["name"], "order": order}, [])


def _leader_if_rolling(news: Props) -> str:
    """Return the leader's name if any VM is to be replaced. Return "" if not, or if unknown."""
    with contextlib.suppress(AgentError), session(news["address"]) as vcenter:
        vms = [vm for vm in vcenter.vms() if vm.name in news["machines"]]
        if any(vm.extra_config[MACHINE] != news["machines"][vm.name] for vm in vms):
            leaders = [(s.term, s.time, s.name) for vm in vms if (s := vm.status) and s.leader]
            return max(leaders)[2] if leaders else ""
    return ""


class RollOrder(Resource):
    order: pulumi.Output[list[str] | None]
    """The members' names, in the order in which their VMs change."""
