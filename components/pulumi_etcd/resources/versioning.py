"""How the guard checks or chooses `version`, and what it keeps in the state for the next time.

| key | what it holds |
|---|---|
| `version` | the version that the agents are told to run |
| `reached` | the version that the members ran when `version` last changed |
| `checksums` | the checksums that etcd's own hosts gave for releases chosen automatically |
| `step` | the last automatic upgrade: its target, and `following.attempt` at that time |
| `servedV2` | true once `v2_api` has been on and then turned off |
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pulumi.output import contains_unknowns

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.status import Status
from pulumi_etcd.arguments import known_faults
from pulumi_etcd.resources import following
from pulumi_etcd.resources.agent_clock import AgentClock
from pulumi_etcd.resources.following import Choice
from pulumi_etcd.resources.offer import Offer
from pulumi_etcd.resources.provider import Props
from pulumi_etcd.resources.releases import Releases

Statuses = Callable[[], list[Status]]


@dataclass(frozen=True)
class Judgement:
    state: Props
    refusal: str = ""
    """Why the version that was asked for cannot follow the one that runs, or ""."""
    remarks: Sequence[str] = ()


def choose_version(olds: Props, news: Props, statuses: Statuses, clock: AgentClock) -> Judgement:
    state = {
        "version": olds.get("version", ""),
        "reached": olds.get("reached", ""),
        "checksums": olds.get("checksums", {}),
    }
    if olds.get("servedV2") or (olds.get("v2_api") and not news["v2_api"]):
        state["servedV2"] = True
    wanted = news["requested"]
    if not wanted:
        return _choose_while_unset(olds, news, statuses, clock, state)
    if wanted == olds.get("requested"):
        return Judgement(state)
    reached = _reached(olds, statuses())
    refusal = _refusal(olds, news, reached, wanted) if reached else ""
    return Judgement({**state, "version": wanted, "reached": reached}, refusal)


def _choose_while_unset(
    olds: Props, news: Props, statuses: Statuses, clock: AgentClock, state: Props
) -> Judgement:
    was_unset = olds.get("requested") == ""
    if "step" in olds:
        state["step"] = olds["step"]
    if was_unset and os.environ.get(following.HOLD_VERSION):
        choice = Choice(olds["version"])
    else:
        offer = Offer(**news["offer"])
        reached = _reached(olds, statuses())
        releases = Releases(offer, news["address"])
        if not reached:
            choice = following.for_new_cluster(offer, releases)
        elif was_unset and versions.parse(reached) < versions.parse(olds["version"]):
            choice = following.after_unfinished_step(reached, olds["version"], statuses())
        elif not olds or os.environ.get(following.HOLD_VERSION):
            # Members that have no Pulumi state have outlived a `destroy`. They first come back
            # on the version that they ran.
            choice = Choice(reached)
        else:
            cluster = _running_cluster(olds, news, statuses(), clock, reached, offer)
            choice = following.for_running_cluster(cluster, offer, releases)
            if choice.version != reached:
                state["step"] = {"to": choice.version, "attempt": following.attempt(offer)}
        # Update `reached` only along with another change. By itself, after a finished upgrade,
        # it would make the next preview show a change.
        if not was_unset or choice.version != olds["version"]:
            state["reached"] = reached
    state |= {"version": choice.version, "checksums": state["checksums"] | choice.checksums}
    remarks = [choice.remark, *known_faults.warnings(choice.version)]
    return Judgement(state, remarks=list(filter(None, remarks)))


def _running_cluster(
    olds: Props, news: Props, statuses: list[Status], clock: AgentClock, reached: str, offer: Offer
) -> following.Running:
    step = olds.get("step")
    failed = (
        step is not None
        and step["attempt"] == following.attempt(offer)
        and versions.parse(reached) < versions.parse(step["to"])
    )
    return following.Running(
        version=reached,
        statuses=None if contains_unknowns(news["address"]) else statuses,
        clock=clock,
        refusal=functools.partial(_refusal, olds, news, reached),
        served_v2=bool(olds.get("servedV2") or olds.get("v2_api")),
        failed_step=step["to"] if step and failed else "",
    )


def _reached(olds: Props, statuses: list[Status]) -> str:
    """Return the oldest version that a member runs, or "" if the cluster has yet to form.

    The statuses come before the state, since an `up` that failed leaves a declared version which
    the members never reached. Members may exist even with no state, because `destroy` keeps their
    data.
    """
    known = olds.get("reached", "")
    running = {s.version for s in statuses if s.version and (s.serving or not known)}
    if running:
        return min(running, key=versions.parse)
    if statuses and not known and not any(status.generation for status in statuses):
        return ""
    return str(olds.get("version", ""))


def _refusal(olds: Props, news: Props, reached: str, version: str) -> str:
    """Return why the cluster cannot go from `reached` to `version`, or ""."""
    refusal = versions.step_error(reached, version, olds.get("v2_api", False))
    auth = olds.get("auth") or news["auth"]
    if not refusal and auth and versions.minor(reached) < (3, 5) <= versions.minor(version):
        return (
            f"version {version} cannot follow {reached} while auth is on: etcd does not support "
            "that upgrade. Remove auth, upgrade, and put auth back, with a `pulumi up` after each"
        )
    return refusal
