"""The latest disagreements. Agents pass them on, and keep them in the store or else at home."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Case, Cases
from etcd_bootstrap.formats.store_keys import CASES
from etcd_bootstrap.stores.base import Store

_KEPT = 8


class CaseBook:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._stored: tuple[Case, ...] = ()
        self.cases: tuple[Case, ...] = ()

    def learn(self, cases: Iterable[Case]) -> None:
        """A case that is found again keeps its first time, so waiting never makes it a first."""
        with self._lock:
            first: dict[object, Case] = {}
            for case in sorted((*self.cases, *cases), key=lambda case: case.time):
                first.setdefault((case.members, case.majority), case)
            self.cases = tuple(first.values())[-_KEPT:]

    def enter(self, case: Case) -> Case:
        """Raises if the earlier cases cannot be read, since this one might be the second."""
        self._read()
        self.learn([case])
        same = (c for c in self.cases if (c.members, c.majority) == (case.members, case.majority))
        return next(same, case)

    def keep(self) -> None:
        self._read()
        cases = self.cases
        if self._stored != cases:
            self._store.write(CASES, documents.dump(Cases(cases)))

    def _read(self) -> None:
        stored = self._store.read(CASES)
        self._stored = (
            documents.load_or_none(Cases, stored.data if stored else None) or Cases()
        ).cases
        self.learn(self._stored)
