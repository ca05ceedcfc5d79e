"""Noting twice a second how far this member has applied its log.

That gives the log its times, also while the store is down. Followers do it too, and so know at
once when they lead. An idle etcd is not asked.
"""

from __future__ import annotations

import time
from pathlib import Path

from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive.packing import Mark
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.files import wal
from etcd_bootstrap.formats.report import Report

TICK = 0.5
_AFTERMATH = 2.0
"""Seconds after a write to the log in which its entries are expected to be applied."""
_RECENT, _MOST = 240, 4096


class Ticker:
    def __init__(self, etcd: OwnEtcd, folder: Path) -> None:
        self._etcd, self._folder = etcd, folder
        self.marks: tuple[int, list[Mark]] = 0, []
        """A member's ID and its marks, oldest first. A list that is given out never changes."""
        self.leads = False
        self.looked = 0.0
        """The time up to which the marks cover every write."""
        self._written: object = None
        self._busy_until = 0.0

    def tick(self, me: Report, shipped: int | None) -> None:
        """Marks after the index `shipped` are kept. Raises if etcd does not answer."""
        marks = self.marks[1] if self.marks[0] == me.member_id else []
        now, written = time.time(), self._last_write()
        behind = not marks or (me.position and me.position.committed > marks[-1].index)
        if behind or written != self._written:
            self._written, self._busy_until = written, time.monotonic() + _AFTERMATH
        if time.monotonic() < self._busy_until:
            busy_until, self._busy_until = self._busy_until, float("inf")
            status = self._etcd.client.status()
            if status.member_id != me.member_id:
                raise EtcdError("another member answers in this one's place")
            if status.applied >= status.committed:
                self._busy_until = busy_until
            if not marks or status.applied > marks[-1].index:
                mark = Mark(status.applied, status.term, status.revision, round(time.time(), 3))
                marks = [*_kept(marks, shipped), mark]
            self.marks, self.leads = (me.member_id, marks), status.leader == status.member_id
        self.looked = now

    def _last_write(self) -> object:
        return [(path.name, path.stat().st_mtime_ns) for path in wal.segments(self._folder)[-1:]]


def _kept(marks: list[Mark], shipped: int | None) -> list[Mark]:
    wanted = marks[-_RECENT:] if shipped is None else [m for m in marks if m.index >= shipped]
    return wanted[::2] if len(wanted) > _MOST else wanted
