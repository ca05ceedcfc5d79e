"""Carrying out duties, each kind in a thread of its own. Nothing here decides anything."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.rules.model.jobs import Duty, Job
from etcd_bootstrap.rules.model.view import View

Work = Callable[[Any, View], object]
"""Carries out one duty, given the view from which it was decided, and returns its result."""
_UNTIL_NUDGED = 3600.0


class Runner:
    def __init__(self, work: Mapping[type[Duty[Any]], Work], wake: Callable[[], None]) -> None:
        """`wake` is called when a job has something new for the next view."""
        self._slots = {kind: _Slot(kind.period, do, wake) for kind, do in work.items()}

    def jobs(self) -> dict[type[Duty[Any]], Job[Any]]:
        return {kind: slot.job() for kind, slot in self._slots.items()}

    def match(self, duties: Iterable[Duty[Any]], view: View) -> None:
        """Start the jobs that are due, and stop the repeated jobs that no longer are."""
        due = {type(duty): duty for duty in duties}
        assert due.keys() <= self._slots.keys(), "a duty has no row in `jobs.table`"
        for kind, slot in self._slots.items():
            if kind in due:
                slot.start(due[kind], view)
            elif kind.period:
                slot.withdraw()


class _Slot:
    """The thread for one kind of duty, and the state of its job."""

    def __init__(self, period: float, work: Work, wake: Callable[[], None]) -> None:
        self._period, self._work, self._wake = period, work, wake
        self._wanted: tuple[Duty[Any], View] | None = None
        self._last: tuple[Job[Any], float] | None = None
        """How the last run ended, and when."""
        self._worker: Worker | None = None

    def job(self) -> Job[Any]:
        # Read `_wanted` before `_last`, so that a run which ends in between is not missed.
        running, last = self._wanted is not None, self._last
        if last is None or (self._period and not running):
            return Job(running)
        return replace(last[0], running=running, age=time.monotonic() - last[1])

    def start(self, duty: Duty[Any], view: View) -> None:
        idle = self._wanted is None
        self._wanted = duty, view
        if self._worker is None:
            self._worker = Worker(self._run)
            self._worker.start()
        elif idle:
            self._worker.nudge()

    def withdraw(self) -> None:
        self._wanted = self._last = None

    def _run(self) -> float:
        wanted, began = self._wanted, time.monotonic()
        if wanted is None:
            self._last = None if self._period else self._last
            return _UNTIL_NUDGED
        duty, view = wanted
        before: Job[Any] = self._last[0] if self._last else Job()
        try:
            job = before.after(duty, self._work(duty, view))
        except (AgentError, OSError) as error:
            job = before.after(duty, None, str(error) or type(error).__name__)
        self._last = job, time.monotonic()
        if not self._period:
            self._wanted = None
        if (job.result, job.error) != (before.result, before.error) or (
            job.duty != before.duty and not self._period
        ):
            self._wake()
        spent = time.monotonic() - began
        return max(self._period - spent, self._period / 10) if self._period else _UNTIL_NUDGED
