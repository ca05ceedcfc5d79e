"""A job that runs beside the loop: when it is nudged, and at intervals."""

from __future__ import annotations

import os
import threading
import traceback
from collections.abc import Callable

on_crash: list[Callable[[], None]] = []
"""Each is called when a job has raised an exception, just before the process exits."""


class Worker:
    """Runs a job again and again. The job returns the seconds until its next run."""

    def __init__(self, job: Callable[[], float]) -> None:
        self._job = job
        self._nudged = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self.run, daemon=True).start()

    def nudge(self) -> None:
        self._nudged.set()

    def run(self) -> None:
        try:
            while True:
                self._nudged.clear()
                self._nudged.wait(self._job())
        except Exception:
            # With a dead thread the agent would only look healthy, so exit. etcd keeps running.
            traceback.print_exc()
            for callback in on_crash:
                callback()
            os._exit(70)
