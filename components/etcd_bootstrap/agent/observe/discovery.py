"""Asking the platform: seldom while all is well, and often only while an answer is awaited.

An account's clusters share its rate limits, and lose their machines together when a zone fails.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection

from etcd_bootstrap.agent.instructions import Instructions
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.machine import Existence, Machine, Phase
from etcd_bootstrap.formats.report import Want
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import View

_FIRST_WAIT = 1.0
_OUTSIDE, _WATCHFUL, _MISSING = (0.1, 1.0), (1 / 3, 4.0), (2.0, 4.0)
_PATIENT, _IDLE = (4.0, 4.0), (20.0, 20.0)
"""The least and the most time between questions, in polls. It doubles while they show no news."""
_ELECTION, _ANSWERS_SOON = 10.0, 2.0
_LAG = 120.0
"""Seconds that a listing may take to show a machine which has called."""


class _Timer:
    def __init__(self, poll: float) -> None:
        self._poll, self._pace = poll, _OUTSIDE
        self.asked_at = self.news_at = float("-inf")

    def due(self, now: float, pace: tuple[float, float], news: bool) -> bool:
        if news or pace is not self._pace:
            self.news_at, self._pace = now, pace
        least, most = (polls * self._poll for polls in pace)
        return news or now - self.asked_at >= min(max(self.asked_at - self.news_at, least), most)


class Discovery:
    """An old listing is safe to use: no rule takes absence from it as evidence."""

    def __init__(self, platform: Platform, wake: Callable[[], None]) -> None:
        self._platform = platform
        self._wake = wake
        self._thread: threading.Thread | None = None
        self._listings, self._look_ups = _Timer(platform.poll), _Timer(platform.poll)
        self._callers: dict[str, float] = {}
        """Agents that have called and are not yet listed and heard, and since when."""
        self._sought = set[str]()
        self._fingerprint, self._missed = "", set[str]()
        self._listing: tuple[str, tuple[Machine, ...] | None] = ("", None)
        self._existences: list[tuple[dict[str, Existence], float]] = []
        self.error = ""

    def called_by(self, name: str) -> None:
        self._callers.setdefault(name, time.monotonic())

    def machines(
        self, instructions: Instructions, missing: Collection[str], last: View | None
    ) -> tuple[Machine, ...] | None:
        """`missing` are the holders to look up by ID."""
        now = time.monotonic()
        newcomers = self._newcomers(last, now) if last else set()
        pace = _pace(last, bool(newcomers))
        # The others leave these to the steward, and take them up if there is none.
        acts = pace is _OUTSIDE or (last is not None and quorum.is_coordinator(last))
        missed = set(missing) if acts else set()
        self._missed &= missed
        self._sought &= newcomers
        news = missed != self._missed or (acts and newcomers != self._sought)
        lists = self._listings.due(now, pace, news or instructions.fingerprint != self._fingerprint)
        looks = self._look_ups.due(now, pace if pace is _OUTSIDE else _MISSING, news)
        looks = looks and bool(missed)
        if (lists or looks) and not (self._thread and self._thread.is_alive()):
            if lists:
                self._listings.asked_at, self._fingerprint = now, instructions.fingerprint
            if looks:
                self._look_ups.asked_at = now
            self._missed, self._sought = missed, newcomers
            question = [instructions, lists, missed if looks else ()]
            self._thread = threading.Thread(target=self._ask, args=question, daemon=True)
            self._thread.start()
            if self._listing[0] != instructions.fingerprint:
                self._thread.join(_FIRST_WAIT)
        fingerprint, machines = self._listing
        return machines if fingerprint == instructions.fingerprint else None

    def answers(self) -> list[tuple[dict[str, Existence], float]]:
        """Each look-up, once, with the time of its answer."""
        return [self._existences.pop(0) for _ in range(len(self._existences))]

    def _newcomers(self, view: View, now: float) -> set[str]:
        """The callers that only a new listing can account for."""
        listed, found = {machine.name: machine for machine in view.machines or ()}, set()
        for name, since in self._callers.copy().items():
            if (name in listed and view.report_from(listed[name])) or now - since >= _LAG:
                del self._callers[name]
            elif name not in listed or now - since >= _ANSWERS_SOON:
                found.add(name)
            elif any(peer.name == name for peer in view.peers):
                found.add(name)  # Its predecessor is listed.
        return found

    def _ask(self, instructions: Instructions, lists: bool, missing: Collection[str]) -> None:
        before, settings = self._listing, instructions.settings
        machines = None if lists else before[1]
        try:
            if lists:
                machines, self.error = tuple(self._platform.machines(settings)), ""
            if missing:
                found = self._platform.look_up(
                    settings, sorted({*missing, instructions.me.storage_id})
                )
                self._existences.append((found, time.monotonic()))
        except (AgentError, OSError) as error:
            self.error = str(error)
        self._listing = instructions.fingerprint, machines
        if self._listing != before:
            self._listings.news_at = self._listings.asked_at
        if self._listing != before or self._existences:
            self._wake()


def _pace(view: View | None, called: bool) -> tuple[float, float]:
    """Of the listings. A new machine calls the members, so nobody need watch for it."""
    if view is None:
        return _OUTSIDE
    me, machines = view.me, view.machines or ()
    if not me.serving:
        listed = any(machine.name == me.name for machine in machines)
        return _PATIENT if listed and _needs_no_help(view) else _OUTSIDE
    if me.want is not Want.NOTHING:
        return _WATCHFUL
    settled = len(machines) >= view.settings.size and all(
        machine.phase is not Phase.TERMINATING for machine in machines
    )
    if not quorum.is_coordinator(view) or (settled and quorum.whole(view)):
        return _IDLE
    return _WATCHFUL if called or view.machines is None else _PATIENT


def _needs_no_help(view: View) -> bool:
    """There is a quorum, or an election is about to make one."""
    running = 1 + sum(peer.running for peer in view.peers)
    voters = len(view.record.voters) if view.record and view.record.live else 0
    electing = view.me.running and view.now - view.me.served_at < _ELECTION
    soon = electing and voters > 0 and quorum.majority(running, voters)
    return soon or any(peer.serving for peer in view.peers)
