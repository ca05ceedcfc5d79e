"""Bad data that has been found in a backup, in the shipped log or on a survivor's disk."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Flaw:
    """One piece of bad data. A failure to read or to replay is no flaw:
    only data that was read is."""

    key: str
    """The object's key in the store, or the `Source.id` of a survivor."""
    reason: str
    """A clause for people, which names the object and says what is wrong with it."""
    good: int = 0
    """For the log, the index of the last entry that can be trusted. 0 if none of the object can."""
    wrong: int = 0
    """The index at which a replay differed from a checkpoint, though the bytes were intact.
    0 for any other flaw."""
    origin: str = ""
    """The snapshot that such a replay started from,
    if the fault may lie there and not in the log."""
