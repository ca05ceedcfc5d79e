"""When the members' data is compared, and what counts as a disagreement.

The reports carry revisions, so those are compared at no cost. Hashes stall a member, so the steward
asks for them only after a start or an alarm, when revisions contradict each other, and every
6 hours.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.agreement import Disagreement, Position, Sample
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.jobs import Agreement, CompareHashes, Comparison, KeepDisagreements
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement

SOON, _SELDOM = 2.0, 900.0
"""Seconds between rounds: at first, and at most, while they leave something open."""
_ROUTINE = 6 * 3600.0
Positions = Mapping[int, tuple[versions.Minor, Position]]


def compare(view: View) -> CompareHashes | None:
    job = view.job(CompareHashes)
    due = quorum.is_coordinator(view) and job.idle_for(interval(view))
    return CompareHashes(_occasions(view), view.contradictions) if due else None


def interval(view: View) -> float:
    """Seconds from the end of one round to the next."""
    job = view.job(CompareHashes)
    if not (isinstance(job.duty, CompareHashes) and job.result):
        return SOON
    # A long hash can keep a member from serving. Its return must not call for another round.
    unanswered = not all(agreement.compared_since(view, alarm) for alarm in view.alarms)
    if unanswered or _occasions(view) - job.duty.occasions:
        return SOON
    if agreement.comparison(view) is None:  # Another steward may have found or mended something.
        unmended = any(
            set(disagreement.members) <= set(voters(view)) for disagreement in view.me.disagreements
        )
        return SOON if unmended or job.result.open_rounds else _ROUTINE
    if job.result.open_rounds:
        return min(SOON * 2.0 ** min(job.result.open_rounds - 1, 10), _SELDOM)
    return SOON if job.duty.contradictions != view.contradictions else _ROUTINE


def keep_disagreements(view: View) -> KeepDisagreements | None:
    wanted, job = KeepDisagreements(view.me.disagreements), view.job(KeepDisagreements)
    return (
        wanted
        if wanted.disagreements and (job.duty != wanted or job.error) and job.may_run_again
        else None
    )


def own_finding(view: View) -> Disagreement | None:
    """For this agent's report. It ends when one of its members is removed."""
    comparison = agreement.comparison(view)
    disagreement = comparison.disagreement if comparison else None
    mended = disagreement and view.me.serving and not set(disagreement.members) <= set(voters(view))
    return None if mended else disagreement


def judge(view: View, samples: Sequence[Sample]) -> Agreement:
    asked = len(comparable(view))
    if asked < 2:
        return Agreement(frozenset(), frozenset(), complete=True)
    found = agreement.judge(samples, len(voters(view)), _refused(view))
    return replace(found, complete=found.complete and len(samples) == asked)


def new_disagreement(view: View, found: Agreement) -> Disagreement | None:
    """A difference is a case once two complete rounds in a row have shown it."""
    earlier, disagreement = agreement.comparison(view), view.me.disagreement
    # A member that is away does not undo what a majority has shown.
    weaker = disagreement and disagreement.majority and not found.agreed
    if not (found.complete and found.odd and earlier and earlier.agreement == found) or weaker:
        return None
    names = tuple(sorted(member.name for member in view.me.members if member.id in found.odd))
    return Disagreement(view.now, tuple(sorted(found.odd)), names, bool(found.agreed), voters(view))


def conclude(view: View, found: Agreement, new: Disagreement | None) -> Comparison:
    earlier, disagreement = agreement.comparison(view) or Comparison(), new or view.me.disagreement
    if disagreement and set(disagreement.members) <= found.agreed:
        disagreement = None
    settled = found.complete and not found.odd and disagreement is None
    last = found if found.complete else earlier.agreement
    return Comparison(last, disagreement, 0 if settled else earlier.open_rounds + 1)


def contradicts_me(view: View, found: Agreement) -> bool:
    """If so, this member takes no snapshot. A round that shows nothing does not stop it."""
    me, disagreement = view.me.member_id, agreement.current_disagreement(view)
    return me in found.odd or bool(
        disagreement and me in disagreement.members and me not in found.agreed
    )


def positions(view: View) -> Positions:
    return {
        report.member_id: (versions.minor(report.disk_state.config.version), report.position)
        for report in comparable(view)
        if report.position and report.disk_state and report.disk_state.config
    }


def revisions_contradict(now: Positions, before: Positions) -> bool:
    """The positions of the view before count too, which catches a member that lags."""
    every = [*now.values(), *(position for id, position in before.items() if id in now)]
    pairs = itertools.combinations(every, 2)
    return any(one == other and agreement.contradict(a, b) for (one, a), (other, b) in pairs)


def voters(view: View) -> tuple[int, ...]:
    return tuple(member.id for member in view.me.members if not member.learner)


def comparable(view: View) -> list[Report]:
    ids = voters(view)
    return [r for r in view.reports if r.serving and r.started and r.member_id in ids]


def _occasions(view: View) -> frozenset[object]:
    runs = ((report.member_id, report.started, report.disputed) for report in comparable(view))
    return frozenset({*runs, *_refused(view), *view.alarms})


def _refused(view: View) -> list[int]:
    ids = voters(view)
    return [r.member_id for r in view.peers if r.member_id in ids and agreement.outvoted(view, r)]
