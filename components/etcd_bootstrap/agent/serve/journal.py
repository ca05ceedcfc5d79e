"""Keeping the end of the agent's and etcd's logs in the store, where it outlives the machine."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from etcd_bootstrap.agent.serve.reporter import Reporter
from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.process import Process
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.history import Line, Logs
from etcd_bootstrap.formats.store_keys import LOGS, STATUSES
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.history import parsed
from etcd_bootstrap.stores.statuses import published, read_statuses

_LINES = 400
"""Of each source."""
_SOON, _SELDOM = 3.0, 60.0
_FORMER = 10
"""Former members whose status and log are kept. In `elastic` each machine has a new name."""


class Journal:
    def __init__(
        self, store: Store, process: Process, reporter: Reporter, view: Callable[[], View | None]
    ) -> None:
        self._store, self._process, self._reporter, self._view = store, process, reporter, view
        self._stored: Logs | None = None
        self._tidied_for: set[str] = set()
        self.worker = Worker(self._keep)

    def _keep(self) -> float:
        time.sleep(_SOON)  # A repair comes first, and makes many lines.
        status, view = self._reporter.status, self._view()
        with contextlib.suppress(AgentError, OSError):
            if status:
                self._upload(f"{LOGS}{status.name}.json")
            if view and view.record and view.me.leader:
                self._tidy({seat.name for seat in view.record.seats})
        return _SELDOM

    def _upload(self, key: str) -> None:
        from etcd_bootstrap.etcd import scrubbing  # It is not worth a moment of the agent's start.

        if self._stored is None:
            self._stored = parsed(Logs, self._store.read(key))
        said = [
            Line(at, "agent", scrubbing.scrubbed(text)) for at, text in self._reporter.said.copy()
        ]
        lines = {*self._stored.lines, *said, *scrubbing.lines_of(self._process.recent())}
        latest = max([time.time(), *(line.time for line in said[-1:])])
        # Lines that a wrong clock has dated ahead must not push out those that come after.
        every = sorted(lines, key=lambda line: (line.time <= latest + _SELDOM, line))
        kept = ([line for line in every if line.source == s][-_LINES:] for s in ("agent", "etcd"))
        logs = Logs(tuple(sorted(line for some in kept for line in some)))
        if logs != self._stored:
            self._store.write(key, documents.dump(logs))
            self._stored = logs

    def _tidy(self, members: set[str]) -> None:
        if members == self._tidied_for:
            return
        former = set(published(self._store)) - members
        if len(former) > _FORMER:
            times = {status.name: status.time for status in read_statuses(self._store, former)}
            for name in sorted(former, key=lambda name: times.get(name, 0.0))[:-_FORMER]:
                self._store.delete(f"{LOGS}{name}.json")
                self._store.delete(f"{STATUSES}{name}.json")
        self._tidied_for = members
