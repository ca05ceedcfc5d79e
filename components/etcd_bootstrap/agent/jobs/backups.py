"""Taking backups when they are due. The steward does it, beside the loop."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive import taking
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, schedule
from etcd_bootstrap.rules.upkeep.schedule import LogState
from etcd_bootstrap.stores.base import Store

_RELIST = 300.0
_LONGEST_REST = 60.0


class Backups:
    def __init__(
        self,
        store: Store | None,
        etcd: OwnEtcd,
        vouch: Callable[[View], None],
        log: Callable[[View], LogState],
    ) -> None:
        """`vouch` raises if the other members contradict this one's data."""
        self._vouch, self._log = vouch, log
        self._mended_at = float("-inf")
        self._store = store
        self._etcd = etcd
        self._lock = threading.Lock()
        self.known: list[Backup] = []
        self._listed_at = float("-inf")
        self._rest = self._rest_until = 0.0
        self.error = ""

    @property
    def last(self) -> Backup | None:
        return max(self.known, key=lambda backup: backup.time, default=None)

    def tend(self, view: View) -> None:
        store, now = self._store, time.monotonic()
        if store is None or not view.me.serving or now < self._rest_until:
            return
        on_duty = agreement.takes_backups(view) and not view.orders.paused
        try:
            # Another steward may have taken the one that seems due.
            if now - self._listed_at > _RELIST or (on_duty and self._due(view)):
                self.known, self._listed_at = taking.list_backups(store), now
            label = self._due(view) if on_duty else ""
            if label:
                gap = self._log(view).gap and bool(chains.bases(self._ours(view)))
                self.take(view, label)
                self._mended_at = time.monotonic() if gap else self._mended_at
            self.error, self._rest = "", 0.0
        except (AgentError, OSError) as error:
            self.error = str(error)
            self._rest = min(2 * self._rest + 1, _LONGEST_REST)
            self._rest_until = time.monotonic() + self._rest

    def take(self, view: View, label: str) -> None:
        assert self._store and view.me.claim
        with self._lock:
            self._vouch(view)
            generation, lineage = view.me.claim.generation, tag(view.me.claim.lineage)
            backup = taking.take(
                self._etcd.client, self._store, generation=generation, label=label, lineage=lineage
            )
            self.known = [*self.known, backup]
            listed = taking.list_backups(self._store)
            taking.prune(self._store, listed, view.settings.backups, time.time(), backup)

    def _due(self, view: View) -> str:
        manual = f"manual-{view.orders.backup}"
        if view.orders.backup and all(backup.label != manual for backup in self.known):
            return manual
        mended = time.monotonic() - self._mended_at
        due = schedule.due(view, self._ours(view), self._log(view), time.time(), mended)
        return "scheduled" if due else ""

    def _ours(self, view: View) -> list[Backup]:
        assert view.me.claim
        return [backup for backup in self.known if backup.generation == view.me.claim.generation]
