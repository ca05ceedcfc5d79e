"""The time of day by the agents' clock, for whoever judges how old their statuses are.

This computer's clock may be wrong, and so may the store's. There are three sources. The best comes
first:

1. A status that changes between two reads was published between them.
2. The store tells its time, and each status says how far that is from the agents'.
3. This computer's own clock.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from etcd_bootstrap.formats.status import STALE, Status
from etcd_bootstrap.rules.model.prose import duration
from etcd_bootstrap.rules.model.timekeeping import TOLERANCE, apart

_SLACK = 10.0
"""Seconds that a status may take to arrive. A clock that is off by less is not worth a warning."""


@dataclass(frozen=True)
class _Sighting:
    """The latest status of one member, as this reader came to see it."""

    status_time: float
    """When it was sent, by the agents' clock."""
    seen_at: float
    """When it was first read, by `time.monotonic`."""
    new: bool
    """It was not there at the first read."""
    window: float | None = None
    """If it replaced an earlier one: the seconds between the two reads that showed that."""

    @property
    def earliest_now(self) -> float:
        return self.status_time + time.monotonic() - self.seen_at

    def allows(self, now: float) -> bool:
        return -_SLACK <= now - self.earliest_now <= (self.window or 0.0) + _SLACK


class AgentClock:
    """Give it every set of statuses that is read. It does no I/O."""

    def __init__(self) -> None:
        self._sightings: dict[str, _Sighting] = {}
        self._read_at: float | None = None
        self._by_store: float | None = None
        """The agents' time at the last read, as worked out from the store's."""

    @property
    def has_observed(self) -> bool:
        return self._read_at is not None

    def observe(self, statuses: Sequence[Status], store_now: float | None = None) -> None:
        read_at = time.monotonic()
        self._sightings = {status.name: self._sighting(status, read_at) for status in statuses}
        self._by_store = None if store_now is None else _by_store(statuses, store_now)
        self._read_at = read_at

    def now(self) -> float:
        own = time.time()
        candidates = [own]
        if self._by_store is not None and self._read_at is not None:
            by_store = self._by_store + time.monotonic() - self._read_at
            if abs(by_store - own) > TOLERANCE:
                candidates.insert(0, by_store)
        changed = [one for one in self._sightings.values() if one.window is not None]
        candidates += [one.earliest_now for one in sorted(changed, key=lambda one: -one.seen_at)]
        # Each agent has one vote, and a tie goes to the earlier candidate.
        return max(candidates, key=lambda now: sum(one.allows(now) for one in changed))

    def is_fresh(self, status: Status) -> bool:
        if self.is_silent(status):
            return False
        if status.heartbeat - status.time >= STALE:  # Its agent lives, and its loop hangs.
            return False
        sighting = self._sightings.get(status.name)
        seen_to_change = sighting is not None and sighting.window is not None
        return seen_to_change or is_recent(status, self.now())

    def is_silent(self, status: Status) -> bool:
        """It has been watched for long enough to be stale, whatever any clock says."""
        sighting = self._sightings.get(status.name)
        return sighting is not None and time.monotonic() - sighting.seen_at >= STALE

    def is_new(self, status: Status) -> bool:
        """It was published after the first read."""
        return status.name in self._sightings and self._sightings[status.name].new

    def warning(self) -> str:
        """A clause that says how this computer's clock differs from the agents', or nothing."""
        now, own = self.now(), time.time()
        if abs(own - now) > _SLACK:
            return f"this computer's clock is {apart(own - now)} the cluster's"
        # A status from the future shows that much by itself, unless the others contradict it.
        ahead = [one.status_time - now for one in self._sightings.values()]
        if max(ahead, default=0.0) >= STALE and not any(abs(one) < STALE for one in ahead):
            return f"this computer's clock is {duration(max(ahead))} behind the newest status"
        return ""

    def _sighting(self, status: Status, read_at: float) -> _Sighting:
        last, sent = self._sightings.get(status.name), status.heartbeat or status.time
        if last is None or self._read_at is None:
            return _Sighting(sent, read_at, new=self._read_at is not None)
        if sent == last.status_time:
            return last
        # An earlier time proves nothing: the store may have been put back.
        window = read_at - self._read_at if sent > last.status_time else None
        return _Sighting(sent, read_at, new=True, window=window)


def is_recent(status: Status, now: float) -> bool:
    """A status from the future is not: it would stay fresh for that long after its agent died."""
    return abs(now - status.time) < STALE


def _by_store(statuses: Sequence[Status], store_now: float) -> float | None:
    """None if the store's clock has gone back since the agents measured it."""

    def age(status: Status) -> float:
        return store_now - status.store_clock - status.time

    possible = [status for status in statuses if age(status) > -_SLACK]
    least = min(map(age, possible), default=0.0)
    newest = [status for status in possible if age(status) < least + STALE]
    if not any(age(status) < STALE for status in newest):
        future = [status for status in statuses if status not in possible]
        if any(is_recent(status, time.time()) for status in future):
            return None
    return store_now - statistics.median_low([s.store_clock for s in newest or statuses] or [0.0])
