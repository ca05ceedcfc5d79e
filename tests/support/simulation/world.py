"""Machines, a network, a store and a client, advanced a second at a time from one seed."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from random import Random

from etcd_bootstrap.errors import Conflict, EtcdError, PlatformError
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.encoding import PLAIN
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import BackupPolicy, EtcdConfig, Settings, Timeouts, Topology
from etcd_bootstrap.rules import planner
from etcd_bootstrap.rules.model.view import Errors
from etcd_bootstrap.rules.takeover import config
from tests.support.simulation import minors
from tests.support.simulation.cloud import Cloud
from tests.support.simulation.promises import Promises
from tests.support.simulation.raft import Raft

TIMEOUTS = Timeouts(
    not_found=6.0,
    learner=10.0,
    gather=6.0,
    trial=15.0,
    frozen=8.0,
    broken=25.0,
    drill=20.0,
    inspect=5.0,
    checkpoint=3.0,
)
SHIPPED = BackupPolicy(interval=30.0, retention=60.0, continuous=True, fixed=True)
_EPOCH = 1_800_000_000


@dataclass
class Store:
    record: Record | None = None
    founded: Record | None = None
    orders: Orders = field(default_factory=Orders)
    backups: dict = field(default_factory=dict)
    """Each backup's log, or None if it is damaged."""
    stored_at: dict = field(default_factory=dict)
    """When each backup was really stored."""
    chunks: dict = field(default_factory=dict)
    """Each chunk's state, as `archive` names them."""
    checkpoints: list = field(default_factory=list)
    proof: Proof | None = None
    clock: int = 0
    """Seconds by which its clock is ahead."""
    ever_failed: bool = False
    """A fault may have kept a survivor's copy out of it."""
    records_lost: int = 0
    statuses: dict = field(default_factory=dict)
    state: str = "up"
    """Or `down`; `lossy`, which loses its replies; `near`, which only side 0 reaches."""

    def add(self, backup, log, now):
        self.backups[backup], self.stored_at[backup] = log, now


class _NoAnswer(dict):
    def get(self, *_):
        return "no answer"


