"""What an agent keeps inside etcd's data directory, so that it is lost only with the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from etcd_bootstrap.formats.agreement import Divergence
from etcd_bootstrap.formats.documents import stored_as
from etcd_bootstrap.formats.settings import EtcdConfig


@dataclass(frozen=True)
class MemberIdentity:
    """Which member, of which cluster and generation, a data directory belongs to."""

    lineage: str
    generation: int
    token: str
    """The cluster token of that generation."""
    member_id: int
    config: EtcdConfig
    """The config that the member last served with, or was given for its first start."""
    founders: str = ""
    """etcd's `--initial-cluster`, if the member started its generation.
    Empty if it joined later."""


@dataclass(frozen=True)
class Failure:
    """Why new settings, or a new agent, were tried and then reverted."""

    attempt: str
    """The `View.attempt` that failed. Other settings, or any new order, clear the failure."""
    reason: str
    halts: bool = True
    """Whether the roll stops here. False if the member fails with its old settings too, since the
    new ones may then not be the cause."""


@dataclass(frozen=True)
class Log:
    """What etcd's write-ahead log held when the member stopped for a restore,
    and how much is used."""

    term: int
    """The raft term of the log's last entry. 0 if the log cannot be read."""
    revision: int
    """The revision of the database alone, without the log."""
    replayed: bool = False
    """Whether the member offers the restore a copy of its database with the log applied."""
    uncommitted: int = 0
    """How many entries in that copy the member did not know to be committed."""
    omission: str = ""
    """Why some of the log is left out. Empty if none is."""
    index: int = 0
    """The index of the last entry in the data that the member offers. The revision does not tell
    this, since changes to leases and users raise none."""


@dataclass(frozen=True)
class DiskState:
    """The agent's own file in one data directory."""

    data_id: str = field(metadata=stored_as("nonce"))
    """The random ID of this data directory. A wiped disk gets a new one."""
    identity: Optional[MemberIdentity] = field(default=None, metadata=stored_as("claim"))
    """The member that this data is for. None until the directory is given to one."""
    had_log: bool = field(default=False, metadata=stored_as("spent"))
    """Whether etcd has written its log here. If the log then goes missing, the member has forgotten
    its votes and writes, and must not start."""
    fenced: int = 0
    """The member has promised never again to run this generation, or an earlier one. 0 if it has
    made no such promise."""
    revision: Optional[int] = None
    """The revision of the data that the member offers to a restore. It is set with `fenced`, and
    then never changes. None before that, or if the database does not open."""
    trial: Optional[EtcdConfig] = None
    """New settings that etcd runs with in place of `identity.config`, until it serves or fails."""
    failure: Optional[Failure] = None
    """Why the last trial was reverted."""
    log: Optional[Log] = None
    """What etcd's log held as it stopped for a restore. If this is set before `fenced`, the log has
    writes that the database lacks, and `Salvage` has yet to apply them."""
    diverged: Optional[Divergence] = None
    """Set once this data is found to differ from a majority's. etcd never runs on it again."""
    clients_held: bool = False
    """Whether clients are refused, because this data may still have the users and roles of the
    backup or seed that it came from."""

    @property
    def config(self) -> EtcdConfig | None:
        """The config that etcd runs with, or is to start with."""
        return self.trial or (self.identity.config if self.identity else None)
