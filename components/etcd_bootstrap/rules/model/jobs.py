"""All the work that an agent does beside its loop: each duty, and what its job leaves behind.

A duty is data, like an action. `rules.duties` says which are due, and a runner carries them out,
each kind in a thread of its own. Fields that are not compared are inputs, and no reason to run.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Optional, TypeVar

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.agreement import Disagreement, Divergence
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.settings import Grant

R = TypeVar("R")


class Duty(Generic[R]):
    """`R` is the type of its job's result."""

    period: ClassVar[float] = 0.0
    """If set, the job is repeated at this interval for as long as the duty stands."""


@dataclass(frozen=True)
class Job(Generic[R]):
    """How one kind of duty has gone. All but `running` is about runs that have ended."""

    running: bool = False
    duty: Duty[R] | None = None
    result: R | None = None
    """Of the last run that succeeded."""
    error: str = ""
    failures: int = 0
    """Runs in a row that have failed."""
    repeats: int = 0
    """Runs in a row of this same duty that have succeeded."""
    runs: int = 0
    age: float = math.inf
    """Seconds since the last run ended."""

    def after(self, duty: Duty[R], result: R | None, error: str = "") -> Job[R]:
        """With one more run, which gave this result or failed with this error."""
        if error:
            return Job(False, duty, self.result, error, self.failures + 1, 0, self.runs + 1)
        repeats = self.repeats + 1 if duty == self.duty else 1
        return Job(False, duty, result, "", 0, repeats, self.runs + 1)

    def idle_for(self, seconds: float) -> bool:
        return not self.running and self.age >= seconds

    @property
    def may_run_again(self) -> bool:
        """It may run again: at once after a success, and within a minute after failures."""
        return self.idle_for(min(2.0 ** min(self.failures, 6) - 1, 60.0))


@dataclass(frozen=True)
class Shipment:
    """How far this agent has shipped the log."""

    current: float = field(compare=False)
    """The store has every write from before this time. 0 until it has first caught up."""
    since: float = field(compare=False)
    """When this agent took the duty up."""
    stored: int = field(compare=False)
    """The last entry of the last chunk."""
    gap: tuple[int, str] = (0, "")
    """The log is of use only to a snapshot that reaches this entry, and why."""
    error: str = ""


@dataclass(frozen=True)
class Ship(Duty[Optional[Shipment]]):
    """Note how far etcd has applied its log, and ship that while it leads. None while not."""

    period = 0.5
    member_id: int
    as_follower: bool
    """Ship even without leading, since the leader's agent is silent."""
    obstacle: str = ""
    """Why nothing may be shipped."""


@dataclass(frozen=True)
class Inspection:
    catalog: Catalog
    plan: Plan | None
    """From the current generation's newest sound snapshot."""
    proof: Proof
    versions: Mapping[str, str]
    shipped: int = field(compare=False)
    """The last entry that had been shipped before the listing began."""
    expected: Backup | None
    """The newest snapshot that this or an earlier listing has shown."""


@dataclass(frozen=True)
class Inspect(Duty[Inspection]):
    """List the store, and see what could be restored from it."""

    occasion: tuple[object, ...]
    """When this changes, an earlier listing is too old to decide by."""
    flaws: tuple[Flaw, ...]
    shipped: int = field(compare=False)
    expected: Backup | None = field(compare=False)


@dataclass(frozen=True)
class Audit(Duty[tuple[Flaw, ...]]):
    """Read back the objects of this listing that have not been read as they now are."""

    inspection: Inspection = field(compare=False)


@dataclass(frozen=True)
class Merge(Duty[tuple[Flaw, ...]]):
    """Join the chunks of minutes and hours that are over, and thin the checkpoints."""

    catalog: Catalog = field(compare=False)


@dataclass(frozen=True)
class TakeSnapshot(Duty[Backup]):
    label: str
    mends: bool = False
    """It is for something that the store lacks, and not for its time."""


@dataclass(frozen=True)
class Prune(Duty[None]):
    """Delete what retention no longer keeps, now that the snapshot `good` has been verified."""

    good: Backup
    catalog: Catalog = field(compare=False)