class World:
    def __init__(
        self, seed=0, size=3, topology="stable", store=True, reuses_names=False, ships=False
    ):
        """With `ships` the agents have duties, and clocks of their own. Without, only a fault
        takes a backup."""
        self.ships, self.history, self.second_store = ships, {}, Store()
        self.random = Random(seed)
        self.now = self.changes = self.faults = 0
        self.hasty = False
        """Whether agents stall between their steps, and hear of new settings late."""
        self.dies_after_acting = self.idle = self.changes_minor = False
        self.froze_a_trial = False
        """Whether an etcd froze with new settings on trial, so that they get the blame."""
        self.cut_short = False
        """Whether the seed ended at a limit of the promises."""
        self.transcript: list[str] = []
        self.errors = Errors("no answer", "no answer", peers=_NoAnswer())
        self.hosts, self.alarms, self.disagreements = [], (), ()
        self.guests, self.old_has_agents = [], False
        self.inventory = self.registered = None
        self.grants = {}
        """By token: the rights that the agents have set in that generation's data."""
        """The names that DNS and the balancer have."""
        self.given = []
        """The orders to restore that an operator really gave."""
        self.store = Store() if store else None
        self.raft, self.promises = Raft(self), Promises(self)
        self.webhook = None
        self.platform = Cloud(self, can_replace=store, reuses_names=reuses_names)
        self.elastic = topology == "elastic"
        self._numbers = itertools.count()
        self.settings = Settings(
            "etcd", size, EtcdConfig("3.5.30"), Topology(topology), timeouts=TIMEOUTS
        )
        if ships:
            self.now = _EPOCH
            self.settings = replace(self.settings, backups=SHIPPED)
        self.publish(agent="first")

    @property
    def etcds(self):
        """All that can run an etcd."""
        return [*self.hosts, *self.guests] if self.guests else self.hosts

    def fresh(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def publish(self, **changes):
        size = changes.get("size", self.settings.size)
        members = () if self.elastic else self.platform.declare(size)
        # `keys` stands in for the document's fingerprint.
        self.settings = replace(self.settings, members=members, keys=self.fresh("v"), **changes)
        self.changes += 1

    def disturb(self):
        """After a fault."""
        self.faults += 1
        self.changes += 1
        self.raft.elect()

    def tick(self):
        self.now += 1
        self.platform.tick()
        for guest in self.guests:
            guest.tick()
        hosts = list(self.hosts)
        if self.hasty:
            self.random.shuffle(hosts)
        for host in hosts:
            if host.loading:
                host.load()
            if host.powered and not host.dud and host.asleep_until <= self.now:
                self._run(host)
                if self.now % 2:
                    host.publish()
        if self.changes_minor and self.now % 4 == 0:
            minors.decide(self)
        if not self.idle:
            self._write()
        for host in self.hosts if self.ships else ():
            if host.powered and not host.dud and host.asleep_until <= self.now:
                host.jobs.tick()
        if self.webhook:
            self.webhook.tick()

    def remember(self, leader, *logs):
        """What the cluster held at each entry."""
        for log in logs:
            self.history.setdefault((leader.etcd.disk_state.identity.generation, log.index), log)

    def _run(self, host):
        lag = self.hasty and self.random.random() < 0.5
        if host.settings is not self.settings and not lag:
            host.settings, host.seen = self.settings, -1
        at_rest = host.seen == self.changes and not host.reading and not host.planned
        retrying = host.step and "last try" in host.step.reason
        if self.ships and (host.jobs.news or self.now % 3 == 0):
            at_rest = host.jobs.news = False
        if (
            at_rest
            and not retrying
            and (self.now % 5 or (host.step.state == planner.SERVING and self.now % 15))
        ):
            return
        while True:
            host.advance()
            self.promises.check()
            if not (host.reading or host.planned):
                return
            if self.hasty and self.random.random() < 0.1:
                host.asleep_until = self.now + self.random.choice((1, 1, 1, 2, 3, 8, 25))
                return

    def _write(self):
        for leader, _ in list(self.raft.leaders.values()):
            log = leader.etcd.log
            bit = self.promises.next_write()
            self.promises.acknowledge(
                self.raft.commit(leader, revision=log.revision + 1, writes=log.writes | bit)
            )

    def acted(self, host):
        if self.dies_after_acting:
            host.crash()

    def say(self, host, sentence):
        if sentence != host.said:
            host.said = sentence
            self.transcript.append(f"{host.machine.name}: {sentence}")

    def directories(self):
        disks = self.platform.disks.values()
        return [disk.directory for disk in disks if disk.directory and not disk.destroyed]

    def reaches_store(self, host):
        return self.store.state != "down" and not (self.store.state == "near" and host.side)

    def swap(self, host, expected, record):
        if not self.reaches_store(host):
            raise PlatformError("the store does not answer")
        if self.store.record is not expected:
            raise Conflict
        self.promises.recording(host, record)
        self.store.record = record
        if self.store.state == "lossy":
            raise PlatformError("the reply was lost")

    def back_up(self, label, host, encoding=PLAIN):
        if not (self.reaches_store(host) and self.raft.serves(host)):
            raise EtcdError("the backup failed")
        log, identity = self.raft.leader_of(host).etcd.log, host.etcd.disk_state.identity
        version = minors.downgrade_to(host) and minors.storage_version(host)
        version = version or host.etcd.disk_state.config.version
        backup = Backup(identity.generation, log.revision, self.now, version, label)
        if self.ships:
            backup = replace(
                backup, time=int(host.time), lineage=tag(identity.lineage), index=log.index
            )
            backup = backup.stored_as(encoding, host.disk.space.database)
            self.remember(host, log)
        self.store.add(backup, log, self.now)
        return backup

    def order(self, **changes):
        """With no store, on the first machine that runs."""
        target = self.store or next((host for host in self.hosts if host.powered), None)
        if target:
            self.given.append(changes.get("restore"))
            target.orders = replace(target.orders, serial=next(self._numbers), **changes)
            self.changes += 1

    def members(self):
        """The hosts that serve."""
        return [host for host in self.hosts if self.raft.serves(host)]

    def converged(self):
        members, settings = self.members(), self.settings
        if len(members) != settings.size:
            return False
        names = {member.name for member in settings.members}
        return all(
            host.step
            and host.step.state == planner.SERVING
            and host.seen == self.changes
            and host.settings is settings
            and host.ends_at is None
            and not host.etcd.parted_at
            and len(host.etcd.log.members) == settings.size
            and not any(member.plain for member in host.etcd.log.members)
            and config.without_guests(host.etcd.disk_state.config) == settings.etcd
            and host.bundle == settings.agent
            and (host.template == settings.template or not self.platform.can_replace)
            and (self.elastic or host.machine.name in names)
            for host in members
        )
