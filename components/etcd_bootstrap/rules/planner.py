"""`plan(view)`: the one next step, and why."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from etcd_bootstrap.formats.record import Record, member_with_data
from etcd_bootstrap.formats.report import Want
from etcd_bootstrap.formats.takeover import Stage
from etcd_bootstrap.rules import minor_steps, own_member, record_copies
from etcd_bootstrap.rules.duties import snapshots
from etcd_bootstrap.rules.model import prose, quorum, roster
from etcd_bootstrap.rules.model.actions import (
    BackUp,
    CheckOwnData,
    Install,
    Prepare,
    Replay,
    Start,
    Step,
    Stop,
    UpgradeAgent,
    WriteRecord,
    wait,
)
from etcd_bootstrap.rules.model.view import StoreState, Timer, View
from etcd_bootstrap.rules.recovery import founding, lost_quorum, lost_record, rolled_back
from etcd_bootstrap.rules.takeover import beginning, handing_over, steps
from etcd_bootstrap.rules.upkeep import (
    access,
    agreement,
    corruption,
    divergence,
    encoding,
    leadership,
    machines,
    membership,
    new_agent,
    space,
    turns,
)

SERVING = "serving"
PAUSED = "paused"
RESERVE = "in reserve"
_FAILURES_UNTIL_STUCK = {
    Start: 5,
    Install: 4,
    Prepare: 6,
    Replay: 6,
    CheckOwnData: 6,
    UpgradeAgent: 3,
    BackUp: 6,
}
"""After this many failures in a row, `pulumi up` is told to stop waiting.
The agent keeps trying."""


def plan(view: View) -> Step:
    """Return the first step that has an action or, if none has, the best reason for waiting."""
    step = record_copies.learn(view)
    if step:
        return step
    # Agents that are paused let go too, or they could restore the cluster once they are resumed.
    paused = Step(None, PAUSED, "an operator has paused the agents; `resume` ends that")
    rest = [paused] if view.orders.paused else _proposed_steps(view)
    waits = []
    for proposed in filter(None, itertools.chain([handing_over.follow_claim(view)], rest)):
        step = _apply_failures(view, proposed)
        if step.action and view.me.agent_on_trial:
            return wait(f"{step.reason}, once this new agent has shown that it runs")
        if step.action:
            return step
        # A rule that is stuck says what to do, whereas an action that keeps failing does not.
        waits.append(((step.stuck, step.stuck and not proposed.action), step))
    return max(waits, key=lambda ranked: ranked[0])[1]


def _proposed_steps(view: View) -> Iterator[Step | None]:
    """Yield each rule's step, in order of priority.

    Each rule checks all of its own conditions, so one that waits does not hold back the next.
    """
    me, record = view.me, view.record
    agent_change = new_agent.change(view)
    yield agent_change if agent_change and agent_change.action else None
    if me.disk_state is None:
        yield agent_change if agent_change and agent_change.stuck else None
        # A disk that merely cannot be read is no reason to stop etcd. A wiped one is.
        if view.wiped:
            yield Step(Stop(), "stopping", "my disk was wiped while etcd ran")
        yield wait(view.errors.disk or "my disk is not mounted")
        return
    yield divergence.stop_if_diverged(view)
    own = rolled_back.instead_of_starting(view, own_member.next_step(view, me.disk_state))
    yield divergence.instead_of_starting(view, own)
    yield lost_record.rewrite(view)
    yield beginning.refusal(view)
    yield beginning.begin(view)
    yield founding.found(view)
    yield lost_quorum.recover(view)
    if record and record.live:
        yield from steps.of_the_coordinator(view, record)
    yield steps.of_any_member(view)
    if record and record.live and me.serving and me.identity and me.identity.token == record.token:
        yield from _with_quorum(view, record)
    yield agent_change
    yield _idle(view)


def _with_quorum(view: View, record: Record) -> Iterator[Step | None]:
    """Yield the steps of the rules that apply only while this member serves."""
    yield access.admit_clients(view)
    coordinator = quorum.is_coordinator(view)
    record_update = membership.follow_etcd(view, record)
    if coordinator:
        yield record_update
    if record_update:
        return
    if coordinator and not view.takeover:
        # This comes first, since the other rules would only say that they wait for that member.
        yield next(map(wait, _untraceable_members(view)), None)
        yield membership.begin_removing_dead(view, record)
        yield membership.readmit_retired(view, record)
        yield membership.remove(view, record)
        yield agreement.remove_wrong_member(view, record)
        yield membership.readdress(view, record)
        yield minor_steps.admit_learner(view, record)
        if not view.me.disagreement:  # The member that is down may be the one that is right.
            yield machines.replace(view, record)
        yield membership.grow(view, record)
        yield membership.shrink(view, record)
        yield machines.release(view, record)
        yield corruption.clear_alarm(view, record)
        yield space.clear_alarm(view, record)
        yield minor_steps.call_off(view)
    if coordinator:
        yield turns.note_proven(view, record)
        yield encoding.change(view, record)
    yield leadership.hand_over_if_slow(view, record)
    yield snapshots.note_manual(view, record)
    yield space.compact(view)
    if view.me.disk_state and not view.me.disk_state.trial:
        yield turns.take(view, record)
    halted = turns.outdated_part(view) is not Want.NOTHING and turns.halted(view)
    if halted:
        yield Step(None, "halted", halted, stuck=True)


def _apply_failures(view: View, step: Step) -> Step:
    """Add the action's last failure to the step, and drop the action if it cannot be tried now."""
    if step.action is None:
        return step
    if isinstance(step.action, WriteRecord) and view.store is StoreState.DOWN:
        return wait(f"{step.reason}, but {prose.about_store(view)}")
    kind = step.action.kind
    trouble = view.failed_actions.get(kind)
    if trouble is None:
        return step
    stuck = (
        kind in _FAILURES_UNTIL_STUCK
        and trouble.count >= _FAILURES_UNTIL_STUCK[kind]
        and not view.me.damaged
    )
    step = replace(step, reason=f"{step.reason} (last try: {trouble.reason})", stuck=stuck)
    return replace(step, action=None) if trouble.backing_off else step


