"""What time it is, when any one clock may be wrong.

An agent compares its machine's clock with those of the other agents and the store, and goes by the
majority. Data is never ordered by time, so this only keeps the times on backups and statuses true.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from etcd_bootstrap.formats.words import duration

OWN = "this machine"
STORE = "the store"
TOLERANCE = 2.0
"""Seconds within which two clocks agree. A bucket gives its time in whole seconds."""


@dataclass(frozen=True)
class TimeOfDay:
    """The outcome of comparing the clocks."""

    correction: float = 0.0
    """Seconds to add to this machine's clock."""
    store: float = 0.0
    """Seconds by which the store's clock is ahead of the corrected time."""
    doubt: str = ""
    """Why the time may be wrong, if no majority agrees. Then nothing is deleted for its age."""


def agree(
    name: str, others: Mapping[str, float], carried: TimeOfDay | None, has_store: bool
) -> TimeOfDay:
    """Work out the time that a majority of the clocks agree on.

    `name` is this member's. `others` has, for each other clock, the seconds by which it is ahead of
    this machine's. `carried` is the last outcome, with the correction that would continue the
    agent's time with no jump: where there is no majority, the clock nearest to that is used.
    """
    if has_store and not others:
        return _alone(name, carried)
    clocks = {OWN: 0.0, **others}
    groups = ([b for b in clocks.values() if abs(a - b) <= TOLERANCE] for a in clocks.values())
    largest, doubt = max(groups, key=len), ""
    if 2 * len(largest) > len(clocks):
        correction = median(largest)
    else:
        near = clocks.get(STORE, 0.0) if carried is None else carried.correction
        correction = min(clocks.values(), key=lambda offset: abs(offset - near))
        other = max(others, key=lambda key: abs(others[key]))
        doubt = f"the clock of {name} is {apart(-others[other])} that of {other}"
    correction = correction if abs(correction) > TOLERANCE else 0.0
    store = clocks.get(STORE, correction) - correction
    return TimeOfDay(correction, store if abs(store) > TOLERANCE else 0.0, doubt)


def _alone(name: str, carried: TimeOfDay | None) -> TimeOfDay:
    """The time while neither the store nor a peer answers.

    One clock is no majority. It is trusted only while it still shows the time that was last agreed.
    """
    correction = carried.correction if carried and abs(carried.correction) > TOLERANCE else 0.0
    if carried and not (carried.doubt or correction):
        return TimeOfDay()
    return TimeOfDay(correction, doubt=f"no other clock confirms that of {name}")


def apart(seconds: float) -> str:
    """Describe an offset between clocks, such as `5 s ahead of` or `3 min behind`."""
    return f"{duration(abs(seconds))} {'ahead of' if seconds > 0 else 'behind'}"


def median(numbers: list[float]) -> float:
    """As `statistics.median`, whose imports would cost every agent time and memory."""
    ordered = sorted(numbers)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
