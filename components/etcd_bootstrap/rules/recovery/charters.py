"""How a generation begins, the same for a founding and a restore.

A charter names the seats. Each stages its data directory. Only when all have does the record go
live, and only then does any etcd start. Until that swap, a charter can be redrawn freely.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.record import Charter, Record, Source, founding_seat
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.formats.status import Restored, Start
from etcd_bootstrap.rules.model import prose, roster
from etcd_bootstrap.rules.model.actions import Step, wait
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.recovery import tails, way_back
from etcd_bootstrap.rules.upkeep import machines, new_agent

REVISION_STEP = 10**12
"""Each restore lands on a multiple of this: over a year of ten thousand writes a second."""


def floor_above(revision: int) -> int:
    """At least half a step above, to clear the writes that nobody alive has seen."""
    return -(-(revision + REVISION_STEP // 2) // REVISION_STEP) * REVISION_STEP


def unheard(view: View) -> str:
    """With no store to arbitrate, a generation begins only with every declared member's assent."""
    if view.store is not StoreState.NONE:
        return ""
    names = roster.declared(view)
    if names is None:
        return f"with no store, every member must be known and answer: {prose.about_listing(view)}"
    excused = set(view.restore_order.gone) if view.restore_order else set()
    if view.me.name in excused or view.me.name not in names:
        return "the other members decide, since I am not counted among them"
    silent = sorted(names - excused - {report.name for report in view.reports if report.ledger})
    return f"with no store, every member must answer: {', '.join(silent)}" if silent else ""


def advance(
    view: View,
    record: Record,
    founders: Sequence[Report],
    config: EtcdConfig,
    source: Source | None,
    floor: int,
    report: Restored | None = None,
) -> Step:
    """Draw the charter, wait for its seats, or go live."""
    state = "restoring" if record.generation else "founding"
    charter = record.charter
    if view.me.name != min(report.name for report in founders):
        lead = min(report.name for report in founders)
        return Step(None, state, f"{lead} chooses the members")
    if charter is None or not _stands(charter, founders, config, source):
        seats = tuple(founding_seat(r.machine, r.nonce, view.token) for r in founders)
        charter = Charter(view.token, seats, config, source, floor)
        if floor and source is None and not new_agent.unable_to_read(view, levels.CHECKPOINTS):
            charter = replace(charter, blank=True)
        origin = f" from {source}{tails.remark(view, source)}" if source else ""
        reason = f"{prose.names(seats)} will start the cluster{origin}"
        return Step(view.amend(record, charter=charter), state, reason)
    late = _unprepared(view, charter)
    if late:
        return Step(None, state, f"{late} must still prepare")
    if view.store is StoreState.NONE and any(r.record != view.record for r in view.peers):
        return wait("every member must first have the same plan")
    live = Record(
        record.lineage,
        charter.config,
        serial=record.serial,
        generation=record.generation + 1,
        token=charter.token,
        seats=charter.seats,
        floor=max(charter.floor, record.floor),
        retired=tuple(
            h for h in record.retired if all(s.machine.holder != h for s in charter.seats)
        ),
        restored=report and replace(report, start=_start(record, charter)),
        backup_taken=record.backup_taken,
        passed_over=record.passed_over,
        kept=machines.worth_keeping(view, record, source),
    )
    return Step(view.amend(live), state, "every member has prepared")


def bump(charter: Charter) -> int:
    """Every seat must raise the revision by the same amount, so it does not come from the file."""
    if not (versions.can_bump(charter.config.version) and (charter.source or charter.blank)):
        return 0
    return charter.floor - (charter.source.revision if charter.source else 0)


def _start(record: Record, charter: Charter) -> Start:
    source, raised = charter.source, bump(charter)
    key = (
        way_back.survivors_copy(record, charter).key
        if source and source.nonce
        else source.key
        if source
        else ""
    )
    return Start(key, raised, raised + (source.revision if source else 0), charter.config.version)


def _unprepared(view: View, charter: Charter) -> str:
    reports = ((seat, view.report_of(seat)) for seat in charter.seats)
    return prose.names(seat for seat, r in reports if r is None or r.prepared != charter.token)


def _stands(
    charter: Charter, founders: Sequence[Report], config: EtcdConfig, source: Source | None
) -> bool:
    return (
        {(seat.nonce, seat.machine) for seat in charter.seats}
        == {(report.nonce, report.machine) for report in founders}
        and charter.config.same_but_for_trust(config)
        and (charter.source and charter.source.id) == (source and source.id)
    )