def _idle(view: View) -> Step:
    """The step that describes this member when no rule has anything to do."""
    me, record = view.me, view.record
    member = member_with_data(record.members, me.data_id) if record else None
    if me.serving:
        return Step(None, SERVING, "; ".join(_remarks(view)))
    if member and member.joining:
        progress = "has caught up" if me.ready else "is catching up"
        return Step(None, "joining", f"my learner {prose.short(member.member_id)} {progress}")
    if view.has_lasted(Timer.FROZEN, view.timeouts.frozen / 3):
        return wait(f"my etcd runs but does not answer{prose.last_logged(view)}")
    if me.running:
        return wait("my etcd runs but is not part of the quorum")
    if record and any(other.name == me.name for other in record.members):
        return wait("my old member must be removed before I join as a learner")
    if all(machine.name != me.name for machine in view.machines or ()):
        return wait(f"I cannot join while I am not listed: {prose.about_listing(view)}")
    wanted = any(machine.name == me.name for machine in roster.listed(view))
    if view.takeover and view.takeover.stage is Stage.HANDING_OVER:
        return Step(None, "spare", "I do not join while others take the cluster over")
    if record and wanted and view.takeover and roster.vacancies(view, record) <= 0:
        return Step(None, RESERVE, "I join when the takeover is told to finish")
    if record and (not wanted or roster.vacancies(view, record) <= 0):
        return Step(None, "spare", f"the cluster has no place for me at size {view.settings.size}")
    return Step(None, "joining", "my disk is empty, and I wait to be added as a learner")


def _remarks(view: View) -> Iterator[str]:
    voters = sum(not member.learner for member in view.me.members)
    yield f"{'leader' if view.me.leader else 'follower'} in a cluster of {voters}"
    not_serving = [s for s in (view.record.voters if view.record else ()) if not view.serves(s)]
    if not_serving:
        yield prose.about_members(view, not_serving)
    yield from _untraceable_members(view)
    if quorum.is_coordinator(view) and len(view.machines or ()) < view.settings.size:
        yield prose.about_listing(view)
    if quorum.is_coordinator(view) and encoding.why_pending(view):
        yield encoding.why_pending(view)
    if view.store is StoreState.DOWN:
        yield prose.about_store(view)


def _untraceable_members(view: View) -> Iterator[str]:
    """Yield advice on each member that was away while the record was rebuilt, and still is.

    The record lacks its storage ID. So nothing can ever show that its data is gone, and only an
    order removes it.
    """
    for member in view.record.voters if view.record else ():
        if not (member.machine.storage_id or view.serves(member) or view.report_of(member)):
            advice = prose.how_to_order(view, f"replace {member.name}")
            problem = f"nothing shows where {member.name} has its data"
            yield f"{problem}: if it is gone for good, {advice}"
