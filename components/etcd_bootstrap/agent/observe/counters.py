"""Detecting a disk that has been rolled back to an earlier state.

A counter in the data directory rises whenever etcd has applied more. It is written to the disk
before anyone is told of it, so no crash or power cut leaves the disk behind what a peer or the
store remembers. Each disk also keeps the other members' counters, so peers still remember them
after a power cut.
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
        """The highest counter known for each member, by member ID."""
        self._probe: Probe[None] = Probe(2.0, wake)
        self._stored: dict[str, int] | None = None if store else {}
        self._stored_at = float("-inf")
        self._written: object = None
        self._synced = 0.0, float("-inf")
        """How long the last write of the counters took to reach the disk, and when that was."""

    def recall(self) -> None:
        """Read the store's counters, once. A silent store is waited for only briefly."""
        if self._stored is None:
            self._probe.ask(self._read_store)
            with contextlib.suppress(AgentError):
                self._probe.answer()

    def complete(self, me: Report, peers: tuple[Report, ...]) -> Report:
        """Return `me` with all known counters, and with whether its disk is rolled back."""
        for peer in peers:
            self._learn(peer.counters)
        if me.serving:
            members = {str(member.id) for member in me.members}
            with self._lock:
                self._known = {key: count for key, count in self._known.items() if key in members}
        # Read the known counter before the disk's, since both may rise in between.
        mine = self._known.get(str(me.member_id), 0)
        on_disk = self._read_disk() if me.identity and not me.running else None
        rolled_back = on_disk is not None and on_disk.get(str(me.member_id), 0) < mine
        return replace(me, counters=self._known, rolled_back=rolled_back)

    def advance(self, me: Report) -> None:
        """Raise the counter of this running member, if its etcd has applied more.

        That happens only while it serves, and by then whatever a rollback lost no longer matters.
        """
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
        """Return the seconds that one sync takes on this disk, or 0 if none is recent.

        A write of the counters takes two syncs.
        """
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
        document = documents.load_or_none(Counters, stored.data if stored else None)
        counters = document.counters if document else {}
        self._learn(counters)
        self._stored = counters

    def _read_disk(self) -> Mapping[str, int] | None:
        """Return the disk's counters. None means unreadable, which is no sign of a rollback."""
        try:
            counters = documents.load(Counters, self._file.read_bytes()).counters
        except FileNotFoundError:
            return {}
        except (OSError, FormatError):
            return None
        self._learn(counters)
        return counters
