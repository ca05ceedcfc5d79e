"""What Pulumi tells the machines.

`Boot` travels in user-data and is fixed for a machine's life. `Settings` are published where
machines can read them, and are taken in place. `Keys` come from the platform's secret service.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Optional

from etcd_bootstrap.formats.documents import stored_as
from etcd_bootstrap.formats.machine import Machine

BOOT_FILE = "/etc/pulumi-etcd/boot.json"
ADMIN = "root"
"""The common name of the agents' client certificate. etcd's auth always has this user."""
_SELDOM = 6 * 3600.0


class Topology(enum.Enum):
    STABLE = "stable"
    ELASTIC = "elastic"


@dataclass(frozen=True)
class Boot:
    cluster: str
    platform: str
    """The module under `etcd_bootstrap.platforms`."""
    member: str = ""
    """This machine's member name, where it is fixed beforehand."""
    store: str = ""
    """The store's URL. Empty means that there is none."""
    template: str = ""
    """A digest of what cannot change in place: see `Settings.template`."""
    options: dict[str, str] = field(default_factory=dict)
    """The platform's own."""
    disk: str = "/var/lib/etcd"
    """Where the data disk is mounted."""
    home: str = "/var/lib/pulumi-etcd"
    """The agent's own files, certificates among them. Losing them loses nothing."""
    binaries: str = "/opt/pulumi-etcd/etcd"
    """Holds one folder of executables for each etcd version."""
    systemd: bool = True
    """Whether etcd runs in its own unit, or as a detached process."""


@dataclass(frozen=True)
class EtcdConfig:
    """Everything about etcd that takes a restart to change."""

    version: str
    flags: dict[str, str] = field(default_factory=dict)
    """etcd's settings by flag name, without dashes in front. None that the agent owns."""
    client_url: str = ""
    """What members advertise to clients, when that is not their own address."""
    trust: str = ""
    """A digest of the CA certificates. The agent fills it in."""
    trust_ends: float = field(default=0.0, compare=False)
    """Likewise: when those leave etcd with no valid CA for its peers or its clients."""

    def same_but_for_trust(self, other: EtcdConfig) -> bool:
        return replace(self, trust=other.trust) == other


@dataclass(frozen=True)
class Downloads:
    mirror: str = ""
    """An https://, s3:// or gs:// folder laid out like etcd's releases. Empty: the official one."""
    checksums: dict[str, str] = field(default_factory=dict)
    """SHA-256 by archive name, for archives that are not the official ones."""


@dataclass(frozen=True)
class BackupPolicy:
    interval: float = 900.0
    """Seconds. Zero turns backups off."""
    retention: float = 30 * 86400.0
    continuous: bool = False
    """etcd's log is shipped too."""
    fixed: bool = False
    """The user gave `interval`, so it holds even while the log is shipped."""
    copy_to: str = ""
    """The URL of a second store."""

    @property
    def usual_interval(self) -> float:
        """While all is well."""
        if not self.continuous:
            return self.interval
        return min(self.interval, _SELDOM) if self.fixed else _SELDOM

    @property
    def window(self) -> float:
        """For how long any moment can be restored."""
        return min(self.retention, 7 * 86400.0)


@dataclass(frozen=True)
class RecoveryPolicy:
    automatic: bool = True
    max_backup_age: float = 86400.0
    """An older backup is restored only on an operator's word."""
    max_loss: Optional[float] = None
    """Seconds of writes that a restore may give up unasked. None: see `Settings.max_loss`."""
    seed: str = ""
    """The store key of a snapshot from which a new cluster starts."""


@dataclass(frozen=True)
class Grant:
    """One client's rights, as key prefixes. The empty prefix is every key."""

    client: str
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    """Writing includes reading."""
    admin: bool = False
    """It has etcd's role `root`, without which etcd refuses to compact."""


@dataclass(frozen=True)
class Timeouts:
    """Seconds that the agent waits before it draws a conclusion."""

    not_found: float = 300.0
    """The platform does not find a holder, and its member publishes nothing: it is gone."""
    learner: float = 60.0
    """A learner's etcd is not running: it is removed."""
    gather: float = 20.0
    """Machines are missing from a restore: the others go ahead."""
    trial: float = 120.0
    """etcd does not serve under new settings: it goes back."""
    frozen: float = 30.0
    """etcd answers nobody and makes no progress: it is restarted."""
    broken: float = 600.0
    """A machine runs and its member does not serve: it is replaced."""
    drill: float = 300.0
    """A backup is this old, so that some log follows it: a restore is proved from it."""
    inspect: float = 25.0
    """The store was listed this long ago: it is listed again."""
    checkpoint: float = 10.0
    """The last checkpoint is this old, and the data has changed: another is recorded."""


@dataclass(frozen=True)
class Settings:
    cluster: str
    size: int
    etcd: EtcdConfig
    topology: Topology = Topology.STABLE
    members: tuple[Machine, ...] = ()
    """The declared members, where Pulumi names them. Anyone else is to leave."""
    srv: str = ""
    """An SRV name that lists the members, used when none are declared."""
    downloads: Downloads = field(default_factory=Downloads)
    keys: str = ""
    """Changes whenever any member's `Keys` do, so that agents fetch them again."""
    agent: str = ""
    """The SHA-256 of the agent bundle to run. Empty: keep the one that runs."""
    template: str = ""
    """A machine whose `Boot.template` differs replaces itself when its turn comes."""
    backups: BackupPolicy = BackupPolicy()
    recovery: RecoveryPolicy = RecoveryPolicy()
    auth: Optional[tuple[Grant, ...]] = None
    """None leaves etcd's auth alone, unless the agent turned it on."""
    inventory: str = ""
    """The etcd key under which to keep the list of members. Empty: keep none."""
    timeouts: Timeouts = field(default=Timeouts(), metadata=stored_as("patience"))
    options: dict[str, str] = field(default_factory=dict)
    """The platform's own."""
    serial: int = 0
    """Rises with every change. Zero if they are not in a store."""

    @property
    def max_loss(self) -> float:
        """`recovery.max_loss`, or its default."""
        if self.recovery.max_loss is not None:
            return self.recovery.max_loss
        if self.backups.continuous:
            return 60.0
        return 2 * (self.backups.interval or BackupPolicy.interval)


@dataclass(frozen=True)
class Pair:
    cert: str
    """PEM: the leaf, then any intermediates."""
    key: str = field(repr=False)


@dataclass(frozen=True)
class Keys:
    client_ca: str
    """PEM: every CA that signs server and client certificates."""
    peer_ca: str
    server: Pair
    peer: Pair
    admin: Pair
    """A client certificate whose common name is `ADMIN`."""
    peer_name: str = ""
    """The common name that every peer certificate has. Empty: any under the peer CA will do."""
