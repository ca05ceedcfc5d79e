"""Telling that a disk has gone back in time.

A count in the data directory rises whenever etcd has applied more. It is on the disk before anyone
hears of it, so no crash or power cut leaves the disk behind what a peer or the store remembers.
Beside its own count a disk keeps the others', so peers can tell after a power cut too.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.observe.probe import Probe
from etcd_bootstrap.errors import AgentError, FormatError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Counters
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.formats.store_keys import COUNTERS
from etcd_bootstrap.host import files
from etcd_bootstrap.stores.base import Store


class RollbackCounters:
    def __init__(
        self, store: Store | None, data_dir: Path, interval: float, wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._file = data_dir / "member/mark.json"
        self._interval = interval
        self._lock = threading.Lock()
        self._known: dict[str, int] = {}
        self._probe: Probe[None] = Probe(2.0, wake)
        self._stored: dict[str, int] | None = None if store else {}
        self._stored_at = float("-inf")
        self._written: object = None
        self._synced = 0.0, float("-inf")
        """How long the last mark took to reach the disk, and when that was."""

    def recall(self) -> None:
        """Read the store's marks, once. One that does not answer holds nothing up for long."""
        if self._stored is None:
            self._probe.ask(self._read_store)
            with contextlib.suppress(AgentError):
                self._probe.answer()

    def complete(self, me: Report, peers: tuple[Report, ...]) -> Report:
        for peer in peers:
            self._learn(peer.counters)
        if me.serving:
            members = {str(member.id) for member in me.members}
            with self._lock:
                self._known = {key: count for key, count in self._known.items() if key in members}
        # In this order, since the count may rise meanwhile.
        mine = self._known.get(str(me.member_id), 0)
        on_disk = self._read_disk() if me.identity and not me.running else None
        put_back = on_disk is not None and on_disk.get(str(me.member_id), 0) < mine
        return replace(me, counters=self._known, rolled_back=put_back)

    def advance(self, me: Report) -> None:
        """For a member that runs. Once it serves, whatever it had forgotten no longer matters."""
        key = str(me.member_id)
        if me.position is None or self._written == (key, me.position.applied, self._known.get(key)):
            return
        if self._written is None:
            self._read_disk()
        count = self._known.get(key, 0) + 1
        with contextlib.suppress(OSError):
            began = time.monotonic()
            files.write(self._file, documents.dump(Counters({**self._known, key: count})))
            self._synced = time.monotonic() - began, time.monotonic()
            self._learn({key: count})
            self._written = key, me.position.applied, count

    def sync_time(self) -> float:
        """Seconds that one sync takes on this disk, or 0 if none is recent. A mark takes two."""
        took, at = self._synced
        return took / 2 if time.monotonic() - at < 10.0 else 0.0

    def publish(self) -> None:
        known, now = self._known, time.monotonic()
        due = self._stored not in (None, known) and now - self._stored_at >= self._interval
        if self._store and due:
            self._stored_at = now
            with contextlib.suppress(AgentError, OSError):
                self._store.write(COUNTERS, documents.dump(Counters(known)))
                self._stored = known

    def _learn(self, counters: Mapping[str, int]) -> None:
        with self._lock:
            higher = {
                key: count for key, count in counters.items() if count > self._known.get(key, 0)
            }
            self._known = {**self._known, **higher}

    def _read_store(self) -> None:
        assert self._store
        stored = self._store.read(COUNTERS)
        counters = (
            documents.load_or_none(Counters, stored.data if stored else None) or Counters()
        ).counters
        self._learn(counters)
        self._stored = counters

    def _read_disk(self) -> Mapping[str, int] | None:
        """None if it cannot be read, which shows nothing."""
        try:
            counters = documents.load(Counters, self._file.read_bytes()).counters
        except FileNotFoundError:
            return {}
        except (OSError, FormatError):
            return None
        self._learn(counters)
        return counters
