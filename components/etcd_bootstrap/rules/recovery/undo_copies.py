"""What a restore replaces is first copied to the store, so that the restore can be undone.

So is a survivor's data that it starts from.
"""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats.backup import REPLACED, SURVIVOR, Backup, tag
from etcd_bootstrap.formats.record import Record, StartPlan
from etcd_bootstrap.rules.model.actions import Step, StoreOwnData, wait
from etcd_bootstrap.rules.model.view import StoreState, View

_TRIES = 3
"""After so many failures the restore goes on. The data is still set aside on the disk."""


def copy_first(view: View, record: Record) -> Step | None:
    """The best survivor does it, before it stages: no generation starts until all founders have.

    Nothing waits for a survivor that the charter leaves out, so the best founder does it too.
    """
    disk_state, identity, start_plan = view.me.disk_state, view.me.identity, record.start_plan
    if not (
        record.ending and start_plan and disk_state and identity and disk_state.revision is not None
    ):
        return None
    if view.store is StoreState.NONE or view.failures(StoreOwnData) >= _TRIES:
        return None
    if start_plan.source and start_plan.source.data_id:
        return _copy_source(view, record, start_plan)
    founders = {member.data_id for member in start_plan.members}
    held = [
        (
            report.identity.generation,
            report.disk_state.revision,
            report.data_id in founders,
            report.name,
        )
        for report in view.reports
        if report.disk_state and report.disk_state.revision is not None
        if report.identity and report.identity.lineage == record.lineage
        if report.data_id in founders or disk_state.data_id not in founders
    ]
    mine, source = (identity.generation, disk_state.revision), start_plan.source
    if (*mine, disk_state.data_id in founders, view.me.name) != max(held, default=None):
        return None
    # An operator's choice may differ at the same revision: users and leases do not count in it.
    if source and not view.restore_order and (source.generation, source.revision) >= mine:
        return None
    if view.backups is None:
        return wait("the store must answer before my data is copied to it")
    if any((b.generation, b.revision) == mine for b in copies(view.backups, identity.generation)):
        return None
    backup = Backup(*mine, 0, identity.config.version, REPLACED, lineage=tag(identity.lineage))
    return Step(
        StoreOwnData(backup), "restoring", "copying the data that is to be replaced to the store"
    )


def survivors_copy(record: Record, start_plan: StartPlan) -> Backup:
    """The name under which the store gets the data of a survivor that is the source."""
    assert start_plan.source
    source, version = start_plan.source, start_plan.config.version
    numbers = source.generation, source.revision, int(source.time)
    return Backup(*numbers, version, SURVIVOR, lineage=tag(record.lineage))


def _copy_source(view: View, record: Record, start_plan: StartPlan) -> Step | None:
    """The new generation's log can be replayed onto it, which protects its very first write."""
    assert start_plan.source
    if start_plan.source.data_id != view.me.data_id or not view.settings.backups.continuous:
        return None
    if view.backups is None:
        return wait("the store must answer before my data is copied to it")
    backup = survivors_copy(record, start_plan)
    if any(stored.key == backup.key for stored in view.backups):
        return None
    return Step(StoreOwnData(backup), "restoring", "copying my data to the store")


def copies(backups: Iterable[Backup], generation: int) -> list[Backup]:
    return sorted(b for b in backups if b.label == REPLACED and b.generation == generation)
