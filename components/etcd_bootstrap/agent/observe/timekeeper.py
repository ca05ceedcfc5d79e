"""The time of day that most clocks agree on. It is the only time that the agent writes down."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

from etcd_bootstrap.rules.model import timekeeping
from etcd_bootstrap.rules.model.timekeeping import STORE, TOLERANCE, TimeOfDay
from etcd_bootstrap.stores.base import Store


class Timekeeper:
    """Keeps the agreed time. Between views it runs by the monotonic clock, which nobody can set."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._agreed: TimeOfDay | None = None
        self._own_epoch = self._epoch = time.time() - time.monotonic()
        """What the machine's clock, and the agreed one, showed when the monotonic one began."""

    def now(self) -> float:
        return self._epoch + time.monotonic()

    @property
    def doubt(self) -> str:
        """Why `now` may be wrong, or "" if it is trusted."""
        if abs(time.time() - time.monotonic() - self._own_epoch) > TOLERANCE:
            return "the clock of the machine that shipped it had just been set"
        return self._agreed.doubt if self._agreed else ""

    def agree(self, name: str, peers: Mapping[str, float]) -> TimeOfDay:
        """Set the agreed time from this machine's clock, the peers' and the store's.

        `peers` has what each other agent's clock showed when this machine's monotonic clock began.
        """
        store_time = self._store.now() if self._store else None
        own = time.time() - time.monotonic()
        epochs = dict(peers)
        if store_time is not None:
            epochs[STORE] = store_time - time.monotonic()
        others = {whose: epoch - own for whose, epoch in epochs.items()}
        carried = self._agreed and replace(self._agreed, correction=self._epoch - own)
        agreed = timekeeping.agree(name, others, carried, self._store is not None)
        self._agreed, self._own_epoch, self._epoch = agreed, own, own + agreed.correction
        return agreed

    def guess(self, name: str) -> TimeOfDay:
        """As `agree`, for an agent that cannot ask its peers, as when it has no keys yet.

        A first guess is not carried on, so that the store is still believed once it answers.
        """
        earlier = self._agreed
        guessed = self.agree(name, {})
        if earlier is None:
            self._agreed = None
        return guessed
