"""An observation: everything that the planner may know."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import Orders, RestoreOrder
from etcd_bootstrap.formats.record import Record, RecordedMember
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.formats.settings import EtcdConfig, Settings, Timeouts, Topology
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model.actions import Action, WriteRecord
from etcd_bootstrap.rules.model.jobs import Duty, Job, R
from etcd_bootstrap.rules.model.timekeeping import TimeOfDay

_NEVER_RUN: Job[Any] = Job()
CRASH_LOOP = 2
"""One exit may be a kill. This many in a row is a pattern."""


class StoreState(enum.Enum):
    CURRENT = "current"
    """It answered, and no agent's copy of the record is newer than its own."""
    BEHIND = "behind"
    """It has lost the record, or gone back to an older one."""
    DOWN = "down"
    NONE = "none"
    """There is no store: the agents' copies are all there is."""


class Timer(enum.Enum):
    """The conditions whose duration matters. `timers.running` says when each is true.

    Some start again whenever a member makes progress: see `timers.Stopwatch`.
    """

    NO_QUORUM = enum.auto()
    REPLAYING = enum.auto()
    READY = enum.auto()
    DOWN = enum.auto()
    STALLED = enum.auto()
    """`DOWN`, with no progress."""
    FROZEN = enum.auto()
    """etcd runs, and answers neither clients nor peers, and makes no progress."""
    COORDINATOR = enum.auto()
    """This agent is the steward, or no member serves and so nobody is."""
    ANNOUNCED = enum.auto()
    TRIAL = enum.auto()
    ENDING = enum.auto()
    GATHERING = enum.auto()
    """About the names of the machines that are there to restore."""
    UNWELL = enum.auto()
    """This, `UNHEARD` and `IDLE` are about a member, by its ID."""
    UNHEARD = enum.auto()
    """Its agent does not answer."""
    IDLE = enum.auto()
    BROKEN = enum.auto()
    """This and `SPARE` are about a machine, by its ID."""
    SPARE = enum.auto()
    ALARM = enum.auto()
    """About one of `View.alarms`."""


@dataclass(frozen=True)
class Errors:
    """Why there is no answer from each, for people. No rule decides by them."""

    store: str = ""
    discovery: str = ""
    disk: str = ""
    etcd: str = ""
    peers: Mapping[str, str] = field(default_factory=dict)
    last_logged: str = ""
    """etcd's last message, while it is frozen."""
    settings: str = ""
    orders: str = ""


@dataclass(frozen=True)
class DiskSpace:
    """The member's disk, in bytes."""

    free: int
    database: int
    used: int | None = None
    """By etcd's data and a restore's copies. It is measured only while data is set aside."""


@dataclass(frozen=True)
class FailedAction:
    """An action that has failed, or an etcd that has exited, `count` times running."""

    count: int
    reason: str
    backing_off: bool = False
    """It is too soon to try again."""


