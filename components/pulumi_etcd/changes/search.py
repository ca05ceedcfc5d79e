"""Replaying a window of the log, from the nearest snapshot and across gaps and restores."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from etcd_bootstrap.archive import chunks, feed, rebuilding
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Origin, Plan
from etcd_bootstrap.archive.rebuilding import Tools
from etcd_bootstrap.archive.replaying import Mismatch, Pass
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.point import Point
from etcd_bootstrap.formats.words import moment
from pulumi_etcd.changes.change import Break
from pulumi_etcd.changes.latest import Latest
from pulumi_etcd.changes.witness import Query, Witness


class _TooLate(Exception):
    """The snapshot holds writes of the window, though its name is from before it."""


@dataclass
class Search:
    catalog: Catalog
    archive: Archive
    tools: Tools
    file: Path
    """Where the database is left, as of `reached`."""
    query: Query
    broken: Callable[[Break], None]
    """Is given each gap and restore in the window, in its place among the changes."""
    reached: Point | None = None
    """How far the log has been replayed."""
    _is_over: bool = False

    def run(self) -> None:
        """Raises `AgentError` if the store has no log, or what it has replays wrongly."""
        origins = [origin for origin in self.catalog.origins if origin.takes_log]
        if not origins:
            raise AgentError("the store has no snapshot onto which a log can be replayed")
        before = [o for o in origins if self.query.since.is_after(o.point.time, o.point.revision)]
        origin: Origin | None = before[-1] if before else origins[0]
        while origin and not self._is_over:
            place, plan = origins.index(origin), self._plan_from(origin, origins)
            try:
                self._replay(plan, may_go_back=bool(place) and self.reached is None)
            except _TooLate:
                origin = origins[place - 1]
                continue
            except Damaged:
                if self.reached is None:  # Begin from the one before, or else from the next.
                    origins.remove(origin)
                    origin = origins[max(place - 1, 0)] if origins else None
                    continue
            origin = self._following(origins[place + 1 :])
        if self.reached is None:
            raise AgentError("every snapshot from which the window could be replayed is damaged")
        if not self._is_over and (cause := self._obstacle()):
            self.broken(Break(f"the log has a gap after revision {self.reached.revision}: {cause}"))

    def _plan_from(self, origin: Origin, origins: list[Origin]) -> Plan:
        """A log is replayed by the minor version that wrote it, so the plan ends at another's."""
        plan, minor = self.catalog.plan_from(origin), versions.minor(origin.version)
        others = (o.point for o in origins if versions.minor(o.version) != minor)
        end = min((point for point in others if origin.point < point < plan.end), default=plan.end)
        checkpoints = tuple(c for c in plan.checkpoints if end is plan.end or c.index <= end.index)
        return replace(plan, end=end, checkpoints=checkpoints)

    def _following(self, later: list[Origin]) -> Origin | None:
        """The first of these that holds a later write than `reached`, or from which one follows."""
        reached = self.reached
        assert reached
        for origin in later:
            start = origin.point
            if start.generation > reached.generation:
                return origin
            if start.index >= reached.index and (
                start.revision > reached.revision or self.catalog.plan_from(origin).chunks
            ):
                return origin
        return None

    def _replay(self, plan: Plan, may_go_back: bool) -> None:
        origin, query = plan.origin, self.query
        table = self.file.with_suffix(".latest")
        table.unlink(missing_ok=True)
        tools = self.tools(origin.version)
        with (
            rebuilding.started(origin, self.archive, tools, self.file) as (etcd, start),
            contextlib.closing(Latest(table)) as latest,
        ):
            first = replace(origin.point, revision=etcd.revision())
            if self.reached is None:
                self._check_beginning(plan, first, start, may_go_back)
            else:
                self._check_joint(self.reached, first)
            self._is_over = query.until.is_before(first.time - 1, first.revision + 1)
            ours = self.reached and self.reached.generation == first.generation
            witness = Witness(
                etcd, query, latest, self.reached.revision if ours and self.reached else 0
            )
            items = () if self._is_over else witness.passing(feed.items(plan, self.archive, start))
            try:
                replayed = Pass(plan, etcd, start, math.inf, witness.send).run(items)
            except Mismatch as error:
                raise AgentError(f"the changes may be wrong, as {error}") from None
            witness.finish()
        self.reached, self._is_over = replayed.point, self._is_over or witness.is_past_the_window
        if replayed.damage:
            self.catalog = self.catalog.with_findings([replayed.damage])

    def _check_beginning(self, plan: Plan, first: Point, start: int, may_go_back: bool) -> None:
        """Say so if the window begins before the snapshot does, unless the cluster was new."""
        since, named = self.query.since, plan.origin.point
        held = chunks.stream(self.archive, plan.chunks, named.index, min(start, plan.end.index))
        times = (block.time for _, block in held if first.revision > named.revision)
        with contextlib.suppress(chunks.DamagedChunk):
            first = replace(first, time=max([first.time, *times]))
        if since.is_after(first.time, first.revision) or first.revision <= 1:
            return
        if may_go_back:
            raise _TooLate
        where = f"after revision {first.revision}, at {moment(first.time)}"
        self.broken(Break(f"the log begins only {where}"))

    def _check_joint(self, reached: Point, first: Point) -> None:
        query = self.query
        if query.since.is_after(first.time, first.revision):
            return
        if first.generation == reached.generation:
            if first.revision > reached.revision:
                missing = f"revisions {reached.revision + 1} to {first.revision}"
                times = f"between {moment(reached.time)} and {moment(first.time)}"
                self.broken(Break(f"the log has a gap: it lacks {missing}, {times}"))
            return
        if query.until.is_before(reached.time, reached.revision + 1):
            return
        text = (
            f"the cluster was restored after revision {reached.revision}, and the log goes on "
            f"after revision {first.revision}, at {moment(first.time)}"
        )
        unreached = any(
            chunk.generation == first.generation and chunk.revision <= first.revision
            for chunk in self.catalog.chunks
            if chunk.first <= first.index
        )
        gap = ". It lacks the first writes after the restore" if unreached else ""
        self.broken(Break(f"{text}{gap}"))

    def _obstacle(self) -> str:
        assert self.reached
        later = self.catalog.chunks and self.catalog.chunks[-1].generation > self.reached.generation
        restored = "the cluster was restored, and has no snapshot yet" if later else ""
        return self.catalog.obstacle(self.reached) or restored
