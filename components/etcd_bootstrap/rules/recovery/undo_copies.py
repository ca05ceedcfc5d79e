"""The data that a restore replaces is first copied to the store, so the restore can be undone.

While the log is shipped, a survivor's data that the restore starts from is copied too.
"""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats.backup import REPLACED, SURVIVOR, Backup, tag
from etcd_bootstrap.formats.record import Record, StartPlan
from etcd_bootstrap.rules.model.actions import Step, StoreOwnData, wait
from etcd_bootstrap.rules.model.view import StoreState, View

_MAX_UPLOAD_TRIES = 3
"""After so many failures the restore goes on. The data is still set aside on the disk."""


def copy_first(view: View, record: Record) -> Step | None:
    """If this member is the one to do so, upload its data before it stages the restored data.

    The survivor with the newest data uploads. No generation starts until all founders have
    prepared, so a founder's upload comes first. Nothing waits for a survivor that the start plan
    leaves out, so the founder with the newest data uploads too.
    """
    disk_state, identity, start_plan = view.me.disk_state, view.me.identity, record.start_plan
    if not (
        record.ending and start_plan and disk_state and identity and disk_state.revision is not None
    ):
        return None
    if view.store is StoreState.NONE or view.failures(StoreOwnData) >= _MAX_UPLOAD_TRIES:
        return None
    if start_plan.source and start_plan.source.data_id:
        return _copy_source(view, record, start_plan)
    founders = {member.data_id for member in start_plan.members}
    survivors = [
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
    if (*mine, disk_state.data_id in founders, view.me.name) != max(survivors, default=None):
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
    """The name, before any encoding, for the data of a survivor that is the source."""
    assert start_plan.source
    source, version = start_plan.source, start_plan.config.version
    numbers = source.generation, source.revision, int(source.time)
    return Backup(*numbers, version, SURVIVOR, lineage=tag(record.lineage))


def _copy_source(view: View, record: Record, start_plan: StartPlan) -> Step | None:
    """Upload this member's data if it is the restore's source, and the log is shipped.

    The new generation's log can be replayed onto that copy, which protects its very first write.
    """
    assert start_plan.source
    if start_plan.source.data_id != view.me.data_id or not view.settings.backups.continuous:
        return None
    if view.backups is None:
        return wait("the store must answer before my data is copied to it")
    backup = survivors_copy(record, start_plan)
    if any(stored.plain_key == backup.key for stored in view.backups):
        return None
    return Step(StoreOwnData(backup), "restoring", "copying my data to the store")


def copies(backups: Iterable[Backup], generation: int) -> list[Backup]:
    """The backups that hold the data which a restore replaced in this generation, oldest first."""
    return sorted(b for b in backups if b.label == REPLACED and b.generation == generation)
