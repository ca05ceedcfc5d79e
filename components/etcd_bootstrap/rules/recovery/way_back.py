"""What a restore replaces is first copied to the store, so that the restore can be undone.

So is a survivor's data that it starts from.
"""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats.backup import REPLACED, SURVIVOR, Backup, tag
from etcd_bootstrap.formats.record import Charter, Record
from etcd_bootstrap.rules.model.actions import CopyOut, Step, wait
from etcd_bootstrap.rules.model.view import StoreState, View

_TRIES = 3
"""After so many failures the restore goes on. The data is still set aside on the disk."""


def copy_first(view: View, record: Record) -> Step | None:
    """The best survivor does it, before it stages: no generation starts until all founders have.

    Nothing waits for a survivor that the charter leaves out, so the best founder does it too.
    """
    ledger, claim, charter = view.me.ledger, view.me.claim, record.charter
    if not (record.ending and charter and ledger and claim and ledger.revision is not None):
        return None
    if view.store is StoreState.NONE or view.failures(CopyOut) >= _TRIES:
        return None
    if charter.source and charter.source.nonce:
        return _copy_source(view, record, charter)
    founders = {seat.nonce for seat in charter.seats}
    held = [
        (report.claim.generation, report.ledger.revision, report.nonce in founders, report.name)
        for report in view.reports
        if report.ledger and report.ledger.revision is not None
        if report.claim and report.claim.lineage == record.lineage
        if report.nonce in founders or ledger.nonce not in founders
    ]
    mine, source = (claim.generation, ledger.revision), charter.source
    if (*mine, ledger.nonce in founders, view.me.name) != max(held, default=None):
        return None
    # An operator's choice may differ at the same revision: users and leases do not count in it.
    if source and not view.restore_order and (source.generation, source.revision) >= mine:
        return None
    if view.backups is None:
        return wait("the store must answer before my data is copied to it")
    if any((b.generation, b.revision) == mine for b in copies(view.backups, claim.generation)):
        return None
    backup = Backup(*mine, 0, claim.config.version, REPLACED, lineage=tag(claim.lineage))
    return Step(
        CopyOut(backup), "restoring", "copying the data that is to be replaced to the store"
    )


def survivors_copy(record: Record, charter: Charter) -> Backup:
    """The name under which the store gets the data of a survivor that is the source."""
    assert charter.source
    source, version = charter.source, charter.config.version
    numbers = source.generation, source.revision, int(source.time)
    return Backup(*numbers, version, SURVIVOR, lineage=tag(record.lineage))


def _copy_source(view: View, record: Record, charter: Charter) -> Step | None:
    """The new generation's log can be replayed onto it, which protects its very first write."""
    assert charter.source
    if charter.source.nonce != view.me.nonce or not view.settings.backups.continuous:
        return None
    if view.backups is None:
        return wait("the store must answer before my data is copied to it")
    backup = survivors_copy(record, charter)
    if any(stored.key == backup.key for stored in view.backups):
        return None
    return Step(CopyOut(backup), "restoring", "copying my data to the store")


def copies(backups: Iterable[Backup], generation: int) -> list[Backup]:
    return sorted(b for b in backups if b.label == REPLACED and b.generation == generation)
