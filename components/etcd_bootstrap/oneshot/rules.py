"""What the one-shot command does next.

It keeps the agent's promises, on weaker evidence: no cluster is created because machines are
silent, a member is removed only by a cluster that has a quorum, and no change leaves the members
that serve short of a majority.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Union

from etcd_bootstrap.formats.machine import Existence, Phase
from etcd_bootstrap.oneshot.survey import Data, Member, Survey, endpoint
from etcd_bootstrap.rules.model.quorum import majority

SETTLE = 10.0
"""Seconds for which the absence of a machine or of etcd must last before it is acted on."""
_RECHECK = 0.5
"""Seconds to confirm a member list: a restarting etcd lists its peers as unstarted at first.

That lasts until it has read its log.
"""
_GIVE_DATA_DIR = "pass --data-dir, or set ETCD_DATA_DIR"


@dataclass(frozen=True)
class Start:
    """Write the file. Without `members`, the initial cluster is the listed machines."""

    new: bool
    members: tuple[Member, ...]


@dataclass(frozen=True)
class Remove:
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Add:
    """Add this machine as a member."""


@dataclass(frozen=True)
class Move:
    """Give this member this machine's peer URL."""

    id: int


@dataclass(frozen=True)
class Wait:
    """Survey again after a pause."""


@dataclass(frozen=True)
class Refuse:
    """Give up, since waiting will not help."""


Change = Union[Remove, Add, Move]


@dataclass(frozen=True)
class Decision:
    action: Start | Change | Wait | Refuse
    reason: str = field(compare=False)
    confirm: float = field(default=0.0, compare=False)
    """Act only when every survey has led to the same action for this many seconds."""
    warning: str = field(default="", compare=False)


def decide(survey: Survey) -> Decision:
    if survey.data and survey.data.present:
        return _resume(survey, survey.data)
    serving = [answer for answer in survey.answers.values() if answer.serving]
    if len(clusters := {f"{answer.cluster_id:x}" for answer in serving}) > 1:
        which = " and ".join(sorted(clusters))
        return Decision(Refuse(), f"the machines run separate clusters, {which}: stop all but one")
    if serving:
        return _join(survey, serving[0].members or ())
    lists = [answer.members for answer in survey.answers.values() if answer.members]
    if formed := [members for members in lists if any(m.started for m in members)]:
        return _await_quorum(survey, formed)
    return _create(survey)


def _resume(survey: Survey, data: Data) -> Decision:
    """Decide for a machine that has data.

    It starts even if no peer answers. Otherwise, after a reboot of all, each would wait for the
    rest.
    """
    serving = [answer for answer in survey.answers.values() if answer.serving and data.cluster_id]
    ours = next((answer for answer in serving if answer.cluster_id == data.cluster_id), None)
    advice = "move the data directory away to join as a new member"
    if serving and ours is None:
        running = f"the other machines run cluster {serving[0].cluster_id:x}"
        return Decision(Refuse(), f"my data is of cluster {data.cluster_id:x}, {running}: {advice}")
    members = (ours.members if ours else None) or ()
    if ours and all(member.id != data.member_id for member in members):
        return Decision(Refuse(), f"my member {data.member_id:x} has been removed: {advice}")
    moved = any(
        member.id == data.member_id and not member.spelling(survey.own_url)
        for answer in ([ours] if ours else survey.answers.values())
        for member in answer.members or ()
    )
    if moved and ours and not any(member.spelling(survey.own_url) for member in members):
        return Decision(Move(data.member_id), f"my peer URL is now {survey.own_url}")
    warning = "my address has changed, and the cluster cannot be told yet: run this again later"
    if moved:
        # If my old machine was the leader, the others are about to elect one that can be told.
        return Decision(Start(False, ()), "I have data", 0.0 if ours else SETTLE, warning)
    return Decision(Start(False, ()), "I have data")


def _join(survey: Survey, members: tuple[Member, ...]) -> Decision:
    """Decide for a machine with no known data, when a cluster with these members has a quorum."""
    if start := _start_as_member(survey, members):
        return start
    own = _matching_me(survey, members)
    if survey.data is None and any(member.name == survey.listing.me.name for member in own):
        doubt = "my member has another address, and I cannot tell if I have its data"
        return Decision(Refuse(), f"{doubt}: {_GIVE_DATA_DIR}")
    gone = {
        member: found for member in members if (found := _why_gone(survey, member, member in own))
    }
    if conflicting := [member for member in own if member not in gone]:
        return Decision(Wait(), f"{conflicting[0].label} has my name or address, and is not gone")
    staying = [member for member in members if member not in gone]
    # A change now would invalidate the list of members with which the other joiner starts.
    if joining := [member for member in staying if not member.name]:
        return Decision(Wait(), f"{joining[0].label} was added and has not started")
    voters = [member for member in staying if not member.learner]
    serving = survey.serving(voters)
    silent = ", ".join(member.label for member in voters if member not in serving)
    if gone and majority(len(serving), len(voters)):
        # Silent members are removed first, since the votes of the others may be needed for that.
        order = sorted(gone, key=lambda member: (survey.answers_as(member), member.id))
        reasons = "; ".join(f"{member.label}: {gone[member][0]}" for member in order)
        confirm = max(seconds for _, seconds in gone.values())
        return Decision(Remove(tuple(member.id for member in order)), reasons, confirm)
    if len(voters) == len(serving) == 1:
        warning = "the cluster has one member, so it has no quorum from now until my etcd starts"
        return Decision(Add(), "the cluster serves", warning=warning)
    if majority(len(serving), len(voters) + 1):
        return Decision(Add(), f"{len(serving)} of {len(voters)} members serve")
    return Decision(Wait(), f"a change would cost the quorum; not serving: {silent or 'the rest'}")


