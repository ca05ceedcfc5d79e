"""`pulumi-etcd verify`: a restore drill that leaves the cluster and its store alone."""

from __future__ import annotations

import time
from dataclasses import replace

from etcd_bootstrap.archive import drilling
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import NoPlan, Plan
from etcd_bootstrap.archive.rebuilding import BadData, Done, LocalFault
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.store_keys import BACKUPS, SETTINGS
from etcd_bootstrap.formats.words import moment
from pulumi_etcd.cli import points
from pulumi_etcd.cli.display import say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target

_SHIPPING_DELAY = 2.0
"""Seconds by which a checkpoint or a status can reach the store before the log that leads to it."""


def verify(target: Target) -> None:
    # Damage that the statuses report is left out, since this is to find it afresh.
    catalog, started = replace(target.catalog_with_findings(), flaws=()), time.monotonic()
    plan = catalog.plan()
    if isinstance(plan, NoPlan):
        raise CommandError(f"{target.name} has no backups to verify: {plan.reason}")
    name = str(plan.origin).removeprefix(BACKUPS)
    say(f"Replaying the log onto {name}")
    with points.scratch() as file:
        outcome = drilling.drill(plan, target.archive, points.tools_of(target), file)
    if isinstance(outcome, LocalFault):
        raise CommandError(f"nothing was verified, and no fault was found: {outcome.reason}")
    if isinstance(outcome, BadData):
        raise CommandError(f"a restore from {name} fails: {outcome.flaw.reason}")
    if lacking := plan.lacking or _missing_end(target, catalog, plan, outcome):
        raise CommandError(f"a restore from {name} lacks the newest data: {lacking}")
    print(
        f"{name} and {outcome.entries} later entries restore to revision "
        f"{outcome.point.revision}, last changed by {moment(outcome.point.time)}."
    )
    if outcome.matched:
        print(_describe_match(outcome.matched))
    else:
        say("Warning: the cluster has recorded no hash for that data, so none was compared.")
    print(f"Verified in {time.monotonic() - started:.0f} s.")


def _missing_end(target: Target, catalog: Catalog, plan: Plan, done: Done) -> str:
    """Return a clause that says that the log ends before a checkpoint or a status, or "".

    The log may only be late, so it is given a moment to grow first.
    """
    settings = target.load(Settings, SETTINGS)
    if settings and not settings.backups.continuous:
        return ""
    latest = max((reached.generation for reached in catalog.reached), default=0)
    revision = catalog.furthest(max(latest, plan.end.generation))
    if revision <= done.point.revision:
        return ""
    time.sleep(_SHIPPING_DELAY)
    later = target.catalog().plan()
    if isinstance(later, Plan) and later.end > plan.end:
        return ""
    return f"the log ends at revision {done.point.revision}, and the cluster reached {revision}"


def _describe_match(checkpoint: Checkpoint) -> str:
    return (
        f"At revision {checkpoint.revision} the hash is {checkpoint.hash}, as it was at "
        f"{moment(checkpoint.time)}."
    )
