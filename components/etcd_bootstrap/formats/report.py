"""What one agent tells another about itself."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Optional

from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.agreement import Disagreement, Position
from etcd_bootstrap.formats.disk_state import DiskState, Failure, MemberIdentity
from etcd_bootstrap.formats.documents import stored_as
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.proof import Protection
from etcd_bootstrap.formats.record import Record


class Want(enum.Enum):
    """What a member needs a turn for."""

    NOTHING = "nothing"
    MACHINE = "a new machine"
    RESTART = "new etcd settings"
    DEFRAGMENT = "defragmentation"


@dataclass(frozen=True)
class Member:
    """One line of etcd's own member list."""

    id: int
    name: str
    """Empty until it has started."""
    peer_url: str
    learner: bool = False


@dataclass(frozen=True)
class Report:
    cluster: str
    machine: Machine
    disk_state: Optional[DiskState] = field(default=None, metadata=stored_as("ledger"))
    """None means *unknown*: the expected disk is not mounted, or cannot be trusted yet."""
    has_log: bool = False
    """etcd's write-ahead log is on the disk."""
    prepared: str = ""
    """The token of the charter for which a data directory is staged."""
    running: bool = False
    ready: bool = False
    """Its etcd has caught up and answers clients."""
    serving: bool = False
    """Its etcd is a voter that has just answered a linearizable read."""
    leader: bool = False
    members: tuple[Member, ...] = ()
    """Current while it serves; otherwise what its etcd last knew."""
    served_at: float = 0.0
    term: int = 0
    """Its etcd's raft term, while it serves."""
    progress: int = 0
    """While its member does not serve: changes for as long as work goes on towards serving."""
    db_size: int = 0
    db_in_use: int = 0
    damaged: bool = False
    """Its etcd keeps failing on its own data files."""
    damaged_sources: tuple[str, ...] = ()
    settings: str = ""
    want: Want = Want.NOTHING
    record: Optional[Record] = None
    orders: Orders = field(default_factory=Orders)
    started: float = 0.0
    """When this run of its etcd was first seen, or 0."""
    contradicted_by: int = 0
    """Peers whose hash differs from its own, where etcd keeps refusing to start over that."""
    disagreement: Optional[Disagreement] = None
    """What its comparisons show now."""
    disagreements: tuple[Disagreement, ...] = field(default=(), metadata=stored_as("cases"))
    """The latest disagreements that it knows of, mended or not."""
    rolled_back: bool = field(default=False, metadata=stored_as("put_back"))
    """Its disk holds an earlier state than it is known to have reached."""
    format_level: int = levels.CURRENT
    """The highest of `formats.levels` that its agent reads."""
    protection: Optional[Protection] = None
    """From the agent that inspects the store."""
    disputed: int = 0
    """The last revision at which its hash differed from that of the member it checked with."""
    flaws: tuple[Flaw, ...] = ()
    """The bad data that it has found during a restore."""
    replay_failures: int = 0
    """Replays in a row that failed on this machine, through no fault of the data."""
    replay_error: str = ""
    needs_check: bool = False
    """The data that it would give to a restore has yet to be compared with the checkpoints."""
    agent: str = ""
    """The SHA-256 of the bundle that runs. Empty for an agent that cannot change itself."""
    agent_on_trial: bool = False
    """Its predecessor still watches it, and takes over again if it crashes or hangs."""
    agent_failure: Optional[Failure] = None
    """Why the last new agent was taken back."""
    yielded: bool = False
    """It has lately given up the leadership because it was slow."""
    latency: float = field(default=0.0, repr=False)
    """The median of its recent `View.latency`, or 0 until there are enough of them."""
    clock: float = field(default=0.0, repr=False)
    """Its machine's time of day as it answered, or 0."""
    # These change with every write. Out of the repr, they are not news, and wake no peer.
    position: Optional[Position] = field(default=None, repr=False)
    """While it serves."""
    counters: dict[str, int] = field(default_factory=dict, repr=False, metadata=stored_as("marks"))

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def data_id(self) -> str:
        return self.disk_state.data_id if self.disk_state else ""

    @property
    def identity(self) -> MemberIdentity | None:
        return self.disk_state.identity if self.disk_state else None

    @property
    def member_id(self) -> int:
        return self.identity.member_id if self.identity else 0

    @property
    def has_data(self) -> bool:
        return self.has_log or self.identity is not None

    @property
    def empty(self) -> bool:
        return self.disk_state is not None and not self.has_data

    def outdated(self) -> Report:
        """Once etcd may have gone on without the agent looking. Its members may have changed."""
        return replace(self, serving=False, leader=False, members=())

    def has_fenced(self, generation: int) -> bool:
        return self.disk_state is not None and self.disk_state.fenced >= generation
