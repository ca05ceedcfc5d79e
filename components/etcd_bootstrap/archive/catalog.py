"""What one listing of a store shows, and the one place that chooses among its objects.

It does no I/O. The planner, the drill, retention, `seed` and every command ask `Catalog.plan`.
`rules.recovery.sources` weighs that plan against the surviving members.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from etcd_bootstrap.archive import chains, ownership
from etcd_bootstrap.archive.plans import NEWEST, Goal, NoPlan, Origin, Plan
from etcd_bootstrap.formats.backup import REBUILT, REPLACED, SURVIVOR, Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.point import Point
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.status import Reached
from etcd_bootstrap.formats.words import moment


@dataclass(frozen=True)
class Range:
    """A stretch of one generation in which any revision can be restored."""

    origins: tuple[Origin, ...]
    """Oldest first."""
    end: Point

    @property
    def start(self) -> Point:
        return self.origins[0].point

    def __str__(self) -> str:
        since, until = math.ceil(self.start.time), math.floor(self.end.time)
        revisions = f"revisions {self.start.revision} to {self.end.revision}"
        return f"{moment(since)} to {moment(max(since, until))} ({revisions})"


@dataclass(frozen=True)
class Catalog:
    lineage: str
    """`backup.tag` of the cluster's."""
    listed: tuple[Backup, ...] = ()
    """Every backup in the store. Those that are not this cluster's are restored only by name."""
    backups: tuple[Backup, ...] = ()
    """The cluster's own, from the oldest data to the newest."""
    chunks: tuple[Chunk, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    restored: Origin | None = None
    """The first data of the current generation, if a restore made that and the store has it."""
    flaws: tuple[Flaw, ...] = ()
    reached: tuple[Reached, ...] = ()
    """What else is known of how far the cluster got, and when. It tells idle from unshipped."""

    @classmethod
    def of(
        cls,
        lineage: str,
        record: Record | None,
        backups: Sequence[Backup],
        log: Iterable[Chunk | Checkpoint] = (),
    ) -> Catalog:
        ours = [one for one in log if one.lineage == lineage]
        ended = record.restored.ended if record and record.restored else None
        return cls(
            lineage,
            tuple(sorted(backups)),
            tuple(ownership.own(record, backups, lineage)),
            tuple(sorted(one for one in ours if isinstance(one, Chunk))),
            tuple(sorted(one for one in ours if isinstance(one, Checkpoint))),
            _first_data(record, backups) if record else None,
            reached=(ended,) if ended else (),
        )

    def knowing(self, flaws: Iterable[Flaw] = (), reached: Iterable[Reached] = ()) -> Catalog:
        return replace(
            self, flaws=tuple(sorted({*self.flaws, *flaws})), reached=(*self.reached, *reached)
        )

    def plan(self, goal: Goal = NEWEST) -> Plan | NoPlan:
        if goal.key:
            return self._named(goal)
        if goal == NEWEST:
            return self._newest
        found = self._to_revision(goal.revision) if goal.revision else self._to_time(goal.time)
        if found:
            return replace(found, goal=goal)
        what = f"revision {goal.revision}" if goal.revision else moment(goal.time)
        return NoPlan(f"{what} cannot be restored. The store covers {self.coverage}")

    def plan_from(self, origin: Origin) -> Plan:
        """As far as the log goes on from there."""
        start = origin.point
        if not origin.takes_log:
            return Plan(self.lineage, origin, start, lacking=self.obstacle(start))
        chain = chains.following(self.chunks, start.generation, start.index, self._good_parts)
        last = self._good_parts.get(chain[-1], chain[-1].last) if chain else start.index
        mismatch = min(self._mismatches(origin), key=lambda flaw: flaw.good, default=None)
        if mismatch and mismatch.good < last:
            last = max(mismatch.good, start.index)
            chain = [chunk for chunk in chain if chunk.first <= last > start.index]
        whole = [chunk for chunk in chain if chunk.last <= last]
        revision = max([start.revision, *(chunk.revision for chunk in whole)])
        time = max(start.time, whole[-1].time) if whole else start.time
        end = Point(start.generation, last, revision, time)
        # One past the end counts if only entries that change no data lie between.
        checkpoints = (
            one
            for one in self.checkpoints
            if one.generation == start.generation and one.revision >= start.revision
            if one.index <= last or (one.revision == revision and not mismatch)
        )
        lacking = mismatch.reason if mismatch else self.obstacle(end)
        return Plan(self.lineage, origin, end, tuple(chain), tuple(checkpoints), lacking)

    @functools.cached_property
    def origins(self) -> tuple[Origin, ...]:
        """Those that are not known to be damaged, oldest first."""
        every = [*map(Origin.of, self.backups), *filter(None, [self.restored])]
        sound = (origin for origin in every if origin.key not in self.damaged)
        return tuple(sorted(sound, key=lambda origin: (origin.point, origin.point.time)))

    @functools.cached_property
    def damaged(self) -> frozenset[str]:
        """The keys of the objects whose bytes are bad."""
        return frozenset(flaw.key for flaw in self.flaws if not flaw.wrong)

    @property
    def last_backup(self) -> Backup | None:
        """The sound one with the newest data."""
        sound = (b for b in self.backups if b.key not in self.damaged)
        return max(sound, key=lambda b: (b.generation, b.revision, b.index, b.time), default=None)

    @functools.cached_property
    def ranges(self) -> tuple[Range, ...]:
        """Oldest first."""
        found: list[Range] = []
        for origin in (origin for origin in self.origins if origin.takes_log):
            start = origin.point
            last = found[-1] if found and found[-1].end.generation == start.generation else None
            end = last.end if last and start <= last.end else self.plan_from(origin).end
            # An election adds to the log of an idle cluster, which ships nothing.
            joined = last and (start.index <= last.end.index or start.revision == last.end.revision)
            earlier = found.pop().origins if joined else ()
            found.append(Range((*earlier, origin), end))
        return tuple(replace(r, end=replace(r.end, time=self.quiet_until(r.end))) for r in found)

    @property
    def coverage(self) -> str:
        return "; ".join(map(str, self.ranges[-3:])) or "no moment"

    def quiet_until(self, point: Point) -> float:
        """The last time at which the cluster is known to have had no later revision."""
        signs = [sign for sign in self._signs() if sign.generation == point.generation]
        overtaken = min((s.time for s in signs if s.revision > point.revision), default=math.inf)
        times = [s.seen for s in signs if s.revision == point.revision and s.seen <= overtaken]
        if overtaken == math.inf:
            # A stopped member's copy speaks for the cluster only if nothing shows more.
            copies = (b for b in self.backups if b.label in (REPLACED, SURVIVOR))
            place = point.generation, point.revision
            times += [b.time for b in copies if (b.generation, b.revision) == place]
        return max([point.time, *times])

    def obstacle(self, end: Point) -> str:
        """Why data that ends there cannot go on to the log's end, or nothing if it is that end."""
        ours = (chunk for chunk in self.chunks if chunk.generation == end.generation)
        later = (
            c for c in ours if (c.last > end.index if end.index else c.revision > end.revision)
        )
        first = next(later, None)
        if first is None:
            return ""
        if end.index and first.first > end.index + 1:
            return f"the log lacks entries {end.index + 1} to {first.first - 1}, before {first.key}"
        blamed = (f for f in self.flaws if f.key == first.key or f.wrong > end.index > 0)
        return next((flaw.reason for flaw in blamed), f"no sound snapshot leads to {first.key}")

    def passed_over(self, plan: Plan) -> str:
        """Why a backup with newer data than the plan gives is not used, or nothing."""
        end = plan.end.generation, plan.end.revision
        newer = {b.key for b in self.backups if (b.generation, b.revision) > end}
        return next((flaw.reason for flaw in self.flaws if flaw.key in newer), "")

    def furthest(self, generation: int) -> int:
        """The highest revision that anything shows of that generation."""
        return max((s.revision for s in self._signs() if s.generation == generation), default=0)

    def _signs(self) -> Iterator[Reached]:
        yield from self.reached
        live = (b for b in self.backups if b.label not in (REPLACED, SURVIVOR, *REBUILT))
        yield from (Reached(b.generation, b.revision, b.time, b.time) for b in live)
        yield from (Reached(c.generation, c.revision, c.time, c.time) for c in self.checkpoints)
        for chunk in self.chunks:
            yield Reached(chunk.generation, chunk.revision, chunk.time, 0.0)

    @functools.cached_property
    def _newest(self) -> Plan | NoPlan:
        if not self.origins:
            return NoPlan("every backup is damaged" if self.backups else "it has no backups")
        generation = self.origins[-1].point.generation
        ours = [origin for origin in self.origins if origin.point.generation == generation]
        best = None
        for origin in reversed([o for o in ours if o.point.index or o.takes_log]):
            plan = self.plan_from(origin)
            best = plan if best is None or plan.end.index > best.end.index else best
            if origin.takes_log and not plan.lacking:
                break
        # Where the index is not known, only a higher revision shows that there is more.
        unplaced = [origin for origin in ours if not (origin.point.index or origin.takes_log)]
        if best is None or (unplaced and unplaced[-1].point.revision > best.end.revision):
            best = self.plan_from(unplaced[-1])
        if self.chunks and self.chunks[-1].generation > generation and not best.lacking:
            later = self.chunks[-1].generation
            best = replace(best, lacking=f"the log of generation {later} has no snapshot")
        return best

    def _named(self, goal: Goal) -> Plan | NoPlan:
        backup = next((backup for backup in self.listed if backup.key == goal.key), None)
        if backup is None or backup.key in self.damaged:
            return NoPlan(f"{goal.key} is damaged or missing")
        origin = Origin.of(backup)
        return Plan(self.lineage, origin, origin.point, goal=goal)

    def _to_revision(self, revision: int) -> Plan | None:
        """A snapshot of that very revision comes last: it may have later leases and users."""
        origins = [origin for origin in self.origins if origin.takes_log]
        before = [origin for origin in origins if origin.point.revision < revision]
        plan = self._furthest_from(before) if before else None
        exact = next((origin for origin in origins if origin.point.revision == revision), None)
        if exact and not (plan and plan.end.revision >= revision):
            return self.plan_from(exact)
        return plan

    def _to_time(self, time: float) -> Plan | None:
        """The log has the last word on when a snapshot was taken."""
        later = [(chunk.generation, chunk.last) for chunk in self.chunks if chunk.time > time + 2]
        before = [
            origin
            for origin in self.origins
            if origin.takes_log and origin.point.time <= time
            if not later or (origin.point.generation, origin.point.index) < later[0]
        ]
        return self._furthest_from(before) if before else None

    def _furthest_from(self, origins: Sequence[Origin]) -> Plan:
        """From the last of them, unless that is under suspicion and the one before is not."""
        plan = self.plan_from(origins[-1])
        suspect = any(flaw.origin == plan.origin.key for flaw in self._mismatches(plan.origin))
        other = self.plan_from(origins[-2]) if suspect and len(origins) > 1 else plan
        return other if other.end > plan.end else plan

    @functools.cached_property
    def _good_parts(self) -> dict[Chunk, int]:
        damage = ((Chunk.parse(flaw.key), flaw) for flaw in self.flaws if not flaw.wrong)
        return {chunk: flaw.good for chunk, flaw in damage if chunk}

    def _mismatches(self, origin: Origin) -> list[Flaw]:
        """The replays that went wrong, and would from this origin too."""
        start = origin.point
        later = [
            flaw
            for flaw in self.flaws
            if flaw.wrong > start.index
            if (chunk := Chunk.parse(flaw.key)) and chunk.generation == start.generation
        ]
        # What goes wrong from two snapshots is the log's fault.
        both = len({flaw.origin for flaw in later}) > 1
        return [flaw for flaw in later if both or flaw.origin in ("", origin.key)]


def _first_data(record: Record, backups: Sequence[Backup]) -> Origin | None:
    restored = record.restored
    if restored is None:
        return None
    start = restored.start
    key = start.key if start else restored.source
    source = next((backup for backup in backups if backup.key == key), None)
    if source is None and (start is None or key):
        return None
    revision, size = start.revision if start else record.floor, source.size if source else 0
    point = Point(record.generation, 0, revision, restored.time)
    if start is None:  # The record does not say how to make it again, so no log can follow it.
        return Origin(point, record.config.version, key, size)
    return Origin(point, start.version, key, size, True, start.bump)
