"""Listing the shipped log for a restore.

That can take long in a versioned bucket. So it is done apart from the read of the record, whose
delay would make the store count as down.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from etcd_bootstrap.agent.observe.probe import Probe
from etcd_bootstrap.archive import listing, ownership
from etcd_bootstrap.archive.listing import Item
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.stores.base import Store


class _Listing(NamedTuple):
    question: object
    """The ending and the backups that were known before the listing began."""
    ended_at: float
    log: tuple[Item, ...]


class ShippedLog:
    def __init__(self, store: Store | None, lasts: float, wake: Callable[[], None]) -> None:
        """A listing is made anew once it is `lasts` seconds old."""
        self._store, self._lasts = store, lasts
        self._probe: Probe[None] = Probe(2.0, wake)
        self._last: _Listing | None = None
        self.error = ""

    def listed(
        self, record: Record | None, backups: tuple[Backup, ...] | None
    ) -> tuple[Item, ...] | None:
        """Return the log that a restore may use, or None until it has been listed.

        A listing from before these backups appeared does not count, since their log may have come
        with them.
        """
        store, last = self._store, self._last
        if not (store and record and record.ending and backups is not None):
            self._last = None
            return ()
        question = record.generation, record.ending, backups
        if not (
            last and last.question == question and time.monotonic() - last.ended_at < self._lasts
        ):
            self._probe.ask(lambda: self._list(store, record, backups, question))
            with contextlib.suppress(AgentError):
                self._probe.answer()
            last = self._last
        return last.log if last and last.question == question else None

    def _list(
        self, store: Store, record: Record, backups: tuple[Backup, ...], question: object
    ) -> None:
        try:
            log = listing.list_log(store, ownership.lineage(record, backups), record, backups)
        except ownership.SeveralClusters:
            log = []
        except AgentError as error:
            self._last, self.error = None, str(error)
            raise
        self._last, self.error = _Listing(question, time.monotonic(), tuple(log)), ""
