"""The status that an agent publishes for a view and its step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.formats.report import Want
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.duties import inspecting, shipping
from etcd_bootstrap.rules.model import timekeeping
from etcd_bootstrap.rules.model.actions import Step
from etcd_bootstrap.rules.model.jobs import Inspect, TakeSnapshot
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.upkeep import agreement, turns

_HOPELESS = 6
"""After so many failures of a first snapshot, `pulumi up` is told to stop waiting."""


def describe(view: View, step: Step) -> Status:
    me, record, protection = view.me, view.record, inspecting.reported(view)
    config = me.ledger.config if me.ledger else None
    settled = (
        me.serving
        and bool(record and record.live and record.turn != me.member_id)
        and turns.stale(view) is Want.NOTHING
        and not any(member.learner for member in me.members)
        and step.state != "shrinking"
    )
    seats = record.seats if record else ()
    names = {seat.member_id: seat.name for seat in seats}
    voters = (names.get(m.id, m.name) for m in me.members if me.serving and not m.learner)
    blocked = view.orders.paused and not (settled and len(me.members) == view.settings.size)
    case, heard = agreement.standing(view), {report.name for report in view.reports}
    status = Status(
        me.name,
        view.now,
        step.state,
        step.sentence,
        machine_id=me.machine.id,
        address=me.machine.address,
        client_url=me.machine.client_url,
        member_id=me.member_id,
        generation=record.generation if record else 0,
        serving=me.serving,
        leader=me.leader,
        voters=tuple(sorted(voters)),
        silent=tuple(seat.name for seat in seats if seat.name not in heard),
        version=config.version if config else "",
        revision=view.revision,
        term=me.term,
        db_size=me.db_size,
        db_in_use=me.db_in_use,
        alarms=tuple(sorted({alarm for _, alarm in view.alarms})),
        disagreeing=case.names if case else (),
        settings=me.settings,
        serial=view.settings.serial,
        current=settled and not _awaits_protection(view),
        failure=step.reason if step.stuck or (blocked and me.serving) else _no_first_snapshot(view),
        orders=view.orders.serial,
        paused=view.orders.paused,
        last_backup=protection.last_backup if protection else None,
        backup_error=_backup_error(view),
        damaged_backups=_damaged(view),
        restored=record.restored if record else None,
        log=shipping.log_lag(view),
        copy=shipping.copy_lag(view),
        proof=protection.proof if protection else None,
        size=view.settings.size,
        has_disk=me.ledger is not None,
        store_error=view.errors.store,
        has_etcd=bool(view.installed),
        store_clock=view.time.store,
        clock_doubt=view.time.doubt,
    )
    return replace(status, sentence="; ".join([step.sentence, *_remarks(view, status)]))


def _awaits_protection(view: View) -> bool:
    """`pulumi up` does not finish while the loss of every disk would leave nothing to restore."""
    if view.store is StoreState.NONE or not view.settings.backups.interval or view.orders.paused:
        return False
    if any(report.checked is None for report in view.reports):
        return False  # An agent of an earlier release does not say what it has stored.
    protection, lag = inspecting.reported(view), shipping.log_lag(view)
    unshipped = view.settings.backups.continuous and view.me.leader and not (lag and lag.current)
    return not (protection and protection.begun) or unshipped


def _no_first_snapshot(view: View) -> str:
    failures = max(view.job(TakeSnapshot).failures, view.job(Inspect).failures)
    if failures >= _HOPELESS and _awaits_protection(view) and _backup_error(view):
        return f"the cluster has no backup, and none can be taken: {_backup_error(view)}"
    return ""


def _backup_error(view: View) -> str:
    if not agreement.takes_backups(view):
        return ""
    return view.job(Inspect).error or view.job(TakeSnapshot).error


def _damaged(view: View) -> tuple[str, ...]:
    protection = inspecting.reported(view)
    found = {source for report in view.reports for source in report.damaged_sources}
    found.update(view.record.passed_over if view.record else ())
    found.update(protection.damaged if protection else ())
    return tuple(sorted(key for key in found if key.endswith((".db", ".log"))))


def _remarks(view: View, status: Status) -> Iterator[str]:
    inspection = view.job(Inspect).result
    if view.record and view.me.protection and inspection:
        yield from filter(None, [ownership.warning(view.record, inspection.catalog.listed)])
    if status.backup_error:
        yield f"backups fail ({status.backup_error})"
    if status.log and status.log.trouble:
        yield f"the shipped log is behind ({status.log.trouble})"
    if status.copy and status.copy.trouble:
        yield f"backups.copy_to is behind ({status.copy.trouble})"
    if status.leader and status.proof and status.proof.failed:
        yield f"the last restore drill failed ({status.proof.reason})"
    if view.time.doubt:
        yield f"{view.time.doubt}, so no backup is pruned"
    elif view.time.correction:
        apart = timekeeping.apart(-view.time.correction)
        yield f"my clock is {apart} the others, so I go by theirs"
    elif view.time.store and status.leader:
        yield f"the store's clock is {timekeeping.apart(view.time.store)} the members'"
