"""What an agent keeps inside etcd's data directory, so that it is lost only with the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from etcd_bootstrap.formats.agreement import Divergence
from etcd_bootstrap.formats.documents import stored_as
from etcd_bootstrap.formats.settings import EtcdConfig


@dataclass(frozen=True)
class MemberIdentity:
    """The member that a data directory is."""

    lineage: str
    generation: int
    token: str
    member_id: int
    config: EtcdConfig
    """What it last served with, or was given to start with."""
    founders: str = ""
    """The initial cluster of a founder. Empty for a joiner."""


@dataclass(frozen=True)
class Failure:
    attempt: str
    """`View.attempt`: other settings, or any new order, clear the failure."""
    reason: str
    halts: bool = True
    """False for a member that was failing before, where the new settings may not be the cause."""


@dataclass(frozen=True)
class Log:
    """What etcd's log held when the member stopped for a restore, and what became of that."""

    term: int
    """Of its last entry. 0 if it cannot be read."""
    revision: int
    """Of the database alone."""
    replayed: bool = False
    """The member offers a copy of its database, to which the log has been applied."""
    uncommitted: int = 0
    """The entries in that copy that the member did not know to be committed."""
    omission: str = ""
    """Why some of the log is left out."""
    index: int = 0
    """Of the last entry in what it offers. Changes to leases and users raise no revision."""


@dataclass(frozen=True)
class DiskState:
    data_id: str = field(metadata=stored_as("nonce"))
    identity: Optional[MemberIdentity] = field(default=None, metadata=stored_as("claim"))
    had_log: bool = field(default=False, metadata=stored_as("spent"))
    """etcd has written here. If its log is then missing, the member has lost its memory."""
    fenced: int = 0
    """A promise never again to run this generation, or an earlier one."""
    revision: Optional[int] = None
    """Of the data that it offers, which never changes after the promise. None if none opens."""
    trial: Optional[EtcdConfig] = None
    """What etcd runs with in place of the claim's config, until it serves or fails."""
    failure: Optional[Failure] = None
    log: Optional[Log] = None
    """Before the promise: etcd has stopped, and the log has writes that the database lacks."""
    diverged: Optional[Divergence] = None
    """Its data differs from a majority's, so etcd never runs on it again."""

    @property
    def config(self) -> EtcdConfig | None:
        return self.trial or (self.identity.config if self.identity else None)
