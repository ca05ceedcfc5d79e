"""What agents exchange and store to check that their members hold the same data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from etcd_bootstrap.formats.documents import stored_as


@dataclass(frozen=True)
class Position:
    """A member's revision, and roughly where in the raft log it was reached.

    etcd does not give a revision together with its raft index, so two indexes bracket it.
    """

    revision: int
    applied: int
    """The applied index, read before the revision."""
    committed: int
    """The committed index, read after the revision."""


@dataclass(frozen=True)
class Hash:
    """A hash of a member's keys and their history up to `revision`, by etcd or the agent."""

    revision: int
    compacted: int
    """The revision of the last compaction. etcd gives -1 for none, which arrives as 2**64 - 1."""
    value: int

    def is_of(self, revision: int, compacted: int) -> bool:
        """Whether this hash covers exactly that history. Only such hashes can be compared."""
        own = self.compacted if self.compacted < 2**63 else 0
        return (self.revision, own) == (revision, compacted)


@dataclass(frozen=True)
class Sample:
    """One member's answer in a comparison."""

    member_id: int
    version: str
    position: Position
    hash: Optional[Hash] = None
    """The hash at the revision that was asked for. None if none was, or the member lacks it."""
    leases: str = ""
    """A digest of the leases, as in a `Checkpoint`. It comes only with a hash."""
    users: str = ""
    """A digest of the users and roles, as in a `Checkpoint`. It comes only with a hash."""
    written: str = ""
    """A digest of the writes in the revisions that were asked about. Empty if not known."""


@dataclass(frozen=True)
class Divergence:
    """A member's own finding that its data has come to differ from a majority's."""

    member_id: int
    agreed: int
    """The last revision at which the member was seen to agree with the others."""
    reached: int
    """The member's own last revision."""
    copy: str = ""
    """The store key of the copy of the member's database. Empty until that is stored."""


@dataclass(frozen=True)
class Disagreement:
    """A difference between members' data that two comparisons in a row have shown."""

    time: float
    """When the difference was first confirmed."""
    members: tuple[int, ...]
    """The IDs of the members that differ from the majority or, with none, from each other."""
    names: tuple[str, ...]
    """The names of those members."""
    majority: bool
    """Whether a majority of the voters agreed with each other."""
    voters: tuple[int, ...] = ()
    """The IDs of all the voters at that time."""


@dataclass(frozen=True)
class Disagreements:
    """The stored list of the latest disagreements, repaired or not."""

    disagreements: tuple[Disagreement, ...] = field(default=(), metadata=stored_as("cases"))


@dataclass(frozen=True)
class Counters:
    """The rollback counters, which reveal a disk that was rolled back to an earlier state.

    Each member keeps a count on its own disk, and raises it as etcd applies entries. A disk whose
    count is lower than a peer or the store remembers has been rolled back.
    """

    counters: dict[str, int] = field(default_factory=dict, metadata=stored_as("marks"))
    """By member ID, the highest count that is known to have been on that member's disk."""
