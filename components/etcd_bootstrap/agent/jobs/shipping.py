"""The job of shipping the log. Uploads have their own thread, so a slow store delays no tick."""

from __future__ import annotations

import time

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.jobs.shipper import Shipper
from etcd_bootstrap.agent.jobs.ticker import Ticker
from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.archive import listing
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.rules.model.jobs import Ship, Shipment
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import encoding

_UNTIL_NUDGED = 3600.0


class _Session:
    """One stretch of time in which this agent ships."""

    def __init__(self, ticker: Ticker, since: float) -> None:
        self.ticker, self.since = ticker, since
        self.shipper: Shipper | None = None
        self.current = 0.0
        """The store has every write from before this time. 0 until it has first caught up."""
        self.error = ""


class Shipping:
    def __init__(
        self, archive: Archive, etcd: OwnEtcd, data_dir: DataDir, clock: Timekeeper
    ) -> None:
        self._archive, self._etcd, self._data_dir, self._clock = archive, etcd, data_dir, clock
        self._ticker: Ticker | None = None
        self._next: tuple[_Session, Ship, View] | None = None
        self._uploader = Worker(self._upload)
        self._uploader.start()

    def __call__(self, duty: Ship, view: View) -> Shipment | None:
        if self._ticker is None or self._ticker.member_id != duty.member_id:
            self._ticker = Ticker(duty.member_id, self._etcd, self._data_dir.log, self._clock)
            self._next = None
        ticker = self._ticker
        session = self._next[0] if self._next else None
        tick_error = ""
        try:
            ticker.tick(session.shipper.stored if session and session.shipper else None)
        except (AgentError, OSError) as error:
            tick_error = str(error)
        # An etcd that does not answer may still be the leader, so an open session goes on.
        if not (ticker.leads_in or duty.as_follower or (tick_error and session)):
            self._next = None
            return None
        session = session or _Session(ticker, self._clock.now())
        self._next = session, duty, view
        self._uploader.nudge()
        shipper = session.shipper
        stored = shipper.stored if shipper else 0
        gap = shipper.gap if shipper else (0, "")
        return Shipment(session.current, session.since, stored, gap, session.error or tick_error)

    def _upload(self) -> float:
        if self._next:
            session, duty, view = self._next
            try:
                self._catch_up(session, duty, view)
                session.error = ""
            except (AgentError, OSError) as error:
                session.error = str(error)
                time.sleep(
                    min(max(self._clock.now() - (session.current or session.since), 0) / 10, 5.0)
                )
        return _UNTIL_NUDGED

    def _catch_up(self, session: _Session, duty: Ship, view: View) -> None:
        identity = view.me.identity
        current, ticks = session.ticker.current, session.ticker.ticks
        if duty.obstacle:
            session.shipper = None
            raise AgentError(duty.obstacle)
        if not (identity and ticks):
            return
        if session.shipper is None:
            catalog = listing.read(self._archive.store, view.record, lineage=tag(identity.lineage))
            session.shipper = Shipper(
                self._archive, self._data_dir, identity, catalog, ticks[-1].index
            )
        session.shipper.identity = identity  # Its version may have changed.
        unreached = session.shipper.ship(ticks, encoding.in_force(view))
        session.current = max(session.current, unreached.since) if unreached else current
