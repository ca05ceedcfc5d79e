"""Keeping the end of the agent's and etcd's logs in the store, where it outlives the machine."""

from __future__ import annotations

import contextlib
import time

from etcd_bootstrap.agent.serve.reporter import Reporter
from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.process import Process
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.history import Line, Logs
from etcd_bootstrap.formats.store_keys import LOGS
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.history import parsed

_LINES = 400
"""The number of lines that are kept of the agent's log, and of etcd's."""
_SOON = 3.0
"""Seconds to wait before each upload, so that a repair goes first and its lines are batched."""
_SELDOM = 60.0
"""Seconds between uploads while the agent says nothing new."""


class LogUploader:
    def __init__(self, store: Store, process: Process, reporter: Reporter) -> None:
        self._store, self._process, self._reporter = store, process, reporter
        self._stored: Logs | None = None
        self.worker = Worker(self._keep)

    def _keep(self) -> float:
        time.sleep(_SOON)
        status = self._reporter.status
        with contextlib.suppress(AgentError, OSError):
            if status:
                self._upload(f"{LOGS}{status.name}.json")
        return _SELDOM

    def _upload(self, key: str) -> None:
        from etcd_bootstrap.etcd import scrubbing  # Imported late, so that the agent starts sooner.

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
        logs = Logs(tuple(sorted(line for of_source in kept for line in of_source)))
        if logs != self._stored:
            self._store.write(key, documents.dump(logs))
            self._stored = logs
