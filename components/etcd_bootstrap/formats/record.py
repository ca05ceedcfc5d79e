"""The cluster record: who holds the data, and of which generation.

Every change is a compare-and-swap, made from evidence gathered after the record was read. So a
swap that succeeds proves that the evidence was judged against the current record.
"""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Optional

from etcd_bootstrap.formats.documents import stored_as
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.formats.status import Restored


class Role(enum.Enum):
    """A change is recorded before etcd is asked for it, and is never taken back.

    An agent may stall for any time between the two, so the call can still arrive later. The
    only way out of `PROMOTING` other than `VOTER` is removal, which makes a late call harmless.
    """

    LEARNER = "learner"
    PROMOTING = "promoting"
    VOTER = "voter"
    REMOVING = "removing"
    DISCARDING = "discarding"
    """A learner on its way out. Unlike `REMOVING`, it is certain to have no vote."""


@dataclass(frozen=True)
class RecordedMember:
    """One etcd member, bound to one data directory."""

    machine: Machine
    data_id: str = field(metadata=stored_as("nonce"))
    """From the data directory's ledger. A wiped disk has another, so it cannot take the seat.

    Empty for a member of etcd whose agent has not answered yet.
    """
    member_id: int
    role: Role = Role.VOTER
    founder: bool = False

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def leaving(self) -> bool:
        return self.role in (Role.REMOVING, Role.DISCARDING)

    @property
    def joining(self) -> bool:
        return self.role in (Role.LEARNER, Role.PROMOTING)


@dataclass(frozen=True)
class Source:
    """The data that a generation starts from: a key in the store, or a survivor's database."""

    generation: int
    revision: int
    time: float
    key: str = ""
    survivor: str = ""
    data_id: str = field(default="", metadata=stored_as("nonce"))

    @property
    def id(self) -> str:
        return self.key or f"{self.data_id}/{self.generation}"

    def __str__(self) -> str:
        return self.key or f"member {self.survivor}"


@dataclass(frozen=True)
class StartPlan:
    """The plan for the next generation. It can be redrawn until every seat has prepared."""

    token: str
    members: tuple[RecordedMember, ...] = field(metadata=stored_as("seats"))
    config: EtcdConfig
    source: Optional[Source] = None
    floor: int = 0
    """The revision to which the source is bumped."""
    blank: bool = False
    """With no source: each seat starts from an empty database, which is bumped too."""


@dataclass(frozen=True)
class Ending:
    """The generation must never run again. Each seat is to stop and promise so."""

    reason: str
    order: Optional[RestoreOrder] = field(default=None, metadata=stored_as("word"))


@dataclass(frozen=True)
class Replaced:
    """A machine that the steward gave up as broken."""

    name: str
    machine_id: str
    attempt: str
    """`View.attempt`: under other settings, or after any new order, it no longer counts."""


@dataclass(frozen=True)
class Record:
    lineage: str
    """Made at the founding, and the same through every restore."""
    config: EtcdConfig
    """The latest that a member has served with. Joiners start with it."""
    serial: int = 0
    writer: str = ""
    generation: int = 0
    """0 while forming. It rises with the founding and with each restore."""
    token: str = ""
    members: tuple[RecordedMember, ...] = field(default=(), metadata=stored_as("seats"))
    floor: int = 0
    ending: Optional[Ending] = None
    start_plan: Optional[StartPlan] = field(default=None, metadata=stored_as("charter"))
    turn: int = 0
    """The one member that may go down by choice. Only it, or its removal, ends the turn."""
    removed: tuple[int, ...] = ()
    """The latest members that etcd was seen to have removed."""
    retired: tuple[str, ...] = ()
    """Holders that left an `elastic` cluster as it shrank."""
    restored: Optional[Restored] = None
    passed_over: tuple[str, ...] = ()
    """Sources that a restore found damaged."""
    replaced: tuple[Replaced, ...] = ()
    """Those whose successors have yet to serve."""
    kept: tuple[str, ...] = ()
    """`elastic` holders that may have writes which a restore left out, and the store lacks."""
    backup_taken: int = 0
    """The `Orders.backup` that has been carried out. The backup itself may since have gone."""

    @property
    def live(self) -> bool:
        return self.generation > 0 and self.ending is None

    @property
    def rank(self) -> tuple[int, bool, int, str, str]:
        """Orders the copies that agents pass to each other."""
        draft = self.start_plan.token if self.start_plan else ""
        return self.generation, self.ending is not None, self.serial, self.writer, draft

    @property
    def voters(self) -> tuple[RecordedMember, ...]:
        return tuple(member for member in self.members if member.role is Role.VOTER)


def founding_member(machine: Machine, data_id: str, token: str) -> RecordedMember:
    """etcd derives a founder's ID from its peer URL and the token; so do we."""
    digest = hashlib.sha1((machine.peer_url + token).encode(), usedforsecurity=False).digest()
    return RecordedMember(machine, data_id, int.from_bytes(digest[:8], "big"), founder=True)


def initial_cluster(members: Iterable[RecordedMember]) -> str:
    return ",".join(f"{member.name}={member.machine.peer_url}" for member in members)


def member_with_data(members: Iterable[RecordedMember], data_id: str) -> RecordedMember | None:
    return next((member for member in members if data_id and member.data_id == data_id), None)
