"""Bad data that has been found in a backup, in the shipped log or on a survivor's disk."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Flaw:
    """Only what was read makes a flaw. A failure to read or to replay never does."""

    key: str
    """The object in the store, or the `Source.id` of a survivor."""
    reason: str
    """A clause that names it."""
    good: int = 0
    """In the log: the last entry that can be trusted. 0 if none of the object can."""
    wrong: int = 0
    """Where the bytes are whole, and a replay differed from what the cluster recorded: the entry
    at which that showed."""
    origin: str = ""
    """The snapshot that such a replay started from, if the fault may as well lie there."""
