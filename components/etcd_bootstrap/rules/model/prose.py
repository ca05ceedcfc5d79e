"""Clauses that several rules put in their reasons."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timezone

from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import NOTHING
from etcd_bootstrap.formats.record import Seat
from etcd_bootstrap.formats.status import Restored
from etcd_bootstrap.formats.store_keys import BACKUPS
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import StoreState, View


def about_machine(view: View, machine: Machine) -> str:
    report = view.report_from(machine)
    if report is None:
        why = view.errors.peers.get(machine.name, machine.phase.value)
        return f"{machine.name} does not answer ({why})"
    if report.ledger is None:
        return f"{machine.name} does not have its disk yet"
    if report.empty:
        return f"{machine.name} is empty"
    if not report.running:
        return f"{machine.name} holds data but its etcd is not running"
    return f"{machine.name} holds data" + ("" if report.serving else " but does not serve")


def about_seats(view: View, seats: Iterable[Seat]) -> str:
    clauses = []
    for seat in seats:
        loss = quorum.disabled(view, seat)
        clauses.append(f"{seat.name}: {loss}" if loss else about_machine(view, seat.machine))
    return "; ".join(clauses)


def about_listing(view: View) -> str:
    if view.machines is None:
        return f"discovery failed ({view.errors.discovery or 'no answer yet'})"
    return f"discovery lists {len(view.machines)} of {view.settings.size} machines"


def about_store(view: View) -> str:
    return f"the store does not answer ({view.errors.store or 'no answer yet'})"


def about_restore(restored: Restored) -> str:
    when, current = moment(restored.time), moment(restored.data_time)
    if restored.source == NOTHING:
        return f"Started again with no data at {when}."
    text = f"Restored from {restored.source.removeprefix(BACKUPS)} at {when}. "
    if restored.lost_revisions is None:
        text += f"Any write after {current} is lost."
    elif restored.lost_revisions:
        lost, span = count(restored.lost_revisions, "revision"), duration(restored.lost_seconds)
        text += f"Lost: {lost}, written within {span} after {current}."
    else:
        text += "Lost: none of the writes that are known."
    if restored.lost_revisions is not None:
        text += f" Whether any came after {moment(restored.known_until)} is not known."
    if restored.uncommitted:
        entries = "1 entry" if restored.uncommitted == 1 else f"{restored.uncommitted} entries"
        text += (
            f" That keeps {entries} of its log that it did not know to be committed, so a write "
            "that was never acknowledged may be there."
        )
    if restored.omission:
        text += f" The end of its log was left out: {restored.omission}."
    return text


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def ask(view: View, order: str = "restore") -> str:
    """How an operator gives that order."""
    if view.store is StoreState.NONE:
        return f"run `etcd-bootstrap order {order}` on any machine"
    return f"run `pulumi-etcd {order}`"


def names(seats: Iterable[Seat]) -> str:
    return ", ".join(seat.name for seat in seats)


def short(member_id: int) -> str:
    return f"{member_id:016x}"[:4]


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
