"""What a store can give back: its backups, and any moment that its log covers."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.archive import rebuilding
from etcd_bootstrap.archive.chunks import list_chunks
from etcd_bootstrap.archive.rebuilding import END, Goal, Rebuilt, TooNew
from etcd_bootstrap.archive.taking import list_backups
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.chains import Range
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.status import Reached
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.prose import moment
from etcd_bootstrap.rules.recovery import strays
from etcd_bootstrap.stores.base import Store

Tools = Callable[[Backup], Path]
"""Gives the folder of an etcd that can replay onto the backup."""


class Unreachable(AgentError):
    """The store does not hold the data of that point."""


@dataclass(frozen=True)
class Archive:
    store: Store
    lineage: str
    backups: list[Backup]
    """The cluster's own, from the oldest data to the newest."""
    chunks: list[Chunk]

    @classmethod
    def read(cls, store: Store, record: Record | None) -> Archive:
        """With no record, as in a `copy_to`, it is of the cluster that wrote last."""
        every = list_backups(store)
        named = [backup for backup in every if backup.lineage]
        latest = max(named, key=lambda backup: backup.time).lineage if named else ""
        lineage = tag(record.lineage) if record else latest
        own = (b for b in strays.without(record, every) if b.lineage in ("", lineage))
        chunks = list_chunks(store, lineage) if lineage else []
        return cls(store, lineage, [backup for backup in own if backup.generation], chunks)

    @property
    def ranges(self) -> list[Range]:
        return chains.ranges(self.backups, self.chunks)

    def make(
        self, goal: Goal, tools: Tools, target: Path, known: Iterable[Reached] = ()
    ) -> Rebuilt:
        """Put exactly that point in `target`, or say why not.

        A log ends early both when the cluster is idle and when it is not shipped. `known` tells.
        """
        bases, around = self._bases(goal)
        end = around.generation, around.revision
        unshipped = [far.revision for far in known if (far.generation, far.revision) > end]
        if unshipped and not goal.revision and goal.time > math.ceil(around.time):
            gap = chains.obstacle(self.chunks, around.generation, around.index, ())
            raise Unreachable(
                f"{moment(goal.time)} cannot be restored: the cluster reached revision "
                f"{max(unshipped)}, and the store covers only {describe(around)}"
                + (gap and f": {gap}")
            )
        rebuilt = self._from_one_of(bases, goal, tools, target)
        reached = rebuilt.backup.revision
        covered = max(math.ceil(rebuilt.time), chains.usable_from(rebuilt.backup))
        idle = any(base.revision == reached for base in around.bases if base not in bases)
        cut_short = rebuilt.obstacle and goal.time > covered and not idle
        if reached < goal.revision if goal.revision else cut_short:
            target.unlink()
            why = f": {rebuilt.obstacle}" if rebuilt.obstacle else ""
            raise Unreachable(f"the log goes only as far as revision {reached}{why}")
        return rebuilt

    def make_newest(self, tools: Tools, target: Path) -> Rebuilt:
        """The log's end or, where that is no newer, the last backup as it is."""
        if not self.backups:
            raise Unreachable("it has no backups")
        last, bases = self.backups[-1], chains.bases(self.backups, self.backups[-1].generation)
        chain = chains.following(self.chunks, last.generation, bases[-1].index) if bases else []
        if chain and (
            chain[-1].last > last.index if last.index else chain[-1].revision > last.revision
        ):
            return self._from_one_of(bases, END, tools, target)
        files.write(target, snapshot.verified(self.store.download(last.key)))
        obstacle = (
            chains.obstacle(self.chunks, last.generation, last.index, ()) if last.index else ""
        )
        return Rebuilt(last, last.time, 0, obstacle, ())

    def _bases(self, goal: Goal) -> tuple[list[Backup], Range]:
        """Those from which it may be reached, and their range."""
        ranges = self.ranges
        for each in reversed(ranges):
            if goal.revision:
                # One of that very revision may have later leases, users and compactions.
                bases = [base for base in each.bases if base.revision < goal.revision]
                bases = bases or [b for b in each.bases[:1] if b.revision == goal.revision]
            else:
                bases = [base for base in each.bases if chains.usable_from(base) <= goal.time]
            if bases and (goal.revision or each is ranges[-1] or goal.time <= math.ceil(each.time)):
                return bases, each
        what = f"revision {goal.revision}" if goal.revision else moment(goal.time)
        covered = "; ".join(map(describe, ranges[-3:])) or "no moment"
        raise Unreachable(f"{what} cannot be restored. The store covers {covered}")

    def _from_one_of(self, bases: list[Backup], goal: Goal, tools: Tools, target: Path) -> Rebuilt:
        """The newest that will do."""
        reasons = []
        for base in reversed(bases):
            try:
                rebuilt = rebuilding.rebuild(self.store, base, tools(base), target, goal)
            except (TooNew, Damaged) as error:
                reasons.append(f"{base.key}: {error}")
                continue
            # An earlier base must get as far as the damaged one that it stands in for.
            behind = rebuilt.backup.revision < bases[-1].revision
            obstacle = rebuilt.obstacle or (reasons[0] if behind and reasons else "")
            return dataclasses.replace(rebuilt, obstacle=obstacle)
        raise Unreachable(f"no backup leads to that point ({'; '.join(reasons[:3])})")


def describe(each: Range) -> str:
    revisions = f"revisions {each.bases[0].revision} to {each.revision}"
    return f"{moment(each.since)} to {moment(math.ceil(each.time))} ({revisions})"