@dataclass(frozen=True)
class View:
    settings: Settings
    desired: EtcdConfig
    """The settings' config, with the digest of the CAs that this machine now has."""
    me: Report
    """With the record and the orders. They were read before anything else here."""
    store: StoreState
    now: float = 0.0
    """The time of day, by the clock that most agree on."""
    token: str = ""
    """A fresh random cluster token, for the next generation."""
    peers: tuple[Report, ...] = ()
    machines: tuple[Machine, ...] | None = None
    """None when discovery failed."""
    gone: frozenset[str] = frozenset()
    """Holders that the platform has destroyed."""
    backups: tuple[Backup, ...] | None = None
    """None when they could not be listed."""
    log: tuple[Chunk | Checkpoint, ...] = ()
    """The shipped log. It is listed with the statuses, and only for a restore."""
    statuses: tuple[Status, ...] | None = None
    """What the agents have published, None unless this member or another is down."""
    statuses_at: float = math.inf
    """When they were read, by the clock of `Memory`."""
    forged_order: bool = False
    """The store's record has an ending that cites no order there is. `record` leaves it out."""
    recently_forged: bool = False
    """`forged_order` has held within the last hour."""
    founded: Record | None = None
    """Where the record is lost: the store's second copy, from when a generation first served."""
    errors: Errors = field(default_factory=Errors)
    revision: int = 0
    alarms: tuple[tuple[int, str], ...] = ()
    latency: float | None = None
    """Seconds that etcd has just taken to answer, or its disk to sync if that was longer."""
    contradictions: int = 0
    """How often this agent has seen a sign that members differ, other than in `CompareHashes`."""
    disk: DiskSpace | None = None
    storage_version: str = ""
    downgrade_to: str = ""
    wiped: bool = False
    """etcd runs, and its data directory is gone from a disk that is mounted."""
    expelled: bool = False
    """etcd exited because its peers say that it was removed."""
    version_too_old: bool = False
    """etcd exited because the cluster's version has risen above its own."""
    exits: tuple[Exit, ...] = ()
    """The latest, since etcd last ran steadily or was given another config."""
    installed: frozenset[str] = frozenset()
    stale_machine: bool = False
    can_replace: bool = False
    done: frozenset[Action] = frozenset()
    """Recent actions whose effect takes time to show."""
    troubles: Mapping[type[Action], FailedAction] = field(default_factory=dict)
    held: Mapping[tuple[Timer, object], float] = field(default_factory=dict)
    """For how many seconds each of `timers.running` has been true."""
    time: TimeOfDay = field(default_factory=TimeOfDay)
    jobs: Mapping[type[Duty[Any]], Job[Any]] = field(default_factory=dict)

    @property
    def record(self) -> Record | None:
        return self.me.record

    @property
    def orders(self) -> Orders:
        return self.me.orders

    @property
    def chunks(self) -> list[Chunk]:
        return [one for one in self.log if isinstance(one, Chunk)]

    @property
    def timeouts(self) -> Timeouts:
        return self.settings.timeouts

    @property
    def reports(self) -> tuple[Report, ...]:
        return (self.me, *self.peers)

    @property
    def elastic(self) -> bool:
        return self.settings.topology is Topology.ELASTIC

    @property
    def attempt(self) -> str:
        return f"{self.me.settings}/{self.orders.serial}"

    @property
    def restore_order(self) -> RestoreOrder | None:
        """An operator's order to end the current generation."""
        order, record = self.orders.restore, self.record
        if order and order.generation == (record.generation if record else 0):
            return order
        cited = record.ending.order if record and record.ending else None
        # Members can write the record, so it only claims that there was an order.
        ordered = cited is not None and cited == order and not cited.generation
        return cited if ordered or self.store is StoreState.NONE else None

    @property
    def stale_agent(self) -> bool:
        return bool(self.settings.agent and self.me.agent) and self.settings.agent != self.me.agent

    @property
    def writable(self) -> bool:
        return self.store in (StoreState.CURRENT, StoreState.NONE)

    def report_of(self, member: RecordedMember) -> Report | None:
        """From the very data directory that the seat is bound to."""
        for report in self.reports:
            if (
                report.data_id == member.data_id
                if member.data_id
                else report.member_id == member.member_id
            ):
                return report
        return None

    def report_from(self, machine: Machine) -> Report | None:
        for report in self.reports:
            if report.name == machine.name and machine.storage_id in (
                "",
                report.machine.storage_id,
            ):
                return report
        return None

    def serves(self, member: RecordedMember) -> bool:
        report = self.report_of(member)
        return report is not None and report.serving and report.member_id == member.member_id

    def job(self, kind: type[Duty[R]]) -> Job[R]:
        return self.jobs.get(kind, _NEVER_RUN)

    def failures(self, kind: type[Action]) -> int:
        return self.troubles[kind].count if kind in self.troubles else 0

    def has_lasted(self, clock: Timer, seconds: float, about: object = None) -> bool:
        return self.held.get((clock, about), -1.0) >= seconds

    def amend(self, record: Record, **changes: Any) -> WriteRecord:
        return WriteRecord(
            replace(record, serial=record.serial + 1, writer=self.me.name, **changes)
        )
