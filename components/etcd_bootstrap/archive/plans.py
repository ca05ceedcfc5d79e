"""What to restore, and from which objects: a catalog takes a `Goal` and answers with a `Plan`."""

from __future__ import annotations

import math
from dataclasses import dataclass

from etcd_bootstrap.formats.backup import REBUILT, Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.point import Point


@dataclass(frozen=True)
class Goal:
    """Give at most one field. With none, it is the newest data."""

    time: float = math.inf
    revision: int = 0
    key: str = ""
    """Exactly this backup, with no log."""


NEWEST = Goal()


@dataclass(frozen=True)
class Origin:
    """The data from which a restore starts."""

    point: Point
    version: str
    key: str
    """Its file in the store. Empty for a generation that began with no data."""
    size: int = 0
    """About how many bytes its database has."""
    takes_log: bool = False
    """Whether the log can be replayed onto it."""
    bump: int | None = None
    """Set only for the data with which a restore began a generation. That data is the file with its
    revision raised by this much. The index in the file then belongs to another generation's log."""

    @classmethod
    def of(cls, backup: Backup) -> Origin:
        # The time in a backup's name is rounded down, so add a second.
        point = Point(backup.generation, backup.index, backup.revision, backup.time + 1)
        takes_log = bool(backup.index) and backup.label not in REBUILT
        return cls(point, backup.version, backup.key, backup.database_size, takes_log)

    def __str__(self) -> str:
        return self.key or "an empty database"


@dataclass(frozen=True)
class Plan:
    lineage: str
    origin: Origin
    end: Point
    """The furthest point that the chunks reach without a gap or known bad data."""
    chunks: tuple[Chunk, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    """The checkpoints with which the replay is compared, in order."""
    lacking: str = ""
    """Why the plan ends before the log does, as a clause. Empty if it does not."""
    goal: Goal = NEWEST
    stop: float = math.inf
    """The entry at which the result is taken, once the goal's time has been found in the log."""


@dataclass(frozen=True)
class NoPlan:
    reason: str
