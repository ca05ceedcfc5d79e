"""What an agent publishes for people and for Pulumi."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Optional

from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.notifying import Told
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.takeover import TakeoverStatus

HEARTBEAT = 60.0
"""An agent publishes when something changes, and at least this often."""
STALE = 3 * HEARTBEAT
"""Seconds after which a status is too old to show that its agent is alive."""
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
    """The raft term at that revision. 0 if it is not known."""


@dataclass(frozen=True)
class Start:
    """How a restore made its generation's first data, so that a replay can make it again."""

    key: str
    """The key of the backup that was restored, or of the copy of the survivor's data. Empty if the
    generation began with no data. The copy's is its `Backup.plain_key`."""
    bump: int
    """By how much the restore raised the revision."""
    revision: int
    """The generation began at this revision or above."""
    version: str
    """The version of etcd that did the restore."""


@dataclass(frozen=True)
class Restored:
    """The report of the last restore: where its data came from, and what was lost."""

    time: float
    source: str
    """A backup's key, `member <name>`, or `nothing`."""
    data_time: float
    """When the restored data was last known to be current, or 0 if nothing shows that.
    Later writes are lost."""
    uncommitted: int = 0
    """How many entries were taken from a survivor's log that it did not know to be committed."""
    omission: str = ""
    """Why some of that survivor's log, or of the shipped log, was left out."""
    lost_revisions: Optional[int] = None
    """How many revisions the cluster is known to have had beyond the source.
    None if they cannot be counted."""
    lost_seconds: float = 0.0
    """Seconds from `data_time` to the last of those revisions."""
    known_until: float = 0.0
    """Nothing is known of writes after this time. 0 if it was not recorded."""
    rejected: str = ""
    """Why other data, which seemed at least as new, was not used."""
    v2_lost: bool = False
    """The cluster served the v2 API, whose keys no restore brings back."""
    complete: bool = False
    """A majority of the members gave their whole logs, so no write can have been lost unnoticed."""
    start: Optional[Start] = None
    """How the generation's first data was made. None if that was not recorded."""
    ended: Optional[Reached] = None
    """How far the previous generation is known to have got."""


@dataclass(frozen=True)
class Lag:
    """How far the shipped log, or the second store, is behind the cluster."""

    seconds: float
    trouble: str = ""
    """Why the lag is a problem. Empty if it is not."""
    current: float = 0.0
    """The log or the second store has every write from before this time. 0 if that is not known."""


@dataclass(frozen=True)
class Status:
    """One agent's published state. "It" below is that agent or its member."""

    name: str
    time: float
    """When the agent saw what it says here, by the clock that most of the agents agree on."""
    state: str
    """One word: the sentence's kind, such as `serving`, `waiting`, `joining` or `paused`."""
    sentence: str
    """What the agent is doing and why, for people."""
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
    """The names of the voting members, as its etcd lists them, without any guests. Empty unless it
    serves."""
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
    """etcd leaves compaction to a client, no client compacts, and the database is growing."""
    settings: str = ""
    """`documents.fingerprint` of the settings document that it last read."""
    serial: int = 0
    """The serial of those settings."""
    current: bool = False
    """It has nothing left to do for those settings."""
    failure: str = ""
    """Why those settings cannot be reached without a person. Waiting will not help."""
    orders: int = 0
    """The serial of the orders that it last read."""
    paused: bool = False
    last_backup: Optional[Backup] = None
    """The newest snapshot in the store that is not known to be damaged."""
    backup_error: str = ""
    """Why it failed to list the store or to take a snapshot. Empty unless it takes the backups."""
    damaged_backups: tuple[str, ...] = ()
    """The keys of the snapshots and chunks that are known to be damaged."""
    encryption_keys: tuple[str, ...] = ()
    """The IDs of the keys that either store still needs. While that is not known, it is all."""
    restored: Optional[Restored] = None
    certificates_expire: float = 0.0
    """When the first of its certificates or CAs expires."""
    reached: Optional[Reached] = None
    """How far it last saw the cluster get. This is kept while it does not serve, and a new agent
    takes it over from the status that it overwrites."""
    log: Optional[Lag] = None
    """How far the shipped log is behind. Only the agent that ships it sets this."""
    copy: Optional[Lag] = None
    """How far the second store is behind. Only the agent that copies to it sets this."""
    proof: Optional[Proof] = None
    """The results of the restore drills. None unless the log is shipped."""
    size: int = 0
    """The cluster's size, as its settings declare it."""
    has_disk: bool = False
    """Its data disk is mounted and readable."""
    has_etcd: bool = False
    """Some version of etcd is installed on its machine."""
    store_error: str = ""
    """Why the store does not answer it. Empty if the store does."""
    stranded: str = ""
    """The hosts that it needs and cannot reach, as a clause."""
    store_clock: float = 0.0
    """Seconds by which the store's clock is ahead of the times that the agents publish."""
    clock_doubt: str = ""
    """Which clocks disagree, if no majority of them says what time it is."""
    heartbeat: float = 0.0
    """When this status was sent. It shows only that the machine is alive."""
    troubles: dict[str, str] = field(default_factory=dict)
    """The conditions that no other field shows: each one's text, by its `conditions.Kind` value."""
    told: Optional[Told] = None
    """What the webhook has been told, as far as this agent knows."""
    takeover: Optional[TakeoverStatus] = None
    format_level: int = levels.CURRENT
    """How much of what can be stored this agent reads."""


def furthest(status: Status) -> Reached | None:
    """How far this status shows the cluster to have got."""
    earlier = status.reached
    if not status.serving:
        return earlier
    now = Reached(status.generation, status.revision, status.time, status.time, status.term)
    if earlier and (earlier.generation, earlier.revision) == (now.generation, now.revision):
        return replace(now, time=earlier.time)
    return now
