"""Which machines belong in the cluster, and which members do not."""

from __future__ import annotations

from collections import Counter

from etcd_bootstrap.formats.machine import Machine, Phase
from etcd_bootstrap.formats.record import Record, Seat
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model.view import View


def declared(view: View) -> frozenset[str] | None:
    """The names that should be members, where that is known for certain."""
    if view.settings.members:
        return frozenset(member.name for member in view.settings.members)
    machines = view.machines or ()
    if view.elastic or len(machines) != view.settings.size:
        return None
    # Records that the user keeps count only when they are whole and every one answers.
    if all(view.report_from(machine) for machine in machines):
        return frozenset(machine.name for machine in machines)
    return None


def listed(view: View, retired_too: bool = False) -> list[Machine]:
    """The machines that could hold a seat."""
    names = declared(view)
    retired = view.record.retired if view.record and not retired_too else ()
    return [
        machine
        for machine in sorted(view.machines or (), key=lambda m: m.name)
        if machine.phase is not Phase.TERMINATING
        and (names is None or machine.name in names)
        and machine.holder not in retired
    ]


def present(view: View, retired_too: bool = False) -> list[Report]:
    """Listed machines that answer with their disk mounted, by name."""
    reports = (view.report_from(machine) for machine in listed(view, retired_too))
    return [report for report in reports if report and report.ledger]


def candidates(view: View, record: Record) -> list[Report]:
    """Empty machines that wait to join, those in the least used zone first."""
    names = {seat.name for seat in record.seats}
    zones = Counter(seat.machine.zone for seat in record.seats)
    waiting = [
        report
        for report in present(view)
        if report.empty and report.name not in names and not condemned(view, report.machine)
    ]
    return sorted(waiting, key=lambda report: zones[report.machine.zone])


def condemned(view: View, machine: Machine) -> bool:
    """Whether an operator has asked for this machine to be replaced."""
    order = view.orders.replace
    return bool(view.can_replace and order and machine.id and order.machine_id == machine.id)


def vacancies(view: View, record: Record) -> int:
    """How many more voters the cluster should have."""
    names = declared(view)
    return view.settings.size - sum(names is None or seat.name in names for seat in record.voters)


def leavers(view: View, record: Record) -> list[Seat]:
    """The voters that should go, in order: the unwell first, the leader last."""
    reports = {seat: view.report_of(seat) for seat in record.voters}
    leads = {seat: bool(report and report.leader) for seat, report in reports.items()}
    names = declared(view)
    if names is not None:
        unwanted = [seat for seat in record.voters if seat.name not in names]
        return sorted(unwanted, key=lambda seat: (view.serves(seat), leads[seat]))
    staying, leaving = list(record.voters), []
    while view.elastic and len(staying) > view.settings.size:
        zones = Counter(seat.machine.zone for seat in staying)
        newest_first = reversed(staying)
        seat = min(newest_first, key=lambda s: (view.serves(s), -zones[s.machine.zone], leads[s]))
        staying.remove(seat)
        leaving.append(seat)
    return leaving
