"""Noting twice a second how far this member has applied its log.

These ticks give the shipped log its times and revisions, even for a time when the store was down.
Followers tick too, so they notice at once when they become the leader. An idle etcd is seldom
asked.
"""

from __future__ import annotations

import time
from pathlib import Path

from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive.packing import Tick
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.client import EtcdStatus
from etcd_bootstrap.etcd.files import wal

_CONFIRM_EVERY = 5.0
"""Seconds between linearizable reads while nothing is written. They tell an idle cluster from a
member that is cut off, which sees no writes either."""
_RECENT_TICKS = 240
"""The number of ticks that are kept while this agent does not ship."""
_MOST_TICKS = 4096
"""When more ticks than this wait to be shipped, every other one is dropped."""


class Ticker:
    """Makes the ticks of one member."""

    def __init__(self, member_id: int, etcd: OwnEtcd, folder: Path, clock: Timekeeper) -> None:
        self.member_id, self._etcd, self._clock = member_id, etcd, clock
        self._log = wal.Activity(folder)
        self.ticks: list[Tick] = []
        """Oldest first. The list is replaced and never changed, so another thread may read it."""
        self.current = 0.0
        """The ticks cover every write from before this time."""
        self.leads_in = 0
        """The term in which this member is the leader, or 0."""
        self._confirmed = 0.0
        """`current` as a quorum last confirmed it. A leader may have been deposed since."""
        self._awaited: tuple[int, float] | None = None
        """An entry that was committed but not yet applied, and when that was seen."""
        self._confirm_at = 0.0
        self._doubt = ""

    def tick(self, shipped: int | None) -> None:
        """Add a tick if etcd has applied more. Raises if etcd does not answer.

        Ticks from before the entry `shipped` are dropped. It is None while this agent does not
        ship.
        """
        began, doubt = self._clock.now(), self._clock.doubt
        confirm = time.monotonic() >= self._confirm_at
        if not (self._log.is_busy() or confirm or self._awaited):
            if self.leads_in:
                self.current = began
            self._doubt = doubt
            return
        led, self.leads_in = self.leads_in, 0
        status = self._etcd.client.status()
        if status.member_id != self.member_id:
            raise EtcdError("another member answers in this one's place")
        leads_in = status.term if status.leader == status.member_id else 0
        # Only a member that has led without a break is sure to have logged every write as it came.
        if not (led and led == leads_in):
            self.current, self._awaited = self._confirmed, None
        confirmed = (confirm or not leads_in) and self._etcd.client.has_quorum(1.0)
        status = self._etcd.client.status() if confirmed else status
        self._note(status, shipped, doubt or self._doubt)
        self.leads_in, self._doubt = leads_in, doubt
        if confirmed:
            self._confirmed, self._confirm_at = began, time.monotonic() + _CONFIRM_EVERY
        if self._awaited and self._awaited[0] <= status.applied:
            self.current, self._awaited = self._awaited[1], None
        if confirmed or (leads_in and status.committed <= status.applied):
            self.current, self._awaited = began, None
        elif leads_in:
            self._awaited = self._awaited or (status.committed, began)

    def _note(self, status: EtcdStatus, shipped: int | None, doubt: str) -> None:
        after = self.ticks[-1].index if self.ticks else 0
        if status.applied <= after:
            return
        # etcd does not read its revision and index together, so a second status gives the bounds.
        later = self._etcd.client.status()
        least = max(0, later.revision - max(0, later.committed - status.applied))
        since, now = round(self.current, 3), round(self._clock.now(), 3)
        tick = Tick(after, status.applied, status.term, least, later.revision, since, now, doubt)
        self.ticks = [*_kept(self.ticks, shipped), tick]


def _kept(ticks: list[Tick], shipped: int | None) -> list[Tick]:
    wanted = ticks[-_RECENT_TICKS:] if shipped is None else [t for t in ticks if t.index >= shipped]
    return [*wanted[:-1:2], wanted[-1]] if len(wanted) > _MOST_TICKS else wanted
