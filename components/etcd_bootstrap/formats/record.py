"""The cluster record: who holds the data, and of which generation.

Every change is a compare-and-swap, made from evidence gathered after the record was read. So a
swap that succeeds proves that the evidence was judged against the current record.
"""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Optional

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
class Seat:
    """One etcd member, bound to one data directory."""

    machine: Machine
    nonce: str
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
    nonce: str = ""

    @property
    def id(self) -> str:
        return self.key or f"{self.nonce}/{self.generation}"

    def __str__(self) -> str:
        return self.key or f"member {self.survivor}"


@dataclass(frozen=True)
class Charter:
    """The plan for the next generation. It can be redrawn until every seat has prepared."""

    token: str
    seats: tuple[Seat, ...]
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
    word: Optional[RestoreOrder] = None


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
    seats: tuple[Seat, ...] = ()
    floor: int = 0
    ending: Optional[Ending] = None
    charter: Optional[Charter] = None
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
        draft = self.charter.token if self.charter else ""
        return self.generation, self.ending is not None, self.serial, self.writer, draft

    @property
    def voters(self) -> tuple[Seat, ...]:
        return tuple(seat for seat in self.seats if seat.role is Role.VOTER)


def founding_seat(machine: Machine, nonce: str, token: str) -> Seat:
    """etcd derives a founder's ID from its peer URL and the token; so do we."""
    digest = hashlib.sha1((machine.peer_url + token).encode(), usedforsecurity=False).digest()
    return Seat(machine, nonce, int.from_bytes(digest[:8], "big"), founder=True)


def initial_cluster(seats: Iterable[Seat]) -> str:
    return ",".join(f"{seat.name}={seat.machine.peer_url}" for seat in seats)


def seat_of(seats: Iterable[Seat], nonce: str) -> Seat | None:
    return next((seat for seat in seats if nonce and seat.nonce == nonce), None)
