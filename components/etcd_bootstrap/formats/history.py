"""What happened to the cluster, and what each member has lately logged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

KEPT = 200
"""How many events of each kind are kept. It is per kind, so that elections push out no restore."""
_MAX_TEXT_LENGTH = 500


@dataclass(frozen=True)
class Event:
    """One line of the cluster's history."""

    time: float
    kind: str
    """`leader`, `member`, `health`, `roll`, `alarm`, `order`, `backup` or `restore`."""
    text: str
    topic: str = ""
    """What the event is about. Agents that see the same thing give the same topic,
    so it is kept only once."""
    ends: bool = False
    """Whether this event ends what an earlier one of its topic began,
    which can then begin again."""
    by: str = ""
    """Who gave an order, as their own computer names them. It is not verified."""


@dataclass(frozen=True)
class History:
    events: tuple[Event, ...] = ()
    """The events, in the order in which they were added."""

    def plus(self, more: Iterable[Event]) -> History:
        """Return the history with these events added,
        without repeats or more than `KEPT` of a kind."""
        events = list(self.events)
        ended = {event.topic: event.ends for event in events}
        for event in more:
            if ended.get(event.topic, True) != event.ends:
                ended[event.topic] = event.ends
                events.append(replace(event, text=event.text[:_MAX_TEXT_LENGTH]))
        surplus = Counter(event.kind for event in events)
        kept = []
        for event in events:
            surplus[event.kind] -= 1
            if surplus[event.kind] < KEPT:
                kept.append(event)
        return History(tuple(kept))


@dataclass(frozen=True, order=True)
class Line:
    """One line that a member's agent or its etcd has logged."""

    time: float
    source: str
    """`agent` or `etcd`."""
    text: str


@dataclass(frozen=True)
class Logs:
    """The latest lines that one member has uploaded to the store."""

    lines: tuple[Line, ...] = ()
    """The lines, oldest first. A new machine with the same member name adds to the old one's."""
