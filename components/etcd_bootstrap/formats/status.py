"""What an agent publishes for people and for Pulumi."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Optional

from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.proof import Proof

HEARTBEAT = 60.0
"""An agent publishes when something changes, and at least this often."""
STALE = 3 * HEARTBEAT
LAGGING = 10.0
"""Seconds by which the shipped log must be behind before that counts as trouble."""
NO_ROUTE = "this machine has no route to"
"""The gate looks for these words on a machine's console, where `seed.py` writes them too."""


@dataclass(frozen=True, order=True)
class Reached:
    """How far the cluster is known to have got."""

    generation: int
    revision: int
    time: float
    """When that revision was first seen."""
    seen: float
    """When it was last seen to be the newest."""
    term: int = 0


@dataclass(frozen=True)
class Start:
    """How a restore made its generation's first data, so that a replay can make it again."""

    key: str
    """The backup that it took, or the store's copy of the survivor's data. Empty: no data."""
    bump: int
    """By how much it raised the revision."""
    revision: int
    """The generation began at this revision or above."""
    version: str


@dataclass(frozen=True)
class Restored:
    """The last restore."""

    time: float
    source: str
    """A backup's key, `member <name>`, or `nothing`."""
    data_time: float
    """When the restored data was last known to be current. Later writes are lost."""
    uncommitted: int = 0
    """The entries taken from a survivor's log that it did not know to be committed."""
    omission: str = ""
    """Why some of that survivor's log, or of the shipped log, was left out."""
    lost_revisions: Optional[int] = None
    """That the cluster is known to have had beyond the source. None if they cannot be counted."""
    lost_seconds: float = 0.0
    """From `data_time` to the last of them."""
    known_until: float = 0.0
    """Of what was written after this, nothing is known. 0 if it was not recorded."""
    rejected: str = ""
    """Why data that claimed to be as new was not taken."""
    v2_lost: bool = False
    """The cluster served the v2 API, whose keys no restore brings back."""
    complete: bool = False
    """A majority of the members gave all that they had, so nothing can have been lost unseen."""
    start: Optional[Start] = None
    ended: Optional[Reached] = None
    """How far the generation before it is known to have got."""


@dataclass(frozen=True)
class Lag:
    """How far the shipped log, or the second store, is behind the cluster."""

    seconds: float
    trouble: str = ""
    """Why that is too far, if it is."""
    current: float = 0.0
    """It has every write from before this time. 0 if that is not known."""


@dataclass(frozen=True)
class Status:
    name: str
    time: float
    """When the agent saw what it says here, by the clock that most of the agents agree on."""
    state: str
    """One word: the sentence's kind, such as `serving`, `waiting`, `joining` or `paused`."""
    sentence: str
    since: float = 0.0
    """When the state last changed."""
    machine_id: str = ""
    address: str = ""
    client_url: str = ""
    member_id: int = 0
    generation: int = 0
    serving: bool = False
    """Its etcd is a voter that has just answered a linearizable read."""
    leader: bool = False
    voters: tuple[str, ...] = ()
    """Names, as its etcd lists them while it serves."""
    silent: tuple[str, ...] = ()
    """The members whose agents do not answer this one."""
    version: str = ""
    revision: int = 0
    term: int = 0
    """Its etcd's raft term, while it serves."""
    db_size: int = 0
    db_in_use: int = 0
    alarms: tuple[str, ...] = ()
    disagreeing: tuple[str, ...] = ()
    """Members whose data differs from a majority's or, if none agrees, from each other's."""
    uncompacted: bool = False
    """etcd leaves compaction to a client, and none does it."""
    settings: str = ""
    """`documents.fingerprint` of the settings document that it last read."""
    serial: int = 0
    """Theirs."""
    current: bool = False
    """It has nothing left to do for those settings."""
    failure: str = ""
    """Why those settings cannot be reached without a person. Waiting will not help."""
    orders: int = 0
    """The serial of the orders that it last read."""
    paused: bool = False
    last_backup: Optional[Backup] = None
    backup_error: str = ""
    damaged_backups: tuple[str, ...] = ()
    restored: Optional[Restored] = None
    certificates_expire: float = 0.0
    """When the first of its certificates or CAs expires."""
    reached: Optional[Reached] = None
    """While it does not serve too. An agent takes it over from the status that it replaces."""
    log: Optional[Lag] = None
    copy: Optional[Lag] = None
    """These two only from the agent that does the work."""
    proof: Optional[Proof] = None
    size: int = 0
    """As its settings declare it."""
    has_disk: bool = False
    has_etcd: bool = False
    store_error: str = ""
    stranded: str = ""
    """The hosts that it needs and cannot reach, as a clause."""
    store_clock: float = 0.0
    """Seconds by which the store's clock is ahead of the times that the agents publish."""
    clock_doubt: str = ""
    """Which clocks disagree, if no majority of them says what time it is."""
    heartbeat: float = 0.0
    """When this was sent. It shows that the machine lives, and no more."""
    troubles: dict[str, str] = field(default_factory=dict)
    """The conditions that no other field shows: each one's text, by its kind."""


def furthest(status: Status) -> Reached | None:
    """How far this status shows the cluster to have got."""
    kept = status.reached
    if not status.serving:
        return kept
    now = Reached(status.generation, status.revision, status.time, status.time, status.term)
    if kept and (kept.generation, kept.revision) == (now.generation, now.revision):
        return replace(now, time=kept.time)
    return now
