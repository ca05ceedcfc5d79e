"""Asking the platform about the machines: seldom while all is well, often while a change is due.

The questions are rationed because an account's clusters share its rate limits, and all lose
machines at once when a zone fails.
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
"""Seconds that the loop waits for the first listing under new settings."""

# A pace is the least and the most time between questions, in units of `Platform.poll`. The time
# doubles from the least to the most while the answers show nothing new.
_URGENT_PACE = (0.1, 1.0)
"""For an agent whose member does not serve, and which cannot leave the repair to the others."""
_QUICK_PACE = (1 / 3, 4.0)
"""While this member wants a turn, or the coordinator waits for a machine to be listed."""
_LOOK_UP_PACE = (2.0, 4.0)
"""For looking up, by ID, the storage of members that do not answer."""
_SLOW_PACE = (4.0, 4.0)
"""While something is wrong, but an early listing would not help."""
_IDLE_PACE = (20.0, 20.0)
"""While all is well, or this member serves and another agent is the coordinator."""

_ELECTION = 10.0
"""Seconds after this member last served in which an election is expected to bring it back."""
_ANSWERS_SOON = 2.0
"""Seconds within which a caller that is listed should answer. After that the listing is suspect."""
_LISTING_LAG = 120.0
"""Seconds that a listing may take to show a machine whose agent has called this one."""


class _Schedule:
    """Says when one kind of question is next due."""

    def __init__(self, poll: float) -> None:
        self._poll, self._pace = poll, _URGENT_PACE
        self.asked_at = self.news_at = float("-inf")

    def due(self, now: float, pace: tuple[float, float], news: bool) -> bool:
        if news or pace is not self._pace:
            self.news_at, self._pace = now, pace
        least, most = (polls * self._poll for polls in pace)
        return news or now - self.asked_at >= min(max(self.asked_at - self.news_at, least), most)


class Discovery:
    """Asks the platform in the background, and keeps its last listing.

    An old listing is safe to use: no rule takes a machine's absence from it as evidence.
    """

    def __init__(self, platform: Platform, wake: Callable[[], None]) -> None:
        self._platform = platform
        self._wake = wake
        self._thread: threading.Thread | None = None
        self._listings, self._look_ups = _Schedule(platform.poll), _Schedule(platform.poll)
        self._callers: dict[str, float] = {}
        """When each agent first called, by name, until it is listed and answers."""
        self._sought = set[str]()
        self._missed = set[str]()
        self._fingerprint = ""
        self._listing: tuple[str, tuple[Machine, ...] | None] = ("", None)
        self._existences: list[tuple[dict[str, Existence], float]] = []
        self.error = ""

    def called_by(self, name: str) -> None:
        self._callers.setdefault(name, time.monotonic())

    def machines(
        self, instructions: Instructions, missing: Collection[str], last: View | None
    ) -> tuple[Machine, ...] | None:
        """Return the last listing under these settings, or None, and ask again if that is due.

        `missing` has the storage IDs to look up.
        """
        now = time.monotonic()
        newcomers = self._newcomers(last, now) if last else set()
        pace = _pace(last, bool(newcomers))
        # Missing members and newcomers are left to the coordinator, unless there may be none.
        responsible = pace is _URGENT_PACE or (last is not None and quorum.is_coordinator(last))
        missed = set(missing) if responsible else set()
        self._missed &= missed
        self._sought &= newcomers
        news = missed != self._missed or (responsible and newcomers != self._sought)
        list_due = self._listings.due(
            now, pace, news or instructions.fingerprint != self._fingerprint
        )
        look_up_due = self._look_ups.due(now, pace if pace is _URGENT_PACE else _LOOK_UP_PACE, news)
        look_up_due = look_up_due and bool(missed)
        if (list_due or look_up_due) and not (self._thread and self._thread.is_alive()):
            if list_due:
                self._listings.asked_at, self._fingerprint = now, instructions.fingerprint
            if look_up_due:
                self._look_ups.asked_at = now
            self._missed, self._sought = missed, newcomers
            question = [instructions, list_due, missed if look_up_due else ()]
            self._thread = threading.Thread(target=self._ask, args=question, daemon=True)
            self._thread.start()
            if self._listing[0] != instructions.fingerprint:
                self._thread.join(_FIRST_WAIT)
        fingerprint, machines = self._listing
        return machines if fingerprint == instructions.fingerprint else None

    def answers(self) -> list[tuple[dict[str, Existence], float]]:
        """Return the results of the look-ups since the last call, each with its time."""
        return [self._existences.pop(0) for _ in range(len(self._existences))]

    def _newcomers(self, view: View, now: float) -> set[str]:
        """Return the names of the callers that the last listing does not account for."""
        listed, found = {machine.name: machine for machine in view.machines or ()}, set()
        for name, since in self._callers.copy().items():
            if (name in listed and view.report_from(listed[name])) or now - since >= _LISTING_LAG:
                del self._callers[name]
            elif name not in listed or now - since >= _ANSWERS_SOON:
                found.add(name)
            elif any(peer.name == name for peer in view.peers):
                found.add(name)  # The listing still has the machine that it replaced.
        return found

    def _ask(self, instructions: Instructions, list_due: bool, missing: Collection[str]) -> None:
        before, settings = self._listing, instructions.settings
        machines = None if list_due else before[1]
        try:
            if list_due:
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
    """Return the pace of the listings.

    A new machine calls the members, so nobody needs to poll for it.
    """
    if view is None:
        return _URGENT_PACE
    me, machines = view.me, view.machines or ()
    if not me.serving:
        listed = any(machine.name == me.name for machine in machines)
        return _SLOW_PACE if listed and _needs_no_help(view) else _URGENT_PACE
    if me.want is not Want.NOTHING:
        return _QUICK_PACE
    settled = len(machines) >= view.settings.size and all(
        machine.phase is not Phase.TERMINATING for machine in machines
    )
    if not quorum.is_coordinator(view) or (settled and quorum.whole(view)):
        return _IDLE_PACE
    return _QUICK_PACE if called or view.machines is None else _SLOW_PACE


def _needs_no_help(view: View) -> bool:
    """Whether there is a quorum, or an election is about to make one."""
    running = 1 + sum(peer.running for peer in view.peers)
    voters = len(view.record.voters) if view.record and view.record.live else 0
    electing = view.me.running and view.now - view.me.served_at < _ELECTION
    soon = electing and voters > 0 and quorum.majority(running, voters)
    return soon or any(peer.serving for peer in view.peers)
