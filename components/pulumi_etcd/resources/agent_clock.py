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
    """The latest status of one member, and when this reader first saw it."""

    status_time: float
    """When it was sent, by the agents' clock."""
    seen_at: float
    """When it was first read, by `time.monotonic`."""
    new: bool
    """Whether it appeared after the first read."""
    window: float | None = None
    """If it replaced an earlier status, the seconds between the reads before and after the
    change."""

    @property
    def earliest_now(self) -> float:
        """The earliest that the agents' time can be now, given when this status was sent."""
        return self.status_time + time.monotonic() - self.seen_at

    def allows(self, now: float) -> bool:
        """Return whether this sighting is consistent with the agents' time being `now`."""
        return -_SLACK <= now - self.earliest_now <= (self.window or 0.0) + _SLACK


class AgentClock:
    """Estimates the agents' time. Pass it every set of statuses that is read: it does no I/O."""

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
        changed = [seen for seen in self._sightings.values() if seen.window is not None]
        candidates += [
            seen.earliest_now for seen in sorted(changed, key=lambda seen: -seen.seen_at)
        ]
        # Each status that was seen to change has one vote. A tie goes to the first in the list.
        return max(candidates, key=lambda now: sum(seen.allows(now) for seen in changed))

    def is_fresh(self, status: Status) -> bool:
        if self.is_silent(status):
            return False
        if status.heartbeat - status.time >= STALE:  # Its agent is alive, but its loop hangs.
            return False
        sighting = self._sightings.get(status.name)
        seen_to_change = sighting is not None and sighting.window is not None
        return seen_to_change or is_recent(status, self.now())

    def is_silent(self, status: Status) -> bool:
        """Return whether it has been seen unchanged for so long that it is stale by any clock."""
        sighting = self._sightings.get(status.name)
        return sighting is not None and time.monotonic() - sighting.seen_at >= STALE

    def is_new(self, status: Status) -> bool:
        """Return whether the status was published after the first read."""
        return status.name in self._sightings and self._sightings[status.name].new

    def warning(self) -> str:
        """Return a clause on how this computer's clock differs from the agents', or ""."""
        now, own = self.now(), time.time()
        if abs(own - now) > _SLACK:
            return f"this computer's clock is {apart(own - now)} the cluster's"
        # A status from the future shows that this clock is behind, unless another contradicts it.
        ahead = [seen.status_time - now for seen in self._sightings.values()]
        if max(ahead, default=0.0) >= STALE and not any(abs(lead) < STALE for lead in ahead):
            return f"this computer's clock is {duration(max(ahead))} behind the newest status"
        return ""

    def _sighting(self, status: Status, read_at: float) -> _Sighting:
        last = self._sightings.get(status.name)
        sent = status.heartbeat or status.time
        if last is None or self._read_at is None:
            return _Sighting(sent, read_at, new=self._read_at is not None)
        if sent == last.status_time:
            return last
        # An earlier time proves nothing: the store may have been rolled back.
        window = read_at - self._read_at if sent > last.status_time else None
        return _Sighting(sent, read_at, new=True, window=window)


def is_recent(status: Status, now: float) -> bool:
    """Return whether the status is dated within `STALE` seconds of `now`, either way.

    One from further in the future does not count, since it would stay fresh for that much longer
    after its agent died.
    """
    return abs(now - status.time) < STALE


def _by_store(statuses: Sequence[Status], store_now: float) -> float | None:
    """Work out the agents' time from the store's, by the offset that the newest statuses report.

    Return None if the store's clock has gone back since the agents measured that offset.
    """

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
