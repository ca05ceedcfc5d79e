"""A point in the history of the cluster's data."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Point:
    """Points are ordered by the log, and never by the time of day."""

    generation: int
    index: int
    """The data holds that generation's log up to this entry. 0 where that is not known."""
    revision: int
    """The data has reached at least this revision."""
    time: float = field(compare=False)
    """A time by which all of the data had been written. It is only a label for people."""
