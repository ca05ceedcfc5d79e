"""Changing to the agent that the settings name.

That stops no etcd, so it takes no turn and needs no whole cluster: a degraded one is where a mended
agent is needed most. One member tries the new agent, a follower if there is one, and then all the
others change together. Until all have, the new agents store nothing that an old one cannot read.
"""

from __future__ import annotations

from collections.abc import Sequence

from etcd_bootstrap.formats import levels
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Step, UpgradeAgent, wait
from etcd_bootstrap.rules.model.view import Timer, View

HUNG = 30.0
"""Seconds within which a new agent must have shown that it runs, or its predecessor takes over."""
_CRASHES = 3
"""A new agent that crashes this many times during its probation is taken back."""
_PROBATION = 600.0
"""Seconds from the end of a new agent's trial. Later, the store may hold what the old one cannot
read."""


def change(view: View) -> Step | None:
    if not view.stale_agent:
        return None
    if failure := _failure(view):
        return Step(None, "halted", failure, stuck=True)
    if refusal := _too_early_a_release(view):
        return refusal
    proven = any(r.agent == view.settings.agent and not r.agent_on_trial for r in view.peers)
    obstacle = "" if proven else _why_not_first(view)
    if obstacle:
        return wait(f"I need a new agent, and {obstacle}")
    return Step(UpgradeAgent(view.settings.agent), "rolling", "changing to the new agent")


def pending(view: View) -> bool:
    """Whether this member has yet to change its agent, or is trying the new one."""
    return view.stale_agent or view.me.agent_on_trial


def unable_to_read(view: View, level: int) -> str:
    """Return the name of a member whose agent cannot read this one of `formats.levels`, or "".

    Only agents that answer count. One that was down changes its agent as soon as it is back.
    """
    return min((report.name for report in view.reports if report.format_level < level), default="")


def keeps_crashing(trial_ended: float, crashes: Sequence[float]) -> bool:
    """Whether to go back to the old agent, given the times of the new one's crashes."""
    return sum(on_probation(trial_ended, crash) for crash in crashes) >= _CRASHES


def on_probation(trial_ended: float, now: float) -> bool:
    return abs(now - trial_ended) < _PROBATION


def _too_early_a_release(view: View) -> Step | None:
    """Refuse an agent that cannot read what is stored, since a restore would pass that over."""
    written = view.record.encoding if view.record else None
    if view.settings.format_level >= levels.COMPRESSED or written is None:
        return None
    found = next((r.protection for r in view.reports if r.serving and r.protection), None)
    if found is None:
        return wait("the settings name an earlier agent, and it is not known what the store holds")
    reason = (
        "the settings name an agent of an earlier release, which cannot read the backups in the "
        "store: install the later pulumi-etcd again, and run `pulumi up`"
    )
    return Step(None, "halted", reason, stuck=True) if found.compressed else None


def _failure(view: View) -> str:
    """Return why some member has reverted the new agent, or ""."""
    for report in view.reports:
        if report.agent_failure and report.agent_failure.attempt == view.attempt:
            return f"{report.name} went back to its old agent: {report.agent_failure.reason}"
    return ""


def _why_not_first(view: View) -> str:
    """Return why this member must not be the one that tries the new agent now, or ""."""
    informed = (r for r in view.reports if r.agent and r.settings == view.me.settings)
    first = min(
        informed, key=lambda report: (not report.agent_on_trial, report.leader, report.name)
    )
    if first is not view.me:
        return f"{first.name} tries it first"
    if not quorum.same_settings(view):
        return "the others must first have the same settings"
    # A member that has only just fallen silent may be the one that is trying it.
    for member in view.record.members if view.record else ():
        unheard = view.has_lasted(Timer.UNHEARD, 0.0, member.member_id)
        if unheard and not view.has_lasted(Timer.UNHEARD, 2 * HUNG, member.member_id):
            return f"{member.name} may be trying it"
    return ""
