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
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.rules.model.jobs import Ship, Shipment
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.stores.base import Store

_UNTIL_NUDGED = 3600.0


class _Turn:
    """One stretch of time in which this agent ships."""

    def __init__(self, ticker: Ticker, since: float) -> None:
        self.ticker, self.since = ticker, since
        self.shipper: Shipper | None = None
        self.current, self.error = 0.0, ""


class Shipping:
    def __init__(self, store: Store, etcd: OwnEtcd, data_dir: DataDir, clock: Timekeeper) -> None:
        self._store, self._etcd, self._data_dir, self._clock = store, etcd, data_dir, clock
        self._ticker: Ticker | None = None
        self._next: tuple[_Turn, Ship, View] | None = None
        self._uploader = Worker(self._upload)
        self._uploader.start()

    def __call__(self, duty: Ship, view: View) -> Shipment | None:
        if self._ticker is None or self._ticker.member_id != duty.member_id:
            self._ticker = Ticker(duty.member_id, self._etcd, self._data_dir.log, self._clock)
            self._next = None
        ticker, turn, silence = self._ticker, self._next[0] if self._next else None, ""
        try:
            ticker.tick(turn.shipper.stored if turn and turn.shipper else None)
        except (AgentError, OSError) as error:
            silence = str(error)
        # While etcd does not answer, it is not known to have stopped leading.
        if not (ticker.leads_in or duty.as_follower or (silence and turn)):
            self._next = None
            return None
        turn = turn or _Turn(ticker, self._clock.now())
        self._next = turn, duty, view
        self._uploader.nudge()
        stored, gap = (turn.shipper.stored, turn.shipper.gap) if turn.shipper else (0, (0, ""))
        return Shipment(turn.current, turn.since, stored, gap, turn.error or silence)

    def _upload(self) -> float:
        if self._next:
            turn, duty, view = self._next
            try:
                self._catch_up(turn, duty, view)
                turn.error = ""
            except (AgentError, OSError) as error:
                turn.error = str(error)
                time.sleep(min(max(self._clock.now() - (turn.current or turn.since), 0) / 10, 5.0))
        return _UNTIL_NUDGED

    def _catch_up(self, turn: _Turn, duty: Ship, view: View) -> None:
        identity, current, ticks = view.me.identity, turn.ticker.current, turn.ticker.ticks
        if duty.obstacle:
            turn.shipper = None
            raise AgentError(duty.obstacle)
        if not (identity and ticks):
            return
        if turn.shipper is None:
            catalog = listing.read(self._store, view.record, lineage=tag(identity.lineage))
            turn.shipper = Shipper(self._store, self._data_dir, identity, catalog, ticks[-1].index)
        turn.shipper.identity = identity  # Its version may have changed.
        unreached = turn.shipper.ship(ticks)
        turn.current = max(turn.current, unreached.since) if unreached else current
