"""When the members' data is compared, and what counts as a disagreement.

The reports carry revisions, so those are compared at no cost. A hash reads a whole database, so
the coordinator asks for a round of hashes only after a start or an alarm, when revisions contradict
each other, and every 6 hours. `upkeep.agreement` says what is done about a disagreement.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.agreement import Disagreement, Position, Sample
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.jobs import Agreement, CompareHashes, Comparison, KeepDisagreements
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, new_agent

SOON = 2.0
"""Seconds until the next round, when something calls for one."""
_MAX_RETRY_INTERVAL = 900.0
"""While rounds are incomplete or find a difference, the interval doubles up to so many seconds."""
_ROUTINE_INTERVAL = 6 * 3600.0
Positions = Mapping[int, tuple[versions.Minor, Position]]
"""By member ID, each member's minor version and position."""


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
    new_alarm = not all(agreement.compared_since(view, alarm) for alarm in view.alarms)
    if new_alarm or _occasions(view) - job.duty.occasions:
        return SOON
    # Another agent has been the coordinator since, and may have found or repaired something.
    if agreement.comparison(view) is None:
        unrepaired = any(
            set(disagreement.members) <= set(voters(view)) for disagreement in view.me.disagreements
        )
        return SOON if unrepaired or job.result.open_rounds else _ROUTINE_INTERVAL
    if job.result.open_rounds:
        return min(SOON * 2.0 ** min(job.result.open_rounds - 1, 10), _MAX_RETRY_INTERVAL)
    return SOON if job.duty.contradictions != view.contradictions else _ROUTINE_INTERVAL


def hashes_from_file(view: View) -> bool:
    """Whether the agents hash the members' files themselves, in place of asking etcd.

    etcd applies no write while it hashes, and so is asked only if some database is small.
    """
    smallest = min((report.db_in_use for report in comparable(view)), default=0)
    large = smallest > agreement.QUICK_TO_HASH
    return large and not new_agent.unable_to_read(view, levels.COMPRESSED)


def keep_disagreements(view: View) -> KeepDisagreements | None:
    wanted, job = KeepDisagreements(view.me.disagreements), view.job(KeepDisagreements)
    due = wanted.disagreements and (job.duty != wanted or job.error) and job.may_run_again
    return wanted if due else None


def own_finding(view: View) -> Disagreement | None:
    """The disagreement for this agent's report. It ends when one of its members is removed."""
    comparison = agreement.comparison(view)
    disagreement = comparison.disagreement if comparison else None
    member_removed = (
        disagreement and view.me.serving and not set(disagreement.members) <= set(voters(view))
    )
    return None if member_removed else disagreement


def judge(view: View, samples: Sequence[Sample]) -> Agreement:
    """Return what one round's samples show.
    It is complete only if every member asked has answered."""
    asked = len(comparable(view))
    if asked < 2:
        return Agreement(frozenset(), frozenset(), complete=True)
    found = agreement.judge(samples, len(voters(view)), _outvoted_peers(view))
    return replace(found, complete=found.complete and len(samples) == asked)


def new_disagreement(view: View, found: Agreement) -> Disagreement | None:
    """Return a disagreement once two complete rounds in a row have shown the same difference."""
    earlier, disagreement = agreement.comparison(view), view.me.disagreement
    # A member that is away does not undo what a majority has shown.
    weaker = disagreement and disagreement.majority and not found.agreed
    if (
        not (found.complete and found.differing and earlier and earlier.agreement == found)
        or weaker
    ):
        return None
    names = tuple(sorted(member.name for member in view.me.members if member.id in found.differing))
    return Disagreement(
        view.now, tuple(sorted(found.differing)), names, bool(found.agreed), voters(view)
    )


def conclude(view: View, found: Agreement, new: Disagreement | None) -> Comparison:
    """Return the comparison so far, updated with the round that has just ended."""
    earlier, disagreement = agreement.comparison(view) or Comparison(), new or view.me.disagreement
    if disagreement and set(disagreement.members) <= found.agreed:
        disagreement = None
    settled = found.complete and not found.differing and disagreement is None
    last = found if found.complete else earlier.agreement
    return Comparison(last, disagreement, 0 if settled else earlier.open_rounds + 1)


def contradicts_me(view: View, found: Agreement) -> bool:
    """Whether this member's data is in dispute, so that it must take no snapshot.

    A round that shows nothing either way does not put it in dispute.
    """
    me, disagreement = view.me.member_id, agreement.current_disagreement(view)
    return me in found.differing or bool(
        disagreement and me in disagreement.members and me not in found.agreed
    )


def positions(view: View) -> Positions:
    return {
        report.member_id: (versions.minor(report.disk_state.config.version), report.position)
        for report in comparable(view)
        if report.position and report.disk_state and report.disk_state.config
    }


def revisions_contradict(now: Positions, before: Positions) -> bool:
    """Whether two members of one minor version have revisions that cannot come from the same log.

    The positions from the previous view count too, which catches a member that lags.
    """
    every = [*now.values(), *(position for id, position in before.items() if id in now)]
    pairs = itertools.combinations(every, 2)
    return any(
        minor_a == minor_b and agreement.contradict(a, b) for (minor_a, a), (minor_b, b) in pairs
    )


def voters(view: View) -> tuple[int, ...]:
    return tuple(member.id for member in view.me.members if not member.learner)


def comparable(view: View) -> list[Report]:
    """The reports of the voters that serve, and so can be asked for a hash."""
    ids = voters(view)
    return [r for r in view.reports if r.serving and r.started and r.member_id in ids]


def _occasions(view: View) -> frozenset[object]:
    """The value of `CompareHashes.occasions`: anything new in it calls for a round."""
    runs = ((report.member_id, report.started, report.disputed) for report in comparable(view))
    return frozenset({*runs, *_outvoted_peers(view), *view.alarms})


def _outvoted_peers(view: View) -> list[int]:
    ids = voters(view)
    return [r.member_id for r in view.peers if r.member_id in ids and agreement.outvoted(view, r)]
