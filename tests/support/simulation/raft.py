"""etcd, reduced to what membership and durability depend on.

An entry exists only once a majority has it, and the others may lag. Unlike etcd, the model
removes any member that it is asked to, so the planner gets no help from strict reconfiguration.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

from etcd_bootstrap.errors import Conflict, EtcdError
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.member import Member
from etcd_bootstrap.formats.takeover import Claim


@dataclass(frozen=True)
class Log:
    token: str
    members: tuple[Member, ...]
    index: int = 1
    revision: int = 1
    writes: int = 0
    """One bit for each write."""
    removed: frozenset[int] = frozenset()
    term: int = 1
    wrong: bool = False
    """It was restored from data that the cluster never held."""
    claim: Claim = Claim()  # noqa: RUF009
    minor: tuple[int, int] = (3, 5)
    """The cluster version."""
    downgrading: bool = False

    @property
    def voters(self):
        return [member for member in self.members if not member.learner]


def cluster_id(log):
    return zlib.crc32(log.token.encode())


@dataclass(eq=False)
class Directory:
    disk_state: DiskState
    log: Log | None = None
    member_id: int = 0
    damaged: bool = False
    before: Log | None = None
    """`log` as it was one entry earlier."""
    unapplied: Unapplied | None = None
    offered: Log | None = None
    wrong: bool = False
    """Its database holds other data than its log gives."""
    parted_at: int = 0
    """The last revision that it shares with the others, if it has parted from them."""
    holds_log: bool = False
    """Whether its agent keeps what etcd deletes of its log."""
    purged_through: int = 0
    """The log up to this entry can no longer be shipped from here."""
    held_through: int = 0


@dataclass(frozen=True)
class Unapplied:
    """A stopped member's database and its longer log. They hold until it catches up with anyone."""

    at: Log
    database: Log
    whole: Log


class Raft:
    def __init__(self, world):
        self.world = world
        self._term, self._last_leader = 0, None
        self.leaders = {}
        """By token: the host that leads, and the hosts that follow it, itself included."""

    def elect(self):
        running = [host for host in self.world.etcds if host.etcd and not host.loading]
        for host in running:
            if any(
                host.etcd.member_id in other.etcd.log.removed and other.side == host.side
                for other in running
                if other.etcd and other.etcd.log.token == host.etcd.log.token
            ):
                host.exit("the member has been permanently removed", expelled=True)
        running = [host for host in running if host.etcd]
        incumbents = [leader for leader, _ in self.leaders.values()]
        self.leaders = {}
        for host in sorted(running, key=lambda h: (-h.etcd.log.index, h not in incumbents)):
            log = host.etcd.log
            flock = self.flock(host, running)
            if log.token not in self.leaders and self.has_majority(host, flock):
                self.leaders[log.token] = host, flock

    def flock(self, host, running):
        log = host.etcd.log
        # A member whose URL has the other scheme still dials its peers, which is enough.
        addresses = {(m.id, m.peer_url.replace("http:", "https:")) for m in log.members}
        return [
            other
            for other in running
            if other.side == host.side
            and other.etcd.log.token == log.token
            and other.etcd.log.index <= log.index
            and (other.etcd.member_id, other.machine.peer_url) in addresses
        ]

    def has_majority(self, host, flock):
        voters = {member.id for member in host.etcd.log.voters}
        present = {other.etcd.member_id for other in flock} & voters
        return host in flock and host.etcd.member_id in voters and 2 * len(present) > len(voters)

    def leader_of(self, host):
        leader, flock = self.leaders.get(host.etcd.log.token, (None, ())) if host.etcd else (0, ())
        return leader if host in flock else None

    def serves(self, host):
        leader = self.leader_of(host)
        return bool(leader) and any(m.id == host.etcd.member_id for m in leader.etcd.log.voters)

    def catch_up(self, host):
        leader = self.leader_of(host)
        if leader:
            host.etcd.log, host.ready = leader.etcd.log, leader.etcd.log.index > host.stuck_at
            if any(m.id == host.etcd.member_id and not m.name for m in host.etcd.log.members):
                self._edit(leader, host.etcd.member_id, name=host.machine.name)
                host.etcd.log = leader.etcd.log

    def commit(self, leader, **changes):
        old = leader.etcd.log
        voters = {member.id for member in old.voters}
        others = [h for h in self.leaders[old.token][1] if h.etcd.member_id in voters]
        others.remove(leader)
        self._term += leader is not self._last_leader
        self._last_leader = leader
        new = replace(old, index=old.index + 1, term=self._term, **changes)
        for host in [leader, *self.world.random.sample(others, len(voters) // 2)]:
            host.etcd.before, host.etcd.log = old, new
        self.world.remember(leader, old, new)
        return new

    def add(self, host, peer_url):
        leader = self.leader_for(host)
        log, flock = leader.etcd.log, self.leaders[leader.etcd.log.token][1]
        steady = {h.etcd.member_id for h in flock if self.world.now - h.started >= 5}
        if not {member.id for member in log.voters} <= steady:
            raise EtcdError("unhealthy cluster")
        if any(member.learner or member.peer_url == peer_url for member in log.members):
            raise EtcdError("too many learners, or the peer URL exists")
        member = Member(self.world.random.getrandbits(64), "", peer_url, learner=True)
        self.commit(leader, members=(*log.members, member))

    def promote(self, host, member_id):
        leader = self.leader_for(host, member_id)
        flock = self.leaders[leader.etcd.log.token][1]
        if not any(other.etcd.member_id == member_id and other.ready for other in flock):
            raise EtcdError("can only promote a learner which is in sync with the leader")
        self._edit(leader, member_id, learner=False)

    def readdress(self, host, member_id, peer_url):
        # As in etcd before 3.5.31, this promotes a learner.
        self._edit(self.leader_for(host, member_id), member_id, peer_url=peer_url, learner=False)

    def remove(self, host, member_id):
        leader = self.leader_for(host, member_id)
        log = leader.etcd.log
        members = tuple(member for member in log.members if member.id != member_id)
        new = self.commit(leader, members=members, removed=log.removed | {member_id})
        for other in self.leaders[log.token][1]:
            if other.etcd.member_id != member_id:
                other.etcd.log = new

    def move_leader(self, host, member_id):
        token = self.leader_for(host).etcd.log.token
        leader, flock = self.leaders[token]
        heir = next((other for other in flock if other.etcd.member_id == member_id), None)
        if leader is not host or heir is None:
            raise EtcdError("not leader, or bad transferee")
        heir.etcd.log = leader.etcd.log
        self.leaders[token] = heir, flock

    def write_claim(self, host, claim):
        leader = self.leader_for(host)
        log = leader.etcd.log
        if claim.by and claim.revision != log.claim.revision:
            raise Conflict
        self.commit(leader, claim=replace(claim, revision=log.index) if claim.by else Claim())

    def _edit(self, leader, member_id, **changes):
        members = leader.etcd.log.members
        edited = tuple(replace(m, **changes) if m.id == member_id else m for m in members)
        self.commit(leader, members=edited)

    def leader_for(self, host, member_id=None):
        if not self.serves(host):
            raise EtcdError("no leader")
        leader = self.leader_of(host)
        if member_id and all(member.id != member_id for member in leader.etcd.log.members):
            raise EtcdError("member not found")
        return leader
