"""Keeping the history. The loop only notes events, and a worker takes them to the store."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable

from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.history import Event
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model.actions import Step
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.reporting import events
from etcd_bootstrap.rules.reporting.event_filter import EventFilter
from etcd_bootstrap.stores import history
from etcd_bootstrap.stores.base import Store

_RETRY = 10.0
_UNTIL_NUDGED = 3600.0


class HistoryWriter:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._waiting: deque[Event] = deque(maxlen=100)
        self._filter = EventFilter()
        self.worker = Worker(self._write)

    def look(self, view: View, status: Status) -> None:
        self._note(self._filter.new_events(view, status))

    def done(self, view: View, step: Step) -> None:
        self._note(events.of_step(view, step))

    def _note(self, news: Iterable[Event]) -> None:
        for event in news if self._store else ():
            self._waiting.append(event)
            self.worker.nudge()

    def _write(self) -> float:
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if batch and self._store:
                history.add(self._store, batch)
                time.sleep(0.5)  # Events come in bursts, so let the next batch gather.
        except (AgentError, OSError):
            self._waiting.extendleft(reversed(batch))
            return _RETRY
        return _UNTIL_NUDGED
