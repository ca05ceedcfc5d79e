"""What time it is, when any one clock may be wrong.

An agent compares its machine's clock with those of the other agents and the store, and goes by the
majority. Times are only labels, so this decides no order: it keeps the labels true.
"""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from etcd_bootstrap.formats.words import duration

OWN, STORE = "this machine", "the store"
TOLERANCE = 2.0
"""Seconds within which two clocks agree. A bucket gives its time in whole seconds."""


@dataclass(frozen=True)
class TimeOfDay:
    correction: float = 0.0
    """Seconds to add to this machine's clock."""
    store: float = 0.0
    """Seconds by which the store's clock is ahead of the corrected time."""
    doubt: str = ""
    """Which clocks disagree, if no majority agrees. Then nothing is deleted for its age."""


def agree(name: str, others: Mapping[str, float], carried: float | None) -> TimeOfDay:
    """`others` has how far each other clock is ahead of that of the member `name`.

    `carried` is the correction that would continue the agent's time so far, with no jump.
    """
    clocks = {OWN: 0.0, **others}
    groups = ([b for b in clocks.values() if abs(a - b) <= TOLERANCE] for a in clocks.values())
    largest, doubt = max(groups, key=len), ""
    if 2 * len(largest) > len(clocks):
        correction = statistics.median(largest)
    else:
        near = clocks.get(STORE, 0.0) if carried is None else carried
        correction = min(clocks.values(), key=lambda offset: abs(offset - near))
        other = max(others, key=lambda key: abs(others[key]))
        doubt = f"the clock of {name} is {apart(-others[other])} that of {other}"
    correction = correction if abs(correction) > TOLERANCE else 0.0
    store = clocks.get(STORE, correction) - correction
    return TimeOfDay(correction, store if abs(store) > TOLERANCE else 0.0, doubt)


def apart(seconds: float) -> str:
    return f"{duration(abs(seconds))} {'ahead of' if seconds > 0 else 'behind'}"
