"""What agents say and keep about whether their members hold the same data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from etcd_bootstrap.formats.documents import stored_as


@dataclass(frozen=True)
class Position:
    """etcd does not give a revision with its index. It was reached between these two entries."""

    revision: int
    applied: int
    """Read before the revision."""
    committed: int
    """Read after it."""


@dataclass(frozen=True)
class Hash:
    revision: int
    compacted: int
    """etcd gives -1 for none, which arrives as 2**64 - 1."""
    value: int

    def is_of(self, revision: int, compacted: int) -> bool:
        """Whether it covers that history, and so can be compared with another hash of it."""
        own = self.compacted if self.compacted < 2**63 else 0
        return (self.revision, own) == (revision, compacted)


@dataclass(frozen=True)
class Sample:
    """One member's answer in a comparison."""

    member_id: int
    version: str
    position: Position
    hash: Optional[Hash] = None
    leases: str = ""
    users: str = ""
    """These two are digests, as in a `Checkpoint`. They come only with a hash."""
    written: str = ""
    """A digest of what the revisions that were asked about wrote. Empty if that is not known."""


@dataclass(frozen=True)
class Divergence:
    """A member's data has parted from those of a majority."""

    member_id: int
    agreed: int
    """The last revision at which it was seen to agree with them."""
    reached: int
    """Its own last revision."""
    copy: str = ""
    """The key under which the store has its database, once it does."""


@dataclass(frozen=True)
class Disagreement:
    """A disagreement that two comparisons in a row have shown."""

    time: float
    members: tuple[int, ...]
    """Those that differ from an agreeing majority or, where there is none, from each other."""
    names: tuple[str, ...]
    majority: bool
    voters: tuple[int, ...] = ()


@dataclass(frozen=True)
class Disagreements:
    disagreements: tuple[Disagreement, ...] = field(default=(), metadata=stored_as("cases"))


@dataclass(frozen=True)
class Counters:
    """By member ID: the highest count that is known to have been on that member's disk."""

    counters: dict[str, int] = field(default_factory=dict, metadata=stored_as("marks"))