@dataclass(frozen=True)
class RecordCheckpoint(Duty[int]):
    """Its result is the revision at which the witness had another hash, or 0."""

    token: str
    applied: int
    after_snapshot: str
    witness: Machine | None = field(compare=False)
    """The member that must have the same data. None in a cluster of one."""


@dataclass(frozen=True)
class Drill(Duty[Proof]):
    """Restore the newest data in a scratch folder, and keep the outcome in the store."""


@dataclass(frozen=True)
class CopyToSecondStore(Duty[Optional[float]]):
    """Its result is the time as of which that store has everything, or None if more is to come."""

    url: str
    news: tuple[object, ...]
    """This changes when the first store gets something."""
    may_prune: bool


@dataclass(frozen=True)
class CompareRevisions(Duty[Optional[Divergence]]):
    """While etcd is written to, see whether its newest revisions are the same as a majority's."""

    period = 0.25
    member_id: int
    voters: int
    peers: tuple[tuple[int, Machine], ...]


@dataclass(frozen=True)
class Agreement:
    """What one round of hashes shows, by member ID."""

    agreed: frozenset[int]
    """A majority of the voters, with the same data. Empty if none was found."""
    odd: frozenset[int]
    """Those that differ from all of `agreed` or, if that is empty, from any other."""
    complete: bool
    """Asking the same members again would show no more."""


@dataclass(frozen=True)
class Comparison:
    """What the steward's rounds of hashes have shown so far."""

    agreement: Agreement | None = None
    """Of the last round that was complete."""
    disagreement: Disagreement | None = None
    open_rounds: int = 0
    """Rounds in a row that were incomplete, or found a difference."""


@dataclass(frozen=True)
class CompareHashes(Duty[Comparison]):
    """Have each member hash its data at one revision, one member after another."""

    occasions: frozenset[object]
    """The starts of members, and the alarms, that this round answers for."""
    contradictions: int


@dataclass(frozen=True)
class KeepDisagreements(Duty[None]):
    """Store the disagreements that the agents have told each other of."""

    disagreements: tuple[Disagreement, ...]


@dataclass(frozen=True)
class KeepRecordCopy(Duty[None]):
    """Keep a second copy of the record, which shows that this generation has served."""

    token: str


@dataclass(frozen=True)
class ReconcileAuth(Duty[None]):
    token: str
    grants: tuple[Grant, ...] | None


@dataclass(frozen=True)
class Register(Duty[None]):
    """Make DNS and the load balancer send clients to these machines."""

    token: str
    machines: tuple[Machine, ...]
    options: Mapping[str, str]


@dataclass(frozen=True)
class PublishInventory(Duty[None]):
    token: str
    key: str
    machines: tuple[Machine, ...]


@dataclass(frozen=True)
class Growth:
    """The database as it was when a compaction was last seen."""

    revision: int = 1
    in_use: int = 0
    uncompacted: bool = False
    """It has grown much since, and that revision is still there."""


@dataclass(frozen=True)
class CheckCompaction(Duty[Growth]):
    """If the database has `grown`, ask etcd whether the revision of `since` is compacted yet."""

    since: Growth
    grown: bool


@dataclass(frozen=True)
class CompactEarly(Duty[int]):
    """Its result is the number of bytes that are in use afterwards."""

    revision: int | None
    """None only measures."""


@dataclass(frozen=True)
class PruneSetAside(Duty[str]):
    """Move set-aside data to the store, oldest first, until the member can use `needed` bytes.

    Its result says what went last, and where to.
    """

    needed: int


@dataclass(frozen=True)
class AdvanceCounter(Duty[None]):
    """Raise this member's rollback counter if etcd has applied more. That costs a sync."""

    period = 1.0


@dataclass(frozen=True)
class StoreCounters(Duty[None]):
    """Keep every member's rollback counter in the store."""

    period = 1.0


@dataclass(frozen=True)
class ForgetFormerMembers(Duty[None]):
    """Delete the statuses and logs of all who are not `members`, but for the `kept` latest."""

    members: frozenset[str]
    kept: int
