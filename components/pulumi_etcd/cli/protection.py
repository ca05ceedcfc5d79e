"""What could be restored now, judged from the store's listing and the agents' statuses."""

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
from pulumi_etcd.cli.target import with_status_reports


class Protection:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._statuses = [*survey.published, *survey.asked.values()]
        self._speaking = sorted(survey.live_statuses, key=lambda status: -status.time)
        self._catalog = catalog = self._read_catalog()
        taken = filter(None, (status.last_backup for status in self._speaking))
        self.last_backup = catalog.last_backup if catalog else max(taken, default=None)
        self.key_ids = sorted({key for status in self._speaking for key in status.encryption_keys})
        policy = survey.settings.backups if survey.settings else None
        shipped = policy.continuous if policy else any(status.log for status in self._statuses)
        copied = policy.copy_to if policy else any(status.copy for status in self._statuses)
        self.log = self._log_lag() if shipped else None
        self.copy = self._reported_lag("copy", "no agent copies to it") if copied else None
        self.lack = ""
        """A clause that says which writes would be lost if every disk were, or ""."""
        if survey.serving and self.log and self.log.trouble:
            since = f"writes since {moment(self.log.current)} are" if self.log.current else "it is"
            self.lack = f"{since} not protected"
        elif survey.serving and policy and policy.interval and isinstance(self._plan, NoPlan):
            self.lack = "it is not protected"

    def _read_catalog(self) -> Catalog | None:
        survey = self._survey
        with contextlib.suppress(AgentError, CommandError):
            if not survey.error:
                catalog = survey.target.catalog_for(survey.record)
                return with_status_reports(catalog, self._speaking, self._statuses)
        return None

    @property
    def _plan(self) -> Plan | NoPlan | None:
        return self._catalog.plan() if self._catalog else None

    def _log_lag(self) -> Lag | None:
        """Return how far the shipped log is behind, by the agents' report and by the store."""
        lag = self._reported_lag("log", "no agent ships it")
        plan = self._plan
        record = self._survey.record
        if isinstance(plan, NoPlan):
            return Lag(lag.seconds if lag else 0.0, "the store has no sound snapshot")
        if not (plan and self._catalog):
            return lag
        ends = self._catalog.idle_until(plan.end)
        behind = max(0.0, self._survey.now - ends)
        if plan.lacking:
            return Lag(behind, plan.lacking, ends)
        if record and record.live and plan.end.generation < record.generation:
            return Lag(behind, "the store has no snapshot from since the restore", ends)
        if lag and lag.trouble and (not lag.current or lag.seconds <= LAGGING):
            return replace(lag, seconds=behind, current=ends)
        return lag

    def _reported_lag(self, field: str, otherwise: str) -> Lag | None:
        """Return the lag that the agents report in the status field `field`.

        If no live agent reports one, the lag is counted from the last report, and `otherwise` is
        given as the trouble.
        """
        lag: Lag | None = next(filter(None, (getattr(s, field) for s in self._speaking)), None)
        if lag:
            return lag
        earlier = [(s.time, getattr(s, field)) for s in self._statuses if getattr(s, field)]
        since = max((old.current or time - old.seconds for time, old in earlier), default=0.0)
        seconds = max(0.0, self._survey.now - since) if since else 0.0
        # For a moment after an election, the new leader's agent has yet to report a lag.
        handing_over = any(status.serving for status in self._speaking) and seconds <= LAGGING
        return None if handing_over else Lag(seconds, otherwise, since)