def _matching_me(survey: Survey, members: Sequence[Member]) -> list[Member]:
    """Return the members that have this machine's name or address."""
    name, here = survey.listing.me.name, endpoint(survey.own_url)
    return [m for m in members if m.name == name or here in map(endpoint, m.peer_urls)]


def _start_as_member(survey: Survey, members: tuple[Member, ...]) -> Decision | None:
    """Return the decision to start as a member that the cluster already has, or None."""
    own = next((member for member in members if member.spelling(survey.own_url)), None)
    if own and not own.started:
        return Decision(Start(False, members), "the cluster expects me")
    if own and survey.data is None and own.name == survey.listing.me.name:
        warning = f"assuming that my data is intact, or etcd may fail: {_GIVE_DATA_DIR}"
        return Decision(Start(False, members), "I am a member", warning=warning)
    return None


def _why_gone(survey: Survey, member: Member, own: bool) -> tuple[str, float] | None:
    """Return why the member should be removed and for how many seconds that must hold, or None.

    `own` says that the member has this machine's name or address.
    """
    machines, existence = survey.machines_of(member), survey.existences.get(member.name)
    if machines and all(machine.phase is Phase.TERMINATING for machine in machines):
        return "its machine is terminating", 0.0
    if survey.answers_as(member):
        return None
    if existence is Existence.DESTROYED:
        return "its machine is terminated", 0.0
    if machines or (existence is Existence.EXISTS and not own):
        return None
    if own and survey.data:
        return "it was this machine's, and its data is gone", 0.0
    return "its machine is not listed, and it does not answer", SETTLE


def _await_quorum(survey: Survey, lists: Sequence[tuple[Member, ...]]) -> Decision:
    """Decide when a cluster exists and has no quorum.

    It may need this very member for its quorum. Any of the member lists may be stale, so this
    machine starts only if all of them allow it.
    """
    starts = [_start_as_member(survey, members) for members in lists]
    if all(starts) and starts[0]:
        return Decision(starts[0].action, starts[0].reason, _RECHECK, starts[0].warning)
    silent = ", ".join(member.label for member in lists[0] if not survey.answers_as(member))
    answers = survey.answers.values()
    errors = "; ".join(answer.error for answer in answers if answer.members and answer.error)
    return Decision(
        Wait(), f"a cluster exists and does not serve me ({errors}); silent: {silent or 'none'}"
    )


def _create(survey: Survey) -> Decision:
    """Decide when no machine reports a cluster that has formed."""
    listing = survey.listing
    machines = [m for m in listing.machines if m.phase in (Phase.STARTING, Phase.RUNNING)]
    size = listing.size or len(machines) + len(listing.powered_off)
    if len(machines) != size:
        off = f" ({', '.join(listing.powered_off)}: powered off)" if listing.powered_off else ""
        return Decision(Wait(), f"discovery lists {len(machines)} of {size} machines{off}")
    if listing.me.name not in (machine.name for machine in machines):
        return Decision(Wait(), "discovery does not list this machine as running")
    if unaddressed := [machine.name for machine in machines if not machine.address]:
        return Decision(Wait(), f"{', '.join(unaddressed)}: no address yet")
    urls = [survey.peer_url(machine) for machine in machines]
    if len(set(urls)) < size or len({machine.name for machine in machines}) < size:
        return Decision(Wait(), "two of the listed machines have the same name or address")
    forming: tuple[Member, ...] = ()
    for machine in filter(lambda machine: machine.host, listing.machines):
        answer = survey.answer_of(machine)
        if answer.refused:
            continue
        if answer.members is None:
            return Decision(Wait(), f"{machine.name} may have a cluster: {answer.error}")
        forming = answer.members
        if len(forming) != size or not all(any(m.spelling(url) for m in forming) for url in urls):
            return Decision(Wait(), f"{machine.name} is creating a cluster of other members")
    if forming:
        # The first machine's spelling of the URLs decides the cluster's ID.
        return Decision(Start(True, forming), "the others are creating a cluster", _RECHECK)
    members = tuple(Member(0, m.name, (survey.peer_url(m),), False) for m in machines)
    warning = "" if listing.size else f"taking {size} for the cluster's size: pass --expected-size"
    return Decision(Start(True, members), f"none of {size} machines runs etcd", SETTLE, warning)
