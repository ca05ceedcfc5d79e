"""Clauses that several rules put in their reasons."""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import NOTHING
from etcd_bootstrap.formats.record import RecordedMember
from etcd_bootstrap.formats.status import Restored
from etcd_bootstrap.formats.store_keys import BACKUPS
from etcd_bootstrap.formats.words import count as count
from etcd_bootstrap.formats.words import duration as duration
from etcd_bootstrap.formats.words import moment as moment
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import StoreState, View


def about_machine(view: View, machine: Machine) -> str:
    report = view.report_from(machine)
    if report is None:
        why = view.errors.peers.get(machine.name, machine.phase.value)
        return f"{machine.name} does not answer ({why})"
    if report.disk_state is None:
        return f"{machine.name} does not have its disk yet"
    if report.empty:
        return f"{machine.name} is empty"
    if not report.running:
        return f"{machine.name} holds data but its etcd is not running"
    return f"{machine.name} holds data" + ("" if report.serving else " but does not serve")


def about_members(view: View, members: Iterable[RecordedMember]) -> str:
    clauses = []
    for member in members:
        loss = quorum.why_disabled(view, member)
        clauses.append(f"{member.name}: {loss}" if loss else about_machine(view, member.machine))
    return "; ".join(clauses)


def about_listing(view: View) -> str:
    if view.machines is None:
        return f"discovery failed ({view.errors.discovery or 'no answer yet'})"
    return f"discovery lists {len(view.machines)} of {view.settings.size} machines"


def about_store(view: View) -> str:
    return f"the store does not answer ({view.errors.store or 'no answer yet'})"


def last_logged(view: View) -> str:
    return f" (it last logged: {view.errors.last_logged})" if view.errors.last_logged else ""


def about_restore(restored: Restored) -> str:
    when = moment(restored.time)
    if restored.source == NOTHING:
        return f"Started again with no data at {when}."
    sentences = [
        f"Restored from {restored.source.removeprefix(BACKUPS)} at {when}.",
        about_loss(restored),
    ]
    if restored.v2_lost:
        sentences.append("Every key of the v2 API is lost, since no restore brings those back.")
    if restored.uncommitted:
        entries = "1 entry" if restored.uncommitted == 1 else f"{restored.uncommitted} entries"
        sentences.append(
            f"That keeps {entries} of its log that it did not know to be committed, so a write "
            "that was never acknowledged may be there."
        )
    if restored.omission:
        sentences.append(f"The end of its log was left out: {restored.omission}.")
    if restored.rejected:
        sentences.append(f"Other data was passed over: {restored.rejected}.")
    return " ".join(sentences)


def about_loss(restored: Restored) -> str:
    current = moment(restored.data_time) if restored.data_time else "an unknown time"
    if restored.lost_revisions is None:
        return f"Any write after {current} is lost."
    unknown = f"Writes after {moment(restored.known_until)}, if there were any, are lost"
    if restored.lost_revisions:
        lost, span = count(restored.lost_revisions, "revision"), duration(restored.lost_seconds)
        when = f", written within {span} after {current}" if restored.data_time else ""
        return f"Lost: {lost}{when}. {unknown} too."
    if restored.complete and not restored.v2_lost:
        return "Lost: none."
    return f"It has every revision that is known. {unknown}."


def how_to_order(view: View, order: str = "restore") -> str:
    """Return a clause that tells an operator which command gives this order."""
    if view.store is StoreState.NONE:
        return f"run `etcd-bootstrap order {order}` on any machine"
    return f"run `pulumi-etcd {order}`"


def names(members: Iterable[RecordedMember]) -> str:
    return ", ".join(member.name for member in members)


def short(member_id: int) -> str:
    """The first four hex digits of a member ID."""
    return f"{member_id:016x}"[:4]
