"""What could be restored now, by the store's listing and the agents that still report."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import NoPlan, Plan
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.status import LAGGING, Lag
from etcd_bootstrap.formats.words import moment
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.survey import Survey
from pulumi_etcd.cli.target import informed


class Protection:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._told = [*survey.published, *survey.asked.values()]
        self._speaking = sorted(survey.speaking, key=lambda status: -status.time)
        self._catalog = catalog = self._listed()
        taken = filter(None, (status.last_backup for status in self._speaking))
        self.last_backup = catalog.last_backup if catalog else max(taken, default=None)
        policy = survey.settings.backups if survey.settings else None
        shipped = policy.continuous if policy else any(status.log for status in self._told)
        copied = policy.copy_to if policy else any(status.copy for status in self._told)
        self.log = self._log() if shipped else None
        self.copy = self._lag("copy", "no agent copies to it") if copied else None
        self.lack = ""
        """A clause that says which writes the loss of every disk would cost, and why."""
        if survey.serving and self.log and self.log.trouble:
            since = f"writes since {moment(self.log.current)} are" if self.log.current else "it is"
            self.lack = f"{since} not protected"
        elif survey.serving and policy and policy.interval and isinstance(self._plan, NoPlan):
            self.lack = "it is not protected"

    def _listed(self) -> Catalog | None:
        survey = self._survey
        with contextlib.suppress(AgentError, CommandError):
            if not survey.error:
                catalog = survey.target.catalog_for(survey.record)
                return informed(catalog, self._speaking, self._told)
        return None

    @property
    def _plan(self) -> Plan | NoPlan | None:
        return self._catalog.plan() if self._catalog else None

    def _log(self) -> Lag | None:
        lag, plan, record = self._lag("log", "no agent ships it"), self._plan, self._survey.record
        if isinstance(plan, NoPlan):
            return Lag(lag.seconds if lag else 0.0, "the store has no sound snapshot")
        if not (plan and self._catalog):
            return lag
        ends = self._catalog.quiet_until(plan.end)
        behind = max(0.0, self._survey.now - ends)
        if plan.lacking:
            return Lag(behind, plan.lacking, ends)
        if record and record.live and plan.end.generation < record.generation:
            return Lag(behind, "the store has no snapshot from since the restore", ends)
        if lag and lag.trouble and (not lag.current or lag.seconds <= LAGGING):
            return replace(lag, seconds=behind, current=ends)
        return lag

    def _lag(self, which: str, otherwise: str) -> Lag | None:
        """An agent that has fallen silent speaks only for the time before that."""
        lag: Lag | None = next(filter(None, (getattr(s, which) for s in self._speaking)), None)
        if lag:
            return lag
        earlier = [(s.time, getattr(s, which)) for s in self._told if getattr(s, which)]
        since = max((old.current or time - old.seconds for time, old in earlier), default=0.0)
        seconds = max(0.0, self._survey.now - since) if since else 0.0
        # For a moment after an election, the new leader's agent has yet to say that it does.
        changing = any(status.serving for status in self._speaking) and seconds <= LAGGING
        return None if changing else Lag(seconds, otherwise, since)
