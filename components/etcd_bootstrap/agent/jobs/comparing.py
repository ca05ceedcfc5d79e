"""Asking the members for their hashes. `rules.duties.comparing` says when, and what they show."""

from __future__ import annotations

import contextlib
import threading
from dataclasses import replace

from etcd_bootstrap.agent.observe.disagreements import DisagreementLog
from etcd_bootstrap.agent.observe.sampling import Sampler
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.formats.agreement import Disagreement, Sample
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.duties import comparing
from etcd_bootstrap.rules.model.jobs import Agreement, CompareHashes, Comparison
from etcd_bootstrap.rules.model.view import View


class Comparer:
    def __init__(self, sampler: Sampler, disagreements: DisagreementLog) -> None:
        self._sampler, self._disagreements = sampler, disagreements
        self._one_round = threading.Lock()

    def compare(self, _: CompareHashes, view: View) -> Comparison:
        found = self._round(view)
        return comparing.conclude(view, found, self._enter(comparing.new_disagreement(view, found)))

    def require_agreement(self, view: View) -> None:
        """Raises if the others contradict this member's data."""
        found = self._round(view)
        self._sampler.contradictions += bool(found.differing)
        if comparing.contradicts_me(view, found):
            raise EtcdError("other members contradict my data")

    def _enter(self, disagreement: Disagreement | None) -> Disagreement | None:
        """Add the disagreement to the known ones, and return it with the time it was first seen.

        Returns None if the earlier ones cannot be read, since the rules must know if there were
        any.
        """
        with contextlib.suppress(AgentError, OSError):
            return disagreement and replace(
                disagreement, time=self._disagreements.enter(disagreement).time
            )
        return None

    def _round(self, view: View) -> Agreement:
        reports = comparing.comparable(view)
        with self._one_round:
            samples = self._samples(view, reports, 0) if len(reports) > 1 else []
            if len(samples) > 1:
                # Take the median, so that one member that is far off cannot choose the revision.
                revision = sorted(s.position.revision for s in samples)[len(samples) // 2]
                samples = self._samples(view, reports, revision)
        return comparing.judge(view, samples)

    def _samples(self, view: View, reports: list[Report], revision: int) -> list[Sample]:
        """Ask the members one after another, since etcd applies no write while it hashes."""
        samples, from_file = [], comparing.hashes_from_file(view)
        for report in reports:
            with contextlib.suppress(AgentError):
                if report is view.me:
                    sample = self._sampler.sample(revision, from_file=from_file)
                else:
                    sample = self._sampler.ask(report.machine, revision, from_file=from_file)
                if sample.member_id == report.member_id:
                    samples.append(sample)
        return samples
