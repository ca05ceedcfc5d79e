"""Comparing the members' data, beside the loop.

The reports carry revisions, so those are compared at no cost. The steward asks for hashes when the
revisions contradict each other and when a member has started, and so does whoever takes a backup.
"""

from __future__ import annotations

import contextlib
import itertools
import time
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.jobs.cases import CaseBook
from etcd_bootstrap.agent.observe.sampling import Sampler
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.agreement import Case, Position, Sample
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement
from etcd_bootstrap.rules.upkeep.agreement import Verdict
from etcd_bootstrap.stores.directory import DirectoryStore

_SOON, _SELDOM = 2.0, 900.0
"""Seconds between comparisons: at first, and at most, while they leave something open."""
_NEVER = float("inf")


class Comparer:
    def __init__(self, platform: Platform, sampler: Sampler) -> None:
        self.own = sampler
        self.disagreement: Case | None = None
        self._book = CaseBook(platform.store or DirectoryStore(Path(platform.boot.home)))
        self._covered: set[object] = set()
        """The occasions that the last comparison, or the next, is for."""
        self._due, self._rest = _NEVER, _SOON
        self._positions: dict[int, tuple[versions.Minor, Position]] = {}
        self._doubted = False
        """A sign of trouble since the last comparison."""
        self._last: Verdict | None = None

    def complete(self, me: Report, others: tuple[Report, ...]) -> Report:
        # The case is in the book before it is shown here, so it is read first.
        case = self.disagreement
        self._book.learn(case for peer in others for case in peer.cases)
        return replace(self.own.complete(me), disagreement=case, cases=self._book.cases)

    def require_agreement(self, view: View) -> None:
        """Raises if the others contradict this member's data. Not knowing is no objection."""
        me, verdict, case = view.me.member_id, self._compare(view), agreement.standing(view)
        self._doubted |= bool(verdict.odd)
        if me in verdict.odd or (case and me in case.members and me not in verdict.agreed):
            raise EtcdError("other members contradict my data")

    def tend(self, view: View) -> float:
        """Returns the seconds until it has more to do."""
        self._book.keep()
        voters, case = _voters(view), self.disagreement
        if not quorum.is_steward(view):
            # Should the stewardship come here, the case is to be found afresh.
            if agreement.standing(view):
                self._covered = set()
            if any(report.serving for report in view.reports):
                self.disagreement = self._last = None
            return _SELDOM
        if case and not set(case.members) <= set(voters):
            self.disagreement = None
        runs = ((report.member_id, report.started, report.disputed) for report in _comparable(view))
        occasions, now = {*runs, *_refused(view), *view.alarms}, time.monotonic()
        self._doubted |= self._revisions_contradict(view)
        # A long hash can keep a member from serving. Its return must not call for another.
        if occasions - self._covered or (self._doubted and self._due == _NEVER):
            self._covered |= occasions
            self._due, self._rest = min(self._due, now + _SOON), _SOON
        if now >= self._due:
            self._covered, self._doubted = occasions, False
            settled = self._conclude(view, self._compare(view))
            self._due = _NEVER if settled else time.monotonic() + self._rest
            self._rest = min(2 * self._rest, _SELDOM)
        return min(max(self._due - time.monotonic(), 0.0), _SELDOM)

    def _revisions_contradict(self, view: View) -> bool:
        """With the last view's too: a member that lags shows best against a later position."""
        positions = {
            r.member_id: (versions.minor(r.ledger.config.version), r.position)
            for r in _comparable(view)
            if r.position and r.ledger and r.ledger.config
        }
        earlier = [position for id, position in self._positions.items() if id in positions]
        self._positions = positions
        pairs = itertools.combinations([*positions.values(), *earlier], 2)
        return any(one == other and agreement.contradict(a, b) for (one, a), (other, b) in pairs)

    def _conclude(self, view: View, verdict: Verdict) -> bool:
        """Whether nothing is left open."""
        case = self.disagreement
        if case and set(case.members) <= verdict.agreed:
            self.disagreement = None
        if not verdict.complete:
            return False
        last, self._last = self._last, verdict
        # A member that is away does not undo what a majority has shown.
        weaker = case and case.majority and not verdict.agreed
        if verdict.odd and verdict == last and not weaker:
            members = tuple(sorted(verdict.odd))
            names = tuple(sorted(m.name for m in view.me.members if m.id in members))
            found = Case(view.now, members, names, bool(verdict.agreed), _voters(view))
            with contextlib.suppress(AgentError, OSError):
                self.disagreement = replace(found, time=self._book.enter(found).time)
                self._book.keep()
        return not verdict.odd and self.disagreement is None

    def _compare(self, view: View) -> Verdict:
        reports, voters = _comparable(view), len(_voters(view))
        if len(reports) < 2:
            return Verdict(frozenset(), frozenset(), complete=True)
        samples = self._samples(view, reports, 0)
        if len(samples) > 1:
            # The middle one, so that a member that is far off cannot name a revision for all.
            revision = sorted(s.position.revision for s in samples)[len(samples) // 2]
            samples = self._samples(view, reports, revision)
        verdict = agreement.judge(samples, voters, _refused(view))
        return replace(verdict, complete=verdict.complete and len(samples) == len(reports))

    def _samples(self, view: View, reports: list[Report], revision: int) -> list[Sample]:
        """One after another, since a member applies no write while it hashes."""
        samples = []
        for report in reports:
            with contextlib.suppress(AgentError):
                if report is view.me:
                    sample = self.own.sample(revision)
                else:
                    sample = self.own.ask(report.machine, revision)
                if sample.member_id == report.member_id:
                    samples.append(sample)
        return samples


def _voters(view: View) -> tuple[int, ...]:
    return tuple(member.id for member in view.me.members if not member.learner)


def _comparable(view: View) -> list[Report]:
    voters = _voters(view)
    return [r for r in view.reports if r.serving and r.started and r.member_id in voters]


def _refused(view: View) -> list[int]:
    voters = _voters(view)
    return [
        r.member_id for r in view.peers if r.member_id in voters and agreement.outvoted(view, r)
    ]
