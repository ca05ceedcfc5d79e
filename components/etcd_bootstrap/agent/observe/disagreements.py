"""The latest disagreements between members' data.

Agents pass them to each other, and keep them in the store or, with none, in the agent's own folder.
"""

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
        """Add these disagreements to those that are known.

        One that is found again keeps its first time. The rules distrust a disagreement that came
        soon after another, and waiting must not make it look like an isolated one.
        """
        with self._lock:
            first: dict[object, Disagreement] = {}
            for disagreement in sorted(
                (*self.disagreements, *disagreements), key=lambda disagreement: disagreement.time
            ):
                first.setdefault((disagreement.members, disagreement.majority), disagreement)
            self.disagreements = tuple(first.values())[-_KEPT:]

    def enter(self, disagreement: Disagreement) -> Disagreement:
        """Add a disagreement, and return it as it was first seen.

        Raises if the earlier ones cannot be read, since the rules must know if there were any.
        """
        self._read()
        self.learn([disagreement])
        same = (
            known
            for known in self.disagreements
            if (known.members, known.majority) == (disagreement.members, disagreement.majority)
        )
        return next(same, disagreement)

    def keep(self) -> None:
        self._read()
        disagreements = self.disagreements
        if self._stored != disagreements:
            self._store.write(DISAGREEMENTS, documents.dump(Disagreements(disagreements)))

    def _read(self) -> None:
        stored = self._store.read(DISAGREEMENTS)
        document = documents.load_or_none(Disagreements, stored.data if stored else None)
        self._stored = document.disagreements if document else ()
        self.learn(self._stored)
