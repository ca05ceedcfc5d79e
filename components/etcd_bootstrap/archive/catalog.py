"""What one listing of a store shows, and which of its objects a restore starts from.

`Catalog.plan` is the one place that chooses. It does no I/O. The planner, the drill, retention,
`seed` and every command ask it. `rules.recovery.sources` then weighs its plan against the data of
the surviving members.

A plan is an *origin*, which is the data to start from, and the chunks of log to replay onto it. The
origins are:
- the cluster's own backups, except those known to be damaged. Another cluster's backups, and files
  that an operator brought, are restored only by name. So is a copy of the data that a restore
  replaced: nothing has checked it, and it may be the very data that the restore found wrong.
- the data with which a restore began the current generation, if the store has it.
No log is replayed onto a backup whose name has no log index, or onto the result of another replay.
A replay ends at the first gap in the log, or at the last good entry before known bad data.

The goal decides which origin is taken:
- The newest data, which is the default: only the latest generation that has an origin counts. Its
  newest origin is taken, unless the log leads further from an older one. A backup with no log index
  is taken only if it has a higher revision than that plan reaches, or if there is nothing else.
- A revision: the newest origin below that revision, and the log. A snapshot of exactly that
  revision is taken only if the log does not lead there.
- A time: the newest origin from before that time, and the log.
- A key: exactly that backup, whichever cluster took it, with no log.

If a replay for a revision or a time went wrong and its snapshot may be to blame, the origin before
that snapshot is taken, provided that the log leads further from it.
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
from etcd_bootstrap.formats.encoding import Encoding
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.point import Point
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.status import Reached
from etcd_bootstrap.formats.words import moment


@dataclass(frozen=True)
class Range:
    """A stretch of one generation in which any revision can be restored."""

    origins: tuple[Origin, ...]
    """The origins within the range, oldest first."""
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
    """One cluster's backups and log in a store, and what is known to be wrong with them."""

    lineage: str
    """The `backup.tag` of the cluster's lineage."""
    listed: tuple[Backup, ...] = ()
    """Every backup in the store. Those that are not this cluster's are restored only by name."""
    backups: tuple[Backup, ...] = ()
    """The cluster's own backups, from the oldest data to the newest."""
    chunks: tuple[Chunk, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    restored: Origin | None = None
    """The data with which a restore began the current generation, if the store has it."""
    flaws: tuple[Flaw, ...] = ()
    reached: tuple[Reached, ...] = ()
    """Evidence from outside the listing of which revision the cluster had, and when. It tells a
    cluster that was idle from one whose writes were not shipped."""

    @classmethod
    def of(
        cls,
        lineage: str,
        record: Record | None,
        backups: Sequence[Backup],
        log: Iterable[Chunk | Checkpoint] = (),
    ) -> Catalog:
        ours = [item for item in log if item.lineage == lineage]
        ended = record.restored.ended if record and record.restored else None
        return cls(
            lineage,
            tuple(sorted(backups)),
            tuple(ownership.own(record, backups, lineage)),
            tuple(sorted(item for item in ours if isinstance(item, Chunk))),
            tuple(sorted(item for item in ours if isinstance(item, Checkpoint))),
            _first_data(record, backups) if record else None,
            reached=(ended,) if ended else (),
        )

    def with_findings(self, flaws: Iterable[Flaw] = (), reached: Iterable[Reached] = ()) -> Catalog:
        """Return a copy that also has these flaws, and this evidence of revisions reached."""
        return replace(
            self, flaws=tuple(sorted({*self.flaws, *flaws})), reached=(*self.reached, *reached)
        )

    def opened_by(self, key_ids: Iterable[str]) -> Catalog:
        """Return a copy without the backups and chunks that need some other encryption key."""
        held = {"", *key_ids}
        return replace(
            self,
            backups=tuple(backup for backup in self.backups if backup.encoding.key_id in held),
            chunks=tuple(chunk for chunk in self.chunks if chunk.encoding.key_id in held),
        )

    @functools.cached_property
    def encodings(self) -> frozenset[Encoding]:
        """Those of the cluster's own backups and log, and of the files that operators brought."""
        brought = (backup for backup in self.listed if not backup.generation)
        stored: list[Backup | Chunk] = [*self.backups, *brought, *self.chunks]
        return frozenset(item.encoding for item in stored)

    @property
    def key_ids(self) -> frozenset[str]:
        """The encryption keys that those need."""
        return frozenset(encoding.key_id for encoding in self.encodings) - {""}

    def plan(self, goal: Goal = NEWEST) -> Plan | NoPlan:
        """Return the plan for the goal, or why there is none. See the top of this file."""
        if goal.key:
            return self._by_key(goal)
        if goal == NEWEST:
            return self._newest
        found = self._to_revision(goal.revision) if goal.revision else self._to_time(goal.time)
        if found:
            return replace(found, goal=goal)
        what = f"revision {goal.revision}" if goal.revision else moment(goal.time)
        return NoPlan(f"{what} cannot be restored. The store covers {self.coverage}")

    def plan_from(self, origin: Origin) -> Plan:
        """Return the plan that replays as much of the log as it can onto this origin."""
        start = origin.point
        if not origin.takes_log:
            return Plan(self.lineage, origin, start, lacking=self.obstacle(start))
        chain = chains.following(
            self.chunks, start.generation, start.index, self._last_good_entries
        )
        last = self._last_good_entries.get(chain[-1], chain[-1].last) if chain else start.index
        mismatch = min(self._mismatches(origin), key=lambda flaw: flaw.good, default=None)
        if mismatch and mismatch.good < last:
            last = max(mismatch.good, start.index)
            chain = [chunk for chunk in chain if chunk.first <= last > start.index]
        whole = [chunk for chunk in chain if chunk.last <= last]
        revision = max([start.revision, *(chunk.revision for chunk in whole)])
        time = max(start.time, whole[-1].time) if whole else start.time
        end = Point(start.generation, last, revision, time)
        # A checkpoint past the end still applies, if the entries in between raise no revision.
        checkpoints = (
            checkpoint
            for checkpoint in self.checkpoints
            if checkpoint.generation == start.generation and checkpoint.revision >= start.revision
            if checkpoint.index <= last or (checkpoint.revision == revision and not mismatch)
        )
        lacking = mismatch.reason if mismatch else self.obstacle(end)
        return Plan(self.lineage, origin, end, tuple(chain), tuple(checkpoints), lacking)

    @functools.cached_property
    def origins(self) -> tuple[Origin, ...]:
        """The origins that are not known to be damaged, oldest first."""
        every = [*map(Origin.of, self._trusted), *filter(None, [self.restored])]
        sound = (origin for origin in every if origin.key not in self.damaged)
        return tuple(sorted(sound, key=lambda origin: (origin.point, origin.point.time)))

    @functools.cached_property
    def damaged(self) -> frozenset[str]:
        """The keys of the objects whose bytes are bad."""
        return frozenset(flaw.key for flaw in self.flaws if not flaw.wrong)

    @property
    def last_backup(self) -> Backup | None:
        """The backup with the newest data, among those that are origins."""
        sound = (b for b in self._trusted if b.key not in self.damaged)
        return max(sound, key=lambda b: (b.generation, b.revision, b.index, b.time), default=None)

    @functools.cached_property
    def ranges(self) -> tuple[Range, ...]:
        """The stretches in which any revision can be restored, oldest first."""
        found: list[Range] = []
        for origin in (origin for origin in self.origins if origin.takes_log):
            start = origin.point
            last = found[-1] if found and found[-1].end.generation == start.generation else None
            end = last.end if last and start <= last.end else self.plan_from(origin).end
            # The same revision joins two ranges too: an election raises the index of an idle
            # cluster, and no chunk is shipped for that.
            joined = last and (start.index <= last.end.index or start.revision == last.end.revision)
            earlier = found.pop().origins if joined else ()
            found.append(Range((*earlier, origin), end))
        return tuple(replace(r, end=replace(r.end, time=self.idle_until(r.end))) for r in found)

    @property
    def coverage(self) -> str:
        """The last three ranges in words, for messages."""
        return "; ".join(map(str, self.ranges[-3:])) or "no moment"

    def idle_until(self, point: Point) -> float:
        """Return the last time at which the point's revision is known to have been the newest."""
        evidence = [
            reached for reached in self._evidence() if reached.generation == point.generation
        ]
        next_write_at = min(
            (r.time for r in evidence if r.revision > point.revision), default=math.inf
        )
        times = [
            r.seen for r in evidence if r.revision == point.revision and r.seen <= next_write_at
        ]
        if next_write_at == math.inf:
            # A stopped member may have been behind, so a copy of its data counts as evidence only
            # if nothing shows a later revision.
            copies = (b for b in self.backups if b.label in (REPLACED, SURVIVOR))
            place = point.generation, point.revision
            times += [b.time for b in copies if (b.generation, b.revision) == place]
        return max([point.time, *times])

    def obstacle(self, end: Point) -> str:
        """Return why the log cannot be replayed beyond `end`, or "" if it has nothing later."""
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
        """Return why a backup with newer data than the plan gives is not used, or ""."""
        end = plan.end.generation, plan.end.revision
        newer = {b.key for b in self.backups if (b.generation, b.revision) > end}
        return next((flaw.reason for flaw in self.flaws if flaw.key in newer), "")

    def furthest(self, generation: int) -> int:
        """Return the highest revision that the generation is known to have reached."""
        return max((r.revision for r in self._evidence() if r.generation == generation), default=0)

    @property
    def _trusted(self) -> list[Backup]:
        return [backup for backup in self.backups if backup.label != REPLACED]

    def _evidence(self) -> Iterator[Reached]:
        """Yield all that shows which revision the running cluster had, and when."""
        yield from self.reached
        live = (b for b in self.backups if b.label not in (REPLACED, SURVIVOR, *REBUILT))
        yield from (Reached(b.generation, b.revision, b.time, b.time) for b in live)
        yield from (Reached(c.generation, c.revision, c.time, c.time) for c in self.checkpoints)
        for chunk in self.chunks:
            yield Reached(chunk.generation, chunk.revision, chunk.time, 0.0)

    @functools.cached_property
    def _newest(self) -> Plan | NoPlan:
        if not self.origins:
            if self._trusted != list(self.backups):
                return NoPlan(f"it has no sound backup but those labelled {REPLACED}: name one")
            return NoPlan("every backup is damaged" if self.backups else "it has no backups")
        generation = self.origins[-1].point.generation
        ours = [origin for origin in self.origins if origin.point.generation == generation]
        best = None
        for origin in reversed([o for o in ours if o.point.index or o.takes_log]):
            plan = self.plan_from(origin)
            best = plan if best is None or plan.end.index > best.end.index else best
            if origin.takes_log and not plan.lacking:
                break
        # An origin with no log index can be compared with the best plan only by revision.
        without_index = [origin for origin in ours if not (origin.point.index or origin.takes_log)]
        if best is None or (without_index and without_index[-1].point.revision > best.end.revision):
            best = self.plan_from(without_index[-1])
        if self.chunks and self.chunks[-1].generation > generation and not best.lacking:
            later = self.chunks[-1].generation
            best = replace(best, lacking=f"the log of generation {later} has no snapshot")
        return best

    def _by_key(self, goal: Goal) -> Plan | NoPlan:
        backup = next((backup for backup in self.listed if backup.key == goal.key), None)
        if backup is None or backup.key in self.damaged:
            return NoPlan(f"{goal.key} is damaged or missing")
        origin = Origin.of(backup)
        return Plan(self.lineage, origin, origin.point, goal=goal)

    def _to_revision(self, revision: int) -> Plan | None:
        """Return a plan towards that revision, or None if no origin is old enough.

        A snapshot of exactly that revision is the last resort. Changes to leases and users raise no
        revision, so it may hold later ones.
        """
        origins = [origin for origin in self.origins if origin.takes_log]
        before = [origin for origin in origins if origin.point.revision < revision]
        plan = self._furthest_from(before) if before else None
        exact = next((origin for origin in origins if origin.point.revision == revision), None)
        if exact and not (plan and plan.end.revision >= revision):
            return self.plan_from(exact)
        return plan

    def _to_time(self, time: float) -> Plan | None:
        """Return a plan from the newest origin before that time, or None if there is none.

        The times in the log overrule the time in a snapshot's name: a snapshot that holds a whole
        chunk from after the goal is too new.
        """
        later = [(chunk.generation, chunk.last) for chunk in self.chunks if chunk.time > time + 2]
        before = [
            origin
            for origin in self.origins
            if origin.takes_log and origin.point.time <= time
            if not later or (origin.point.generation, origin.point.index) < later[0]
        ]
        return self._furthest_from(before) if before else None

    def _furthest_from(self, origins: Sequence[Origin]) -> Plan:
        """Return the plan from the last of these origins, or from the one before it.

        The one before is taken if the last may have caused a mismatch, and the log leads further
        from the one before.
        """
        plan = self.plan_from(origins[-1])
        suspect = any(flaw.origin == plan.origin.key for flaw in self._mismatches(plan.origin))
        other = self.plan_from(origins[-2]) if suspect and len(origins) > 1 else plan
        return other if other.end > plan.end else plan

    @functools.cached_property
    def _last_good_entries(self) -> dict[Chunk, int]:
        """For each damaged chunk, the last entry that can be trusted."""
        damage = ((Chunk.parse(flaw.key), flaw) for flaw in self.flaws if not flaw.wrong)
        return {chunk: flaw.good for chunk, flaw in damage if chunk}

    def _mismatches(self, origin: Origin) -> list[Flaw]:
        """Return the flaws of replays that went wrong, and would go wrong from this origin too."""
        start = origin.point
        later = [
            flaw
            for flaw in self.flaws
            if flaw.wrong > start.index
            if (chunk := Chunk.parse(flaw.key)) and chunk.generation == start.generation
        ]
        # If replays from two different snapshots went wrong, the fault is in the log.
        log_is_wrong = len({flaw.origin for flaw in later}) > 1
        return [flaw for flaw in later if log_is_wrong or flaw.origin in ("", origin.key)]


def _first_data(record: Record, backups: Sequence[Backup]) -> Origin | None:
    """Return the data with which a restore began this generation, if the store has it."""
    restored = record.restored
    if restored is None:
        return None
    start = restored.start
    key = start.key if start else restored.source
    # A survivor's copy is recorded by its plain key, since only the survivor chooses the encoding.
    source = next((backup for backup in backups if key in (backup.key, backup.plain_key)), None)
    if source is None and (start is None or key):
        return None
    revision = start.revision if start else record.floor
    key, size = (source.key, source.database_size) if source else (key, 0)
    point = Point(record.generation, 0, revision, restored.time)
    if start is None:  # The record does not say how to remake that data, so it takes no log.
        return Origin(point, record.config.version, key, size)
    return Origin(point, start.version, key, size, True, start.bump)
