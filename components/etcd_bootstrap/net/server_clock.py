"""A server's time of day, as told by its replies."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import timezone
from email.utils import parsedate_to_datetime


class ServerClock:
    """A server's clock, safe to share between threads. It ignores this machine's time of day."""

    def __init__(self) -> None:
        self._ahead_of_monotonic: float | None = None

    def learn(self, headers: Mapping[str, str]) -> None:
        """Take the time from a reply that has just arrived, if it gives one."""
        if (date := date_of(headers)) is not None:
            self._ahead_of_monotonic = date - time.monotonic()

    def now(self) -> float | None:
        """Return the server's time of day, or None until a reply has given it."""
        ahead = self._ahead_of_monotonic
        return None if ahead is None else ahead + time.monotonic()


def date_of(headers: Mapping[str, str]) -> float | None:
    """Return the time in a reply's `Date` header, or None if it has no valid one.

    Half a second is added, since servers round the time down.
    """
    try:
        date = parsedate_to_datetime(headers.get("date", ""))
        return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp() + 0.5
    except (TypeError, ValueError, IndexError, OverflowError):
        return None
