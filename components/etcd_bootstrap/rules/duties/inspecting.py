"""The agent that takes the snapshots keeps listing the store, to see what it could restore."""

from __future__ import annotations

from collections.abc import Mapping

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.proof import Proof, Protection
from etcd_bootstrap.rules.duties import keys
from etcd_bootstrap.rules.model.jobs import (
    Audit,
    Drill,
    Inspect,
    Inspection,
    Merge,
    Ship,
    TakeSnapshot,
)
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement


def inspect(view: View) -> Inspect | None:
    """List the store at each `Timeouts.inspect`, and whenever the last listing is outdated.

    Never during a merge, since a listing can miss chunks that are being joined.
    """
    wanted, job = _wanted(view), view.job(Inspect)
    if wanted is None or view.job(Merge).running or not job.may_run_again:
        return None
    due = job.duty != wanted or job.error or job.idle_for(view.timeouts.inspect)
    return wanted if due else None


def audit(view: View) -> Audit | None:
    """Audit the store once after each listing."""
    inspection = latest(view)
    due = inspection and view.job(Audit).idle_for(view.job(Inspect).age)
    return Audit(inspection) if inspection and due else None


def latest(view: View) -> Inspection | None:
    """The last listing, or None if it is outdated or this agent does not take the backups."""
    job = view.job(Inspect)
    return job.result if job.duty and job.duty == _wanted(view) and not job.error else None


def conclude(
    duty: Inspect, generation: int, catalog: Catalog, versions: Mapping[str, str], proof: Proof
) -> Inspection:
    """Work out what a listing shows. The job does this once, so that no view has to."""
    catalog = catalog.with_findings([*duty.flaws, *filter(None, [proof.flaw])])
    ours = [origin for origin in catalog.origins if origin.point.generation == generation]
    start = next((origin for origin in reversed(ours) if origin.takes_log), None)
    seen = [b for b in (*catalog.backups, duty.expected) if b and b.generation == generation]
    plan = catalog.plan_from(start) if start else None
    return Inspection(catalog, plan, proof, versions, duty.shipped, max(seen, default=None))


def protection(view: View) -> Protection | None:
    """What the store could restore, for this agent's report. None unless this agent inspects it."""
    job, identity = view.job(Inspect), view.me.identity
    inspection, wanted = job.result, _wanted(view)
    if not (inspection and identity and wanted and isinstance(job.duty, Inspect)):
        return None
    listed_in, now_in = job.duty.occasion[0], wanted.occasion[0]  # The generation and the term.
    if listed_in != now_in:
        return None
    catalog = inspection.catalog
    last = catalog.last_backup
    return Protection(
        last,
        begun=bool(inspection.plan or (last and last.generation == identity.generation)),
        shortfall=shortfall(view, inspection),
        damaged=tuple(sorted(catalog.damaged)),
        proof=inspection.proof if view.settings.backups.continuous else None,
        compressed=any(encoding.compressed for encoding in catalog.encodings),
        key_ids=keys.needed(view, inspection),
    )


def reported(view: View) -> Protection | None:
    """What the store could restore, according to whichever agent inspects it."""
    return next((r.protection for r in view.reports if r.serving and r.protection), None)


def shortfall(view: View, inspection: Inspection) -> str:
    """Return what the store has lost or lacks that a new snapshot would make up for, or ""."""
    catalog, plan, expected = inspection.catalog, inspection.plan, inspection.expected
    if expected and not _holds_as_much(catalog.last_backup, expected):
        return f"{expected.key} is {'damaged' if expected.key in catalog.damaged else 'gone'}"
    if plan is None or not view.settings.backups.continuous:
        return ""
    shipment = view.job(Ship).result
    if shipment and shipment.gap[0] > plan.origin.point.index:
        return shipment.gap[1]
    if plan.lacking:
        return plan.lacking
    if plan.end.index < inspection.shipped:
        return f"the store has lost the log after entry {plan.end.index}"
    return ""


def _holds_as_much(backup: Backup | None, other: Backup) -> bool:
    if backup is None:
        return False
    return (backup.generation, backup.revision) >= (other.generation, other.revision)


def _wanted(view: View) -> Inspect | None:
    """The duty as it would run now, or None if this agent does not take the backups."""
    identity, record = view.me.identity, view.record
    if not (
        identity and record and record.token == identity.token and agreement.takes_backups(view)
    ):
        return None
    last, shipment = view.job(Inspect).result, view.job(Ship).result
    occasion = (
        (identity.token, view.me.term),
        view.orders.backup,
        view.job(TakeSnapshot).runs,
        view.job(Drill).runs,
    )
    flaws = {*(view.job(Audit).result or ()), *(view.job(Merge).result or ())}
    shipped = shipment.stored if shipment else 0
    expected = last.expected if last else None
    # A key can be dropped only where there are several, so only then is this worth a listing.
    several_keys = len(view.settings.backups.key_ids) > 1
    return Inspect(occasion, tuple(sorted(flaws)), shipped, expected, set_aside_too=several_keys)
