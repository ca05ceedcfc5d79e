"""A question that must not hold up the loop, however long its answer takes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from etcd_bootstrap.errors import AgentError

T = TypeVar("T")
_BRIEF = 0.05


class Probe(Generic[T]):
    """Asks a question in a thread of its own, and waits a limited time for the answer.

    Only an answer to the latest `ask` counts, since the rules depend on the order of their
    evidence. A question that timed out last time is waited for only briefly. If it is answered
    after all, the loop is woken.
    """

    def __init__(self, timeout: float, wake: Callable[[], None]) -> None:
        self._usual = self._timeout = timeout
        self._wake = wake
        self._done = threading.Event()
        self._done.set()
        self._deadline = 0.0
        self._abandoned = False
        self._outcome: tuple[T] | Exception = AgentError("not asked yet")

    def ask(self, question: Callable[[], T], doubtful: bool = False) -> None:
        """Start the question, unless the last one is still running.

        A `doubtful` question is waited for only briefly, unless its last answer came late.
        """
        came_late = self._abandoned and isinstance(self._outcome, tuple)
        self._abandoned = not self._done.is_set()
        if not self._abandoned:
            self._done.clear()
            hurried = doubtful and not came_late
            self._deadline = time.monotonic() + (_BRIEF if hurried else self._timeout)
            threading.Thread(target=self._run, args=[question], daemon=True).start()

    def answer(self) -> T:
        if self._abandoned or not self._done.wait(max(0, self._deadline - time.monotonic())):
            self._abandoned = True
            raise AgentError("timed out")
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome[0]

    def _run(self, question: Callable[[], T]) -> None:
        start = time.monotonic()
        try:
            self._outcome = (question(),)
        except Exception as error:  # It is raised again in the thread that asked.
            self._outcome = AgentError(str(error)) if isinstance(error, OSError) else error
        took, answered = time.monotonic() - start, isinstance(self._outcome, tuple)
        if answered:
            self._timeout = min(max(self._usual, 2 * took), 10 * self._usual)
        else:
            self._timeout = _BRIEF if took > self._usual else self._usual
        self._done.set()
        if answered and self._abandoned:
            self._wake()
