"""What happened to the cluster, and what each member has lately logged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

KEPT = 200
"""Events of each kind, so that a leader that flaps pushes no restore out."""
_LONGEST = 500


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    """`leader`, `member`, `health`, `roll`, `alarm`, `order`, `backup` or `restore`."""
    text: str
    topic: str = ""
    """Agents that see the same thing give it the same topic, and it is kept once."""
    ends: bool = False
    """It ends what an earlier event of its topic began, which can then begin again."""
    by: str = ""
    """Who gave an order, in their own computer's words."""


@dataclass(frozen=True)
class History:
    events: tuple[Event, ...] = ()
    """In the order in which they were added."""

    def plus(self, more: Iterable[Event]) -> History:
        events = list(self.events)
        ended = {event.topic: event.ends for event in events}
        for event in more:
            if ended.get(event.topic, True) != event.ends:
                ended[event.topic] = event.ends
                events.append(replace(event, text=event.text[:_LONGEST]))
        surplus = Counter(event.kind for event in events)
        kept = []
        for event in events:
            surplus[event.kind] -= 1
            if surplus[event.kind] < KEPT:
                kept.append(event)
        return History(tuple(kept))


@dataclass(frozen=True, order=True)
class Line:
    time: float
    source: str
    """`agent` or `etcd`."""
    text: str


@dataclass(frozen=True)
class Logs:
    lines: tuple[Line, ...] = ()
    """Oldest first. A successor under the same name goes on from its predecessor's."""
