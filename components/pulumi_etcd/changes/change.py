"""What a search looks for, and what it finds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from etcd_bootstrap.etcd.client import KeyValue


class Change(NamedTuple):
    """One put or delete, as a watcher would have seen it."""

    time: float
    """It had been committed by then, usually for under half a second."""
    revision: int
    client: str | None
    key: bytes
    new: KeyValue | None
    """None for a delete."""
    old: KeyValue | None = None
    """None if the key did not exist, or the search was not asked for old values."""


@dataclass(frozen=True)
class Break:
    """A place at which the log does not go straight on."""

    text: str
    """A clause that says what is missing, or that the cluster was restored."""


@dataclass(frozen=True)
class Keys:
    """Some keys and prefixes. With none of either it is every key."""

    prefixes: tuple[bytes, ...] = ()
    exact: frozenset[bytes] = frozenset()

    def __contains__(self, key: bytes) -> bool:
        return key.startswith(self.prefixes) or key in self.exact or not self.needles

    @property
    def needles(self) -> tuple[bytes, ...]:
        """Bytes of which one is in anything that names such a key. Empty for every key."""
        return (*self.prefixes, *self.exact)


@dataclass(frozen=True)
class Bound:
    """One end of a window: a revision, or else a time. Both ends belong to the window."""

    time: float = math.inf
    revision: int = 0

    def is_before(self, time: float, revision: int) -> bool:
        return self.revision < revision if self.revision else self.time < time

    def is_after(self, time: float, revision: int) -> bool:
        return self.revision > revision if self.revision else self.time > time


OPEN = Bound()
"""The end of a window that goes on to the end of the log."""
