"""Carrying out a plan. It ends in one of three ways: done, bad data, or a local fault.

etcd cannot undo an entry. So when a check fails, the replay starts again from the origin and stops
at the last good point.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Union

from etcd_bootstrap.archive import feed
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NEWEST, Goal, Origin, Plan
from etcd_bootstrap.archive.replaying import Mismatch, Pass, Replayed
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import bolt, replay, snapshot
from etcd_bootstrap.formats.backup import POINT, REPLAYED, Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.encoding import PLAIN
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.point import Point
from etcd_bootstrap.host import files

Tools = Callable[[str], Path]
"""Given the version that wrote some data, returns the folder of an etcd of that minor version."""


@dataclass(frozen=True)
class Done:
    point: Point
    backup: Backup
    """The name of the result, as it is: neither compressed nor encrypted."""
    entries: int = 0
    """The number of entries that were replayed."""
    matched: Checkpoint | None = None
    """The last checkpoint whose hash the replay matched. It can lie past `point`."""


@dataclass(frozen=True)
class BadData:
    flaw: Flaw
    good: Done | None = None
    """The last good point, which the target then holds. None if the origin itself is bad."""


@dataclass(frozen=True)
class LocalFault:
    """A failure that says nothing about the data: no room, no etcd, or no answer from the store."""

    reason: str


Outcome = Union[Done, BadData, LocalFault]


def run(plan: Plan, archive: Archive, tools: Tools, target: Path) -> Outcome:
    """Carry out the plan into the file `target`, a database that may lack the hash at its end.

    The only exception that it raises is `feed.PastTheGoal`.
    """
    try:
        outcome = _run(plan, archive, tools, target)
    except Damaged as error:
        outcome = BadData(Flaw(plan.origin.key, f"{plan.origin} is damaged: {error}"))
    except (AgentError, OSError) as error:
        outcome = LocalFault(str(error))
    finally:
        _download_path(target).unlink(missing_ok=True)
    if not (isinstance(outcome, Done) or (isinstance(outcome, BadData) and outcome.good)):
        discard(target)
    return outcome


@contextlib.contextmanager
def started(
    origin: Origin, archive: Archive, tools: Path, target: Path
) -> Iterator[tuple[replay.Replayer, int]]:
    """Yield a replaying etcd that holds the origin, and the last entry of the log that it holds."""
    file = _download_path(target)
    _fetch(origin, archive, tools, file)
    start = origin.point.index
    if origin.takes_log and origin.bump is None:
        start = max(start, bolt.consistent_index(file))
    with replay.replaying(tools, file, target, bool(origin.key), origin.bump or 0) as etcd:
        file.unlink()
        yield etcd, start


def discard(target: Path) -> None:
    """Delete what `run` made, or left behind in a crash."""
    replay.discard(target)
    _download_path(target).unlink(missing_ok=True)


def version_for(written_by: str, preferred: Iterable[str]) -> str:
    """Return the version of etcd that is to replay a log, one of `preferred` if possible.

    A log is replayed by the minor version that wrote it.
    """
    minor = versions.minor(written_by)
    fitting = (version for version in preferred if versions.minor(version) == minor)
    # A backup taken during a downgrade has the version X.Y.0, whichever patch release wrote it.
    fallback = str(versions.newest(minor)) if written_by.endswith(".0") else written_by
    return next(fitting, fallback)


def _run(plan: Plan, archive: Archive, tools: Tools, target: Path) -> Outcome:
    origin = plan.origin
    backup = Backup.parse(origin.key) if origin.bump is None else None
    # With nothing to replay or check, a download is enough. A goal with a revision always needs
    # etcd, since only etcd can tell whether the snapshot is already past that revision.
    if backup and not (plan.chunks or plan.checkpoints or plan.goal.revision):
        files.write(target, snapshot.verified(archive.read(origin.key)))
        return Done(origin.point, replace(backup.stored_as(PLAIN, 0), size=target.stat().st_size))
    folder = tools(origin.version)
    flaw = None
    each_block_after = math.inf
    while True:
        try:
            replayed = _replay(plan, archive, folder, target, each_block_after)
            break
        except Mismatch as found:
            if found.in_a_block and each_block_after == math.inf:
                # Replay again and check each block, to find where the mismatch begins.
                each_block_after = found.flaw.good
            else:
                # Replay again, only as far as the last good entry.
                flaw, each_block_after = found.flaw, math.inf
                earlier = tuple(c for c in plan.checkpoints if c.index <= found.flaw.good)
                plan = replace(plan, end=replace(plan.end, index=flaw.good), checkpoints=earlier)
    name = _result_name(
        plan.goal, replayed.point, origin.version, plan.lineage, target.stat().st_size
    )
    done = Done(replayed.point, name, replayed.entries, replayed.matched)
    flaw = flaw or replayed.damage
    return BadData(flaw, done) if flaw else done


def _replay(
    plan: Plan, archive: Archive, tools: Path, target: Path, each_block_after: float
) -> Replayed:
    with started(plan.origin, archive, tools, target) as (etcd, start):
        return Pass(plan, etcd, start, each_block_after).run(feed.items(plan, archive, start))


def _result_name(goal: Goal, point: Point, version: str, lineage: str, size: int) -> Backup:
    label = REPLAYED if goal == NEWEST else POINT
    numbers = point.generation, point.revision, int(point.time)
    return Backup(*numbers, version, label, size, lineage, point.index)


def _download_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.base{files.PARTIAL}")


def _fetch(origin: Origin, archive: Archive, tools: Path, file: Path) -> None:
    if origin.key:
        files.write_scratch(file, archive.read(origin.key))
    else:
        replay.empty_database(tools, file)
