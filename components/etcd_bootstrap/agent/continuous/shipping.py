"""Who ships the log, and how far behind it is."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from etcd_bootstrap.agent.continuous.shipper import Shipper
from etcd_bootstrap.agent.continuous.ticker import TICK, Ticker
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.archive import chunks, merging
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.status import Lag
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.stores.base import Store

LAGGING = 10.0
"""Seconds behind from which the status says so."""
_MINUTE, _UNMERGED = 60.0, 3720.0
"""Chunks are merged each minute, until the hour of the last one is over."""
_NEVER = 3600.0


class Shipping:
    def __init__(
        self,
        store: Store,
        etcd: OwnEtcd,
        folder: Path,
        view: Callable[[], View | None],
        backups: Callable[[], Sequence[Backup]],
    ) -> None:
        self._store, self._folder, self._view, self._backups = store, folder, view, backups
        self._ticker = Ticker(etcd, folder)
        self._uploader = Worker(self._ship)
        self.workers = Worker(self._tick), self._uploader, Worker(self._merge)
        self.shipper: Shipper | None = None
        self._current = time.time()
        """The store has every write from before this, or it was not this agent's duty then."""
        self._error = self._silence = ""
        self._shipped_at = 0.0
        self._damaged: set[str] = set()

    def lag(self, view: View) -> Lag | None:
        if not self._on_duty(view):
            return None
        seconds, shipper = max(0.0, time.time() - self._current), self.shipper
        if seconds > LAGGING:
            return Lag(seconds, self._error or self._silence or "it does not keep up")
        if shipper and self.base(shipper) is None:
            if chains.bases(self._backups(), shipper.claim.generation):
                return Lag(seconds, f"it needs a new backup: {shipper.gap[1]}")
            if time.time() - shipper.began > LAGGING:
                return Lag(seconds, "it needs a first backup to start from")
        return Lag(seconds)

    def base(self, shipper: Shipper) -> Backup | None:
        """The newest backup from which the log goes on to the present."""
        ours = (backup for backup in self._backups() if backup.lineage == shipper.lineage)
        bases = chains.bases([*ours, *shipper.found], shipper.claim.generation)
        return bases[-1] if bases and bases[-1].index >= shipper.gap[0] else None

    def _on_duty(self, view: View) -> bool:
        """The leader's agent or, if that is silent, the steward. A pause does not stop it."""
        if not (view.settings.backups.continuous and view.me.claim and view.me.running):
            return False
        return self._ticker.leads or quorum.is_steward(view)

    def _tick(self) -> float:
        started, view, shipper = time.monotonic(), self._view(), self.shipper
        if view and view.settings.backups.continuous and view.me.claim and view.me.ready:
            try:
                self._ticker.tick(view.me, shipper.stored if shipper else None)
                self._silence = ""
            except (AgentError, OSError) as error:
                self._silence = str(error)
        else:
            self._ticker.leads = False
        if view and self._on_duty(view):
            self._uploader.nudge()
        else:
            self.shipper, self._current = None, time.time()
        return max(TICK - (time.monotonic() - started), 0.05)

    def _ship(self) -> float:
        view = self._view()
        if view and self._on_duty(view):
            try:
                self._catch_up(view)
                self._error = ""
            except (AgentError, OSError) as error:
                self._error = str(error)
                time.sleep(min((time.time() - self._current) / 10, 5.0))
        return _NEVER

    def _catch_up(self, view: View) -> None:
        claim, looked, (member_id, marks) = view.me.claim, self._ticker.looked, self._ticker.marks
        if claim is None or member_id != claim.member_id:
            return
        unable = [report.name for report in view.reports if not report.replays]
        if unable:
            self.shipper = None
            raise AgentError(f"the agent of {unable[0]} is of a release that cannot replay a log")
        shipper = self.shipper
        if shipper is None or shipper.claim.member_id != member_id:
            all_known = view.record is not None and all(map(view.report_of, view.record.seats))
            shipper = Shipper(self._store, self._folder, claim, marks[-1].index, all_known)
            self.shipper = shipper

        def valid() -> bool:
            latest = self._view()
            return latest is not None and latest.me.member_id == member_id

        stored = shipper.stored
        self._current = shipper.ship(marks, valid) or looked
        if shipper.stored != stored:
            self._shipped_at = time.time()

    def _merge(self) -> float:
        shipper = self.shipper
        if shipper and time.time() - self._shipped_at < _UNMERGED:
            try:
                self._check_and_merge(shipper)
            except chunks.DamagedChunk as error:
                self._damaged.add(error.chunk.key)
                return 0.0
            except (AgentError, OSError):
                pass  # If the store is down, the shipper says so.
        return _MINUTE + 2 * TICK - time.time() % _MINUTE

    def _check_and_merge(self, shipper: Shipper) -> None:
        stored, base, generation = shipper.stored, self.base(shipper), shipper.claim.generation
        listed = chunks.list_chunks(self._store, shipper.lineage)
        sound = [chunk for chunk in listed if chunk.key not in self._damaged]
        reached = chains.reach(sound, generation, base.index) if base else stored
        if reached < stored:
            cause = chains.obstacle(listed, generation, reached, self._damaged)
            shipper.note_gap(stored, cause or "the store has lost the log's end")
        merging.merge(self._store, sound, time.time())
