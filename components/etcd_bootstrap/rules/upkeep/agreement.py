"""Members whose data differs: what shows it, and when the agents remove one by themselves.

A majority is no proof, since a bad leader's snapshot can make a bad majority. So at most one member
is removed in a day, and anything more is for a person to judge.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.agreement import Disagreement, Position, Sample
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Step, wait
from etcd_bootstrap.rules.model.jobs import Agreement, CompareHashes, Comparison
from etcd_bootstrap.rules.model.view import Timer, View
from etcd_bootstrap.rules.upkeep import membership

DAY = 86400.0
QUICK_TO_HASH = 128 << 20
"""The size in bytes below which etcd hashes a database too quickly for its clients to notice."""


def contradict(one: Position, other: Position) -> bool:
    """Whether two members' positions cannot come from applying the same log.

    An entry raises the revision by at most one, so the two need not have been read at the same
    moment.
    """
    return any(
        a.revision - b.revision > max(0, a.committed - b.applied)
        for a, b in ((one, other), (other, one))
    )


def judge(samples: Sequence[Sample], voters: int, refused: Iterable[int] = ()) -> Agreement:
    """Find the majority of the voters that has the same data, and the members that differ.

    `refused` are members that etcd will not start, as their hash differs from a majority's.
    """
    same = {
        (a.member_id, b.member_id): _same(a, b)
        for a, b in itertools.permutations(samples, 2)
        if versions.minor(a.version) == versions.minor(b.version)
    }
    ids = [sample.member_id for sample in samples]
    for first in ids:
        group = frozenset(id for id in ids if id == first or same.get((first, id)))
        pairs = itertools.permutations(group, 2)
        if quorum.majority(len(group), voters) and all(same.get(pair) for pair in pairs):
            differing = {id for id in ids if all(same.get((id, other)) is False for other in group)}
            unsure = any(
                equal is None and a not in differing for (a, b), equal in same.items() if b in group
            )
            return Agreement(group, frozenset({*differing, *refused}), not unsure)
    differing = {id for (id, _), equal in same.items() if equal is False}
    return Agreement(frozenset(), frozenset(differing), None not in same.values())


def _same(a: Sample, b: Sample) -> bool | None:
    """Whether two samples show the same data. None if their hashes cannot be compared."""
    if contradict(a.position, b.position):
        return False
    one, other = a.hash, b.hash
    if one and other and (one.revision, one.compacted) == (other.revision, other.compacted):
        return one.value == other.value
    return None


def outvoted(view: View, report: Report) -> bool:
    """Whether that member's data differs from a majority's,
    by its agent's check or etcd's at start."""
    if report.disk_state and report.disk_state.diverged:
        return True
    members = view.record.members if view.record else ()
    return quorum.majority(report.contradicted_by, sum(not member.joining for member in members))


def checks_at_start(view: View) -> bool:
    """Whether etcd is to compare its data with its peers' before it serves.

    That can make several peers hash at once, and none applies a write meanwhile, so it is only for
    a small database. It also refuses to start over one peer that differs, though that peer may be
    the wrong one. And members that start together would each wait 7 s for every other.
    """
    sizes = [peer.db_size for peer in view.peers if peer.serving]
    disputed = view.me.contradicted_by and not outvoted(view, view.me)
    return bool(sizes) and max(sizes) < QUICK_TO_HASH and not disputed


def comparison(view: View) -> Comparison | None:
    """This agent's last comparison, or None if another agent has been the coordinator since."""
    job = view.job(CompareHashes)
    return job.result if view.has_lasted(Timer.COORDINATOR, job.age) else None


def compared_since(view: View, alarm: tuple[int, str]) -> bool:
    """Whether this agent's last round of hashes began after etcd raised that alarm."""
    job = view.job(CompareHashes)
    answered = isinstance(job.duty, CompareHashes) and alarm in job.duty.occasions
    return answered and view.has_lasted(Timer.ALARM, job.age, alarm)


def known_wrong(view: View) -> tuple[int, ...]:
    """The members whose data differs from an agreeing majority's."""
    disagreement = current_disagreement(view)
    return disagreement.members if disagreement and disagreement.majority else ()


def current_disagreement(view: View) -> Disagreement | None:
    """The disagreement that any agent now reports."""
    return next((report.disagreement for report in view.reports if report.disagreement), None)


def takes_backups(view: View) -> bool:
    """Whether this agent takes the backups. The coordinator does, unless its data is in dispute."""
    disagreement = current_disagreement(view)
    undisputed = [
        r
        for r in view.reports
        if r.serving and not (disagreement and r.member_id in disagreement.members)
    ]
    if disagreement is None or not undisputed:
        return quorum.is_coordinator(view)
    return view.me is min(undisputed, key=lambda report: (not report.leader, report.name))


def remove_wrong_member(view: View, record: Record) -> Step | None:
    """Begin to remove the one member that differs from the majority, or ask for an operator."""
    disagreement = view.me.disagreement
    members = [
        member
        for member in record.voters
        if disagreement and member.member_id in disagreement.members
    ]
    if disagreement is None or not members:
        return None
    names = " and ".join(disagreement.names)
    if not disagreement.majority:
        return _ask_operator(f"{names} hold different data, and no majority agrees")
    differs = f"the data of {names} differs from the majority's"
    if len(disagreement.members) > 1:
        doubt = "that is more than one member"
    else:
        doubt = _why_majority_is_suspect(view, disagreement)
    if doubt:
        return _ask_operator(f"{differs}, but {doubt}, so the majority may be the wrong one")
    (member,) = members
    no_other_change = record.voters == record.members and record.turn in (0, member.member_id)
    if not (no_other_change and quorum.others_serve(view, record, member)):
        return wait(f"{differs}: it is set aside once every other member serves")
    return membership.begin_removal(
        view, record, member, "repairing", "its data differs from the majority's"
    )


def _why_majority_is_suspect(view: View, disagreement: Disagreement) -> str:
    """Return why an earlier disagreement suggests that the majority is the wrong side, or ""."""
    for earlier in view.me.disagreements:
        names = " and ".join(earlier.names)
        if not earlier.majority:
            # Whoever has joined since then holds a copy of one side's data.
            newcomers = set(disagreement.voters) - set(earlier.voters)
            if newcomers and len(set(disagreement.voters) & set(earlier.members)) > 1:
                return f"{names} differed before the last member joined"
        elif (
            earlier.members != disagreement.members and abs(disagreement.time - earlier.time) < DAY
        ):
            return f"so did the data of {names} within a day"
    return ""


def _ask_operator(trouble: str) -> Step:
    remedy = (
        "I touch nothing: see which data is right, make sure that a member with it leads, and "
        "`pulumi-etcd replace` each of the others; or restore a backup"
    )
    return wait(f"{trouble}. {remedy}", stuck=True)
