"""What the steward keeps in line with the members: registration, auth and the inventory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from etcd_bootstrap.agent.jobs import auth, inventory
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.store_keys import FOUNDED
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import Clock, View

_SOON, _SELDOM = 10.0, 600.0
"""A chore is repeated at growing intervals: a deposed steward's write can land after this one's,
and somebody may change things by hand."""
_SPARING = {"registration": 90.0}
"""Its calls count against a limit that all of an account's clusters share."""
_RETRY = 3.0
_BLIP = 10.0
"""A restart or an election is over sooner than DNS or a load balancer could follow it."""


class Chores:
    def __init__(self, platform: Platform, etcd: OwnEtcd) -> None:
        self._platform = platform
        self._etcd = etcd
        self._done: dict[str, tuple[object, float, float]] = {}
        """By name: the goal that was reached, when it first was, and when to do it again."""
        self._rest_until: dict[str, float] = {}
        self.errors: dict[str, str] = {}

    def pending(self, view: View) -> bool:
        done = self._done
        return any(done.get(name, (None,))[0] != goal for name, goal, _ in self._chores(view))

    def tend(self, view: View) -> None:
        chores, now = list(self._chores(view)), time.monotonic()
        if not chores:
            self._done, self.errors = {}, {}
        for name, goal, do in chores:
            reached, since, due = self._done.get(name, (None, now, now))
            if (reached == goal and now < due) or now < self._rest_until.get(name, 0.0):
                continue
            since = since if reached == goal else now
            due = now + min(max(3 * (now - since), _SPARING.get(name, _SOON)), _SELDOM)
            others = {other: error for other, error in self.errors.items() if other != name}
            try:
                do()
                self._done[name], self.errors = (goal, since, due), others
            except (AgentError, OSError) as error:
                self.errors = {**others, name: str(error)}
                self._rest_until[name] = time.monotonic() + _RETRY

    def _chores(self, view: View) -> Iterator[tuple[str, object, Callable[[], object]]]:
        """Each with its name, what it should bring about, and how."""
        record, settings, store = view.record, view.settings, self._platform.store
        if not (record and record.live and quorum.is_steward(view)) or view.orders.paused:
            return
        if store:
            yield (
                "marking the store",
                record.token,
                lambda: store.write(FOUNDED, documents.dump(record)),
            )
        yield "auth", (settings.auth,), lambda: auth.reconcile(self._etcd.client, settings.auth)
        live = [
            s.machine for s in record.voters if not view.longer(Clock.UNWELL, _BLIP, s.member_id)
        ]
        # A member that serves knows that a majority is alive, whatever their agents say.
        if quorum.majority(len(live), len(record.voters)):
            goal = live, settings.options
            yield "registration", goal, lambda: self._platform.register(settings, live)
        key, seated = settings.inventory, [seat.machine for seat in record.voters]
        if key:
            yield (
                "the inventory",
                (key, seated),
                lambda: inventory.publish(self._etcd.client, key, settings.cluster, seated),
            )
