"""The steward's work on the member list. Each change is recorded first, then made in etcd."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.record import Record, Role, Seat
from etcd_bootstrap.formats.report import Member
from etcd_bootstrap.rules.model import prose, quorum, roster
from etcd_bootstrap.rules.model.actions import AddLearner, Promote, Readdress, Remove, Step, wait
from etcd_bootstrap.rules.model.view import Clock, View
from etcd_bootstrap.rules.upkeep import turns

_REMEMBERED = 64


def mirror(view: View, record: Record) -> Step | None:
    """Make the record say what etcd has done, whoever asked for it."""
    members = {member.id: member for member in view.me.members}
    for seat in record.seats:
        member, report = members.pop(seat.member_id, None), view.report_of(seat)
        if member is None:
            write = view.amend(
                record,
                seats=tuple(other for other in record.seats if other is not seat),
                removed=(*record.removed, seat.member_id)[-_REMEMBERED:],
                turn=0 if record.turn == seat.member_id else record.turn,
            )
            return Step(write, "repairing", f"{_label(seat)} is removed")
        if seat.joining and not member.learner:
            return _reseat(view, record, seat, "growing", "is a voter", role=Role.VOTER)
        if seat.role is Role.VOTER and member.learner:
            return _reseat(view, record, seat, "growing", "is a learner", role=Role.PROMOTING)
        if report and not seat.nonce:
            return _reseat(view, record, seat, "repairing", "has answered", nonce=report.nonce)
        if report and report.machine != seat.machine:
            why = "is on another machine or address"
            return _reseat(view, record, seat, "repairing", why, machine=report.machine)
    for member in members.values():
        seat = _seat_for(view, record, member)
        write = view.amend(record, seats=(*record.seats, seat))
        return Step(
            write,
            "growing",
            f"{_label(seat)} is now a {'learner' if seat.joining else 'voting member'}",
        )
    return None


def _seat_for(view: View, record: Record, member: Member) -> Seat:
    role = Role.LEARNER if member.learner else Role.VOTER
    for report in view.reports:
        if report.member_id == member.id:
            return Seat(report.machine, report.nonce, member.id, role)
    for report in roster.candidates(view, record):
        if member.learner and not member.name and member.peer_url == report.machine.peer_url:
            return Seat(report.machine, report.nonce, member.id, role)
    known = [*view.settings.members, *(view.machines or ())]
    stranger = Machine(member.name or f"{member.id:x}", host="")
    machine = next((m for m in known if m.peer_url == member.peer_url), stranger)
    return Seat(machine, "", member.id, Role.DISCARDING if member.learner else role)


def condemn(view: View, record: Record) -> Step | None:
    """Mark the seats that will never serve again."""
    for seat in record.seats:
        # Members that were about to leave may be all that has the data, and they leave last.
        alone = record.voters == (seat,) and not any(map(view.serves, set(record.seats) - {seat}))
        if seat.leaving or alone:
            continue
        reason = quorum.dead(view, seat) or (_useless(view, record, seat) if seat.joining else "")
        if reason:
            return mark(view, record, seat, "repairing", reason)
    return None


def _useless(view: View, record: Record, learner: Seat) -> str:
    names = roster.declared(view)
    unwanted = roster.vacancies(view, record) <= 0 or (names and learner.name not in names)
    if unwanted and quorum.agreed(view):
        return "the cluster no longer needs it"
    # Before 3.5.31, updating a learner's address promotes it.
    if _moved(view, learner):
        return "its address changed while it was a learner"
    idle = view.longer(Clock.IDLE, view.timeouts.learner, learner.member_id)
    if idle and roster.candidates(view, record):
        return "it does not run, and another machine waits to join"
    return ""


def recall(view: View, record: Record) -> Step | None:
    """Let leavers join again if all who were to stay are lost: a full group launches no other."""
    held = {seat.machine.holder for seat in record.seats if seat.leaving}
    retired = tuple(holder for holder in record.retired if holder not in held)
    if record.voters or retired == record.retired:
        return None
    reason = "no member is left to stay, so those that leave may join again"
    return Step(view.amend(record, retired=retired), "repairing", reason)


def remove(view: View, record: Record) -> Step | None:
    step = None
    leaving = [seat for seat in record.seats if seat.leaving]
    # Where nobody can take over, the steward must not hold up the others.
    for seat in sorted(leaving, key=lambda s: (view.serves(s), s.member_id == view.me.member_id)):
        if not _can_spare(view, record, seat):
            step = wait(f"{seat.name} is to leave, once every other member serves")
        elif seat.member_id == view.me.member_id and view.me.leader:
            return turns.hand_over(view, record)
        else:
            return Step(Remove(seat.member_id), "repairing", f"removing {_label(seat)}")
    return step


def _can_spare(view: View, record: Record, seat: Seat) -> bool:
    if seat.role is Role.DISCARDING or quorum.lost(view, seat):
        return True
    if view.serves(seat) and (record.turn or not quorum.others_serve(view, record, seat)):
        return False
    # Its agent may be silent while its etcd is a part of the quorum.
    left = {m.id for m in view.me.members if not m.learner} - {seat.member_id}
    serving = [other for other in record.seats if other.member_id in left and view.serves(other)]
    return quorum.majority(len(serving), len(left))


def readdress(view: View, record: Record) -> Step | None:
    for seat in record.voters:
        if _moved(view, seat):
            action = Readdress(seat.member_id, seat.machine.peer_url)
            return Step(action, "repairing", f"{seat.name} has moved to {seat.machine.host}")
    return None


def _moved(view: View, seat: Seat) -> bool:
    report = view.report_of(seat)
    return report is not None and any(
        member.id == seat.member_id and member.peer_url != report.machine.peer_url
        for member in view.me.members
    )


def grow(view: View, record: Record) -> Step | None:
    for seat in record.seats:
        if not seat.joining:
            continue
        report = view.report_of(seat)
        if not (report and report.ready):
            return Step(None, "growing", f"{_label(seat)} must catch up before it votes")
        if seat.role is Role.LEARNER:
            return _reseat(view, record, seat, "growing", "has caught up", role=Role.PROMOTING)
        return Step(Promote(seat.member_id), "growing", f"promoting {_label(seat)}")
    if roster.vacancies(view, record) <= 0 or any(m.learner for m in view.me.members):
        return None
    # etcd adds nobody while a voter is down, and trying would keep the order to remove it waiting.
    ordered = view.orders.replace and view.orders.replace.member_id
    if any(seat.member_id == ordered and not view.serves(seat) for seat in record.voters):
        return None
    short = f"the cluster has {len(record.voters)} of {view.settings.size} voters"
    taken = {member.peer_url for member in view.me.members}
    for report in roster.candidates(view, record):
        if report.machine.peer_url not in taken and view.writable:
            action = AddLearner(report.machine.peer_url)
            return Step(action, "growing", f"adding {report.name} as a learner, as {short}")
    seated = {seat.name for seat in record.seats}
    others = [prose.about_machine(view, m) for m in roster.listed(view) if m.name not in seated]
    if not view.writable:
        others = [prose.about_store(view)]
    return wait(f"{short}: {'; '.join(others) or prose.about_listing(view)}")


def shrink(view: View, record: Record) -> Step | None:
    """Leaving by choice: a smaller size, or an operator's `replace`."""
    leavers, order = roster.leavers(view, record), view.orders.replace
    # Where members are declared, the declaration says who may come back.
    retire = bool(leavers) and view.elastic and not view.settings.members
    reason = f"the size is {view.settings.size}"
    if not leavers and len(record.voters) > 1:
        leavers = [s for s in record.voters if order and s.member_id == order.member_id]
        reason = "an operator asked for its replacement"
    if not leavers:
        return None
    seat = leavers[0]
    if len(leavers) == len(record.voters):
        return wait(f"{seat.name} is to leave, but no other member holds the data")
    if not _calm(view, record, leavers):
        return wait(f"{seat.name} is to leave, once all who stay serve with the same settings")
    if retire:
        record = replace(record, retired=(*record.retired, seat.machine.holder)[-_REMEMBERED:])
    return mark(view, record, seat, "shrinking", reason)


def _calm(view: View, record: Record, leavers: list[Seat]) -> bool:
    if not (quorum.agreed(view) and quorum.others_serve(view, record, *leavers)):
        return False
    if not view.serves(leavers[0]):
        return True
    whole = roster.vacancies(view, record) <= 0 and record.voters == record.seats
    return whole and not record.turn


def mark(view: View, record: Record, seat: Seat, state: str, reason: str) -> Step:
    role = Role.DISCARDING if seat.role is Role.LEARNER else Role.REMOVING
    return _reseat(view, record, seat, state, f"is to be removed: {reason}", role=role)


def _reseat(view: View, record: Record, seat: Seat, state: str, news: str, **changes: Any) -> Step:
    seats = tuple(replace(s, **changes) if s is seat else s for s in record.seats)
    return Step(view.amend(record, seats=seats), state, f"{_label(seat)} {news}")


def _label(seat: Seat) -> str:
    return f"{seat.name} ({prose.short(seat.member_id)})"
