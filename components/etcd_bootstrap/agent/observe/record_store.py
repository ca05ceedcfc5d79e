"""Reading and swapping the cluster record, in the store or, with none, in the agent's own copy."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.observe.probe import Probe
from etcd_bootstrap.archive import listing
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import FOUNDED, ORDERS, RECORD
from etcd_bootstrap.rules import record_copies
from etcd_bootstrap.rules.model.view import StoreState
from etcd_bootstrap.stores.base import Store, Stored
from etcd_bootstrap.stores.statuses import read_statuses


@dataclass(frozen=True)
class Reading:
    record: Record | None
    state: StoreState
    version: str | None = None
    backups: tuple[Backup, ...] | None = None
    founded: Record | None = None
    error: str = ""
    orders: Orders | None = None
    """The orders, read afresh, if the record cites one."""
    statuses: tuple[Status, ...] | None = None
    statuses_at: float = math.inf
    forged_order: bool = False


class _Cached(NamedTuple):
    """The statuses, as they were last read."""

    question: object = None
    """The members, the ending and the backups for which they were read."""
    read_at: float = 0.0
    statuses: tuple[Status, ...] = ()


class RecordStore:
    def __init__(
        self, store: Store | None, data_dir: DataDir, wake: Callable[[], None], poll: float
    ) -> None:
        self._store = store
        self._poll = poll
        self._cached = _Cached()
        self._data_dir = data_dir
        self._probe: Probe[Reading] = Probe(2.0, wake)
        self._copy: Record | None = None
        self._saved: tuple[str, Record | None] = ("", None)
        self._version: str | None = None

    def read(self, data_id: str, member_id: int, orders: Orders, listen: bool) -> Reading:
        """Read the record, and whatever else the rules need from the store just now.

        `data_id` is empty while the disk is not mounted. `listen` asks for the statuses too.
        """
        if data_id and data_id != self._saved[0]:
            with contextlib.suppress(OSError, AgentError):
                self._copy = record_copies.newer_of(self._copy, self._data_dir.record())
        reading = Reading(self._copy, StoreState.NONE, backups=())
        store, copy = self._store, self._copy
        if store:
            self._probe.ask(lambda: self._read(store, copy, member_id, orders, listen))
            try:
                reading = self._probe.answer()
            except AgentError as error:
                reading = Reading(copy, StoreState.DOWN, error=str(error))
        self._copy, self._version = reading.record, reading.version
        if data_id and self._copy and self._saved != (data_id, self._copy):
            with contextlib.suppress(OSError):  # A full disk must not blind the agent.
                self._data_dir.keep(self._copy)
                self._saved = data_id, self._copy
        return reading

    def write(self, record: Record) -> None:
        """Swap the record in. Raises `Conflict` if it has changed since the last `read`."""
        if self._store:
            self._store.swap(RECORD, documents.dump(record), self._version)
        else:
            self._data_dir.keep(record)
        self._copy = record

    def learn(self, record: Record | None) -> None:
        self._copy = record

    def _read(
        self, store: Store, copy: Record | None, member_id: int, orders: Orders, listen: bool
    ) -> Reading:
        reading = _read(store, copy, member_id, orders)
        record, now = reading.record, time.monotonic()
        if not (record and record.generation and (listen or record.ending)):
            return reading
        names = [member.name for member in record.members]
        question = names, record.ending, reading.backups
        if question != self._cached.question or now - self._cached.read_at >= self._poll / 3:
            statuses = tuple(read_statuses(store, names))
            self._cached = _Cached(question, now, statuses)
        cached = self._cached
        return replace(reading, statuses=cached.statuses, statuses_at=cached.read_at)


def _read(store: Store, copy: Record | None, member_id: int, orders: Orders) -> Reading:
    stored = store.read(RECORD)
    in_store = _parsed(Record, stored)
    founded, fresh_orders = None, None
    if in_store and in_store.ending and in_store.ending.order:
        latest = _parsed(Orders, store.read(ORDERS))
        orders = fresh_orders = latest if latest and latest.serial >= orders.serial else orders
    found = record_copies.without_forged_order(in_store, copy, orders)
    if found is None:
        second_copy = store.read(FOUNDED)
        founded = _parsed(Record, second_copy)
        if founded is None and (stored or second_copy):
            # Even a record that cannot be read shows that a cluster was founded here.
            founded = Record("", EtcdConfig(""))
    record, state = record_copies.reconcile(found, copy, founded)
    ordered = orders.restore and record and orders.restore.generation == record.generation
    has_turn = record is not None and record.turn != 0 and record.turn == member_id
    needs_backups = not (record and record.live) or ordered or has_turn
    listed = tuple(listing.list_backups(store)) if needs_backups else None
    version = stored.version if stored else None
    forged_order = found is not in_store
    return Reading(
        record, state, version, listed, founded, orders=fresh_orders, forged_order=forged_order
    )


def _parsed(kind: type[documents.T], stored: Stored | None) -> documents.T | None:
    return documents.load_or_none(kind, stored.data if stored else None)
