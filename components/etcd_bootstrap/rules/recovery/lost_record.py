"""When the record is gone and the cluster is not new. A quorum can rewrite it; else an operator."""

from __future__ import annotations

from etcd_bootstrap.formats.orders import NEWEST
from etcd_bootstrap.formats.record import Ending, Record, RecordedMember
from etcd_bootstrap.rules.model import prose, roster
from etcd_bootstrap.rules.model.actions import Step, WriteRecord, wait
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.upkeep import membership

_LOST = "the cluster record is lost"


def rewrite(view: View) -> Step | None:
    record, identity = view.record, view.me.identity
    if record and not record.generation and view.store is StoreState.NONE and history(view):
        record = None  # A draft that was drawn while the members with data were not declared.
    if view.store is StoreState.DOWN or (record and view.store is not StoreState.BEHIND):
        return None
    if view.me.serving and identity:
        record = record or Record(
            identity.lineage, identity.config, generation=identity.generation, token=identity.token
        )
        # An old list of voters, once in the store, would be trusted.
        while record.token == identity.token:
            step = membership.follow_etcd(view, record)
            if not (step and isinstance(step.action, WriteRecord)):
                break
            record = step.action.record
        return Step(view.amend(record), "repairing", _LOST)
    if record is None and not history(view):
        return None
    if view.restore_order and record:
        return Step(view.amend(record), "repairing", _LOST)
    # Disks that are not mounted, or that no listing shows, may hold a quorum.
    absent = not view.machines or len(roster.present(view)) < len(roster.listed(view))
    if view.restore_order and view.backups is not None and (view.restore_order.force or not absent):
        if view.restore_order.source == NEWEST and (doubt := _doubt(view)):
            return wait(f"{_LOST}, and {doubt}", stuck=True)
        return Step(view.amend(_from_traces(view)), "restoring", "an operator ordered a restore")
    sign = "I have a copy" if record else history(view)
    return wait(
        f"{_LOST}, but {sign}, so I create none: if no quorum returns, {prose.ask(view)}",
        stuck=not record and not absent and not any(r.has_data for r in view.reports),
    )


def history(view: View) -> str:
    """What shows that a cluster has run, or nothing."""
    for report in view.reports:
        if report.has_data:
            return f"{report.name} holds data"
    if view.record is None and (view.founded or view.backups):
        return "the store shows that a cluster has run"
    return ""


def _doubt(view: View) -> str:
    """With no record to judge it by, a stray backup's name would outbid the survivors' data."""
    traces = (view.founded, *(report.identity for report in view.reports))
    shown = max((trace.generation for trace in traces if trace), default=0)
    last = max(view.backups or (), default=None)
    if not shown or last is None or last.generation <= shown:
        return ""
    return (
        f"nothing but backups shows a generation after {shown}: if {last.key} is this "
        "cluster's newest, restore it by name, and otherwise move it out of the store"
    )


def _from_traces(view: View) -> Record:
    """A record of the latest generation that anything shows, which is to end."""
    claims = [report.identity for report in view.reports if report.identity]
    latest = max(claims, key=lambda identity: identity.generation, default=None)
    generations = [backup.generation for backup in view.backups or ()]
    generations += [trace.generation for trace in (latest, view.founded) if trace]
    members = [
        RecordedMember(r.machine, r.data_id, r.member_id) for r in view.reports if r.identity
    ]
    return Record(
        latest.lineage if latest else (view.founded and view.founded.lineage) or view.token,
        latest.config if latest else view.desired,
        generation=max([1, *generations]),
        token=latest.token if latest else "",
        members=tuple(members),
        floor=view.founded.floor if view.founded else 0,
        ending=Ending("an operator ordered a restore", view.restore_order),
    )
