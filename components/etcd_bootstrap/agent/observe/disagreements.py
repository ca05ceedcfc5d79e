"""The latest disagreements. Agents pass them on, and keep them in the store or else at home."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Disagreement, Disagreements
from etcd_bootstrap.formats.store_keys import DISAGREEMENTS
from etcd_bootstrap.stores.base import Store

_KEPT = 8


class DisagreementLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._stored: tuple[Disagreement, ...] = ()
        self.disagreements: tuple[Disagreement, ...] = ()

    def learn(self, disagreements: Iterable[Disagreement]) -> None:
        """A case that is found again keeps its first time, so waiting never makes it a first."""
        with self._lock:
            first: dict[object, Disagreement] = {}
            for disagreement in sorted(
                (*self.disagreements, *disagreements), key=lambda disagreement: disagreement.time
            ):
                first.setdefault((disagreement.members, disagreement.majority), disagreement)
            self.disagreements = tuple(first.values())[-_KEPT:]

    def enter(self, disagreement: Disagreement) -> Disagreement:
        """Raises if the earlier cases cannot be read, since this one might be the second."""
        self._read()
        self.learn([disagreement])
        same = (
            c
            for c in self.disagreements
            if (c.members, c.majority) == (disagreement.members, disagreement.majority)
        )
        return next(same, disagreement)

    def keep(self) -> None:
        self._read()
        disagreements = self.disagreements
        if self._stored != disagreements:
            self._store.write(DISAGREEMENTS, documents.dump(Disagreements(disagreements)))

    def _read(self) -> None:
        stored = self._store.read(DISAGREEMENTS)
        self._stored = (
            documents.load_or_none(Disagreements, stored.data if stored else None)
            or Disagreements()
        ).disagreements
        self.learn(self._stored)
