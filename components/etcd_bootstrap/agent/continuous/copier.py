"""The steward keeps `backups.copy_to` current."""

from __future__ import annotations

import time

from etcd_bootstrap.archive.copying import Copy
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.status import Lag
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import View

_RECHECK = 900.0
_LAGGING = 300.0
"""A backup takes time to copy, and the log waits meanwhile."""


class Copier:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._copy: tuple[object, Copy] | None = None
        self._done: tuple[object, float] = None, 0.0
        self._current = time.time()
        self._error = ""

    def lag(self, view: View) -> Lag | None:
        if not _on_duty(view):
            return None
        seconds = max(0.0, time.time() - self._current)
        return Lag(seconds, self._error or ("it does not keep up" if seconds > _LAGGING else ""))

    def tend(self, view: View, news: object) -> None:
        """`news` changes when the store gets something from this agent."""
        now, store, claim = time.time(), self._platform.store, view.me.claim
        if not (store and claim and _on_duty(view)):
            self._done, self._current, self._error = (None, 0.0), now, ""
            return
        policy, lineage = view.settings.backups, tag(claim.lineage)
        state = news, policy, claim.token
        try:
            if policy.copy_to.partition("?")[0] == self._platform.boot.store.partition("?")[0]:
                raise AgentError("it is the cluster's own store: give another")
            if self._copy is None or self._copy[0] != (policy.copy_to, lineage):
                second = self._platform.open_store(policy.copy_to)
                self._copy = (policy.copy_to, lineage), Copy(store, second, lineage)
            if self._done[0] != state or now - self._done[1] > _RECHECK:
                whole = self._copy[1].catch_up(policy, now)
                self._done = (state if whole else None), now
            self._current, self._error = now, ""
        except (AgentError, OSError) as error:
            self._error = str(error)


def _on_duty(view: View) -> bool:
    return bool(view.settings.backups.copy_to) and quorum.is_steward(view)
