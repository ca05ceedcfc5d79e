"""Restoring a goal into a file in one call. If bad data turns up, it plans again without that."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

from etcd_bootstrap.archive import moments, rebuilding
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.archive.feed import PastTheGoal
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NEWEST, Goal, NoPlan, Plan
from etcd_bootstrap.archive.rebuilding import BadData, Done, LocalFault, Tools
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.flaw import Flaw


class Unreachable(AgentError):
    """The store does not hold the data of that goal."""

    def __init__(self, why: NoPlan) -> None:
        super().__init__(why.reason)
        self.why = why


@dataclass(frozen=True)
class Made:
    done: Done
    lacking: str
    """Why the newest data ends before the log does, or "". Any other goal is met exactly."""


def make(catalog: Catalog, goal: Goal, archive: Archive, tools: Tools, target: Path) -> Made:
    """Write the goal's data to `target`.

    Raises `Unreachable`, or another `AgentError` for a fault of this computer or the store.
    """
    while True:
        try:
            plan = _plan(catalog, goal, archive)
            outcome = rebuilding.run(plan, archive, tools, target)
        except DamagedChunk as error:
            outcome = BadData(error.flaw)
        except PastTheGoal:
            earlier = tuple(b for b in catalog.backups if b.key != plan.origin.key)
            restored = None if catalog.restored == plan.origin else catalog.restored
            catalog = replace(catalog, backups=earlier, restored=restored)
            continue
        if isinstance(outcome, LocalFault):
            raise AgentError(f"the replay cannot be made just now: {outcome.reason}")
        if isinstance(outcome, Done):
            return _accepted(outcome, plan, catalog, target)
        if outcome.flaw in catalog.flaws:
            rebuilding.discard(target)
            raise Unreachable(NoPlan(outcome.flaw.reason))
        catalog = catalog.with_findings([outcome.flaw])
        best = catalog.plan(goal)
        if goal == NEWEST and outcome.good and isinstance(best, Plan):
            # If the new plan would only rebuild what `target` already holds, keep that.
            same = best.origin == plan.origin and best.end.index <= outcome.good.point.index
            if same:
                return _accepted(outcome.good, best, catalog, target)
        rebuilding.discard(target)


def _plan(catalog: Catalog, goal: Goal, archive: Archive) -> Plan:
    plan = catalog.plan(goal)
    if isinstance(plan, Plan) and goal.time < math.inf:
        plan = moments.locate_time(plan, catalog, archive)
    if isinstance(plan, NoPlan):
        unmentioned = [flaw for flaw in catalog.flaws if flaw.reason not in plan.reason]
        raise Unreachable(replace(plan, reason=plan.reason + _reasons(unmentioned)))
    return plan


def _accepted(done: Done, plan: Plan, catalog: Catalog, target: Path) -> Made:
    """Return the result, or raise `Unreachable` if it falls short of the goal's revision."""
    if done.point.revision < plan.goal.revision:
        rebuilding.discard(target)
        why = f": {plan.lacking}" if plan.lacking else _reasons(list(catalog.flaws))
        raise Unreachable(
            NoPlan(f"the log goes only as far as revision {done.point.revision}{why}")
        )
    return Made(done, (plan.lacking or catalog.passed_over(plan)) if plan.goal == NEWEST else "")


def _reasons(flaws: list[Flaw]) -> str:
    """Return the first three reasons in brackets, to end a message with, or ""."""
    return f" ({'; '.join(flaw.reason for flaw in flaws[:3])})" if flaws else ""
