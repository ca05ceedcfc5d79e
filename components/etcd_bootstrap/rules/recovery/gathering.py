"""Which machines restore together."""

from __future__ import annotations

from etcd_bootstrap.formats.machine import Phase
from etcd_bootstrap.formats.record import Record, Source
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model import roster
from etcd_bootstrap.rules.model.view import Timer, View

BOOTING = 9
"""A machine that may be on its way is given this many times `Timeouts.gather`: three minutes."""


def available(view: View) -> list[Report]:
    """The reports of the machines that could take part now: disk mounted, and etcd stopped."""
    excused = view.restore_order.gone if view.restore_order else ()
    # A group does not replace a machine that has left and is still there: it may be all there is.
    here = roster.present(view, retired_too=not roster.listed(view))
    return [r for r in here if not r.running and r.name not in excused]


def founders(view: View, record: Record, source: Source | None) -> list[Report]:
    """Choose the machines that start the next generation. Empty while more are worth waiting for.

    If a start plan for this source exists and all its machines are here, they go on, and latecomers
    join afterwards.
    """
    here, start_plan = available(view), record.start_plan
    if start_plan and (start_plan.source and start_plan.source.id) == (source and source.id):
        data_ids = {member.data_id for member in start_plan.members}
        planned = [report for report in here if report.data_id in data_ids]
        if len(planned) == len(data_ids) <= view.settings.size:
            return planned
    chosen = sorted(here, key=lambda report: not report.has_data)[: view.settings.size]
    return chosen if len(chosen) == view.settings.size or _waited_long_enough(view) else []


def _waited_long_enough(view: View) -> bool:
    """Whether to go ahead without the missing machines.

    Each arrival restarts the wait. The total is limited too, in case a machine keeps coming and
    going.
    """
    timeouts, listed = view.timeouts, roster.listed(view)
    absent = [machine for machine in listed if machine.name not in arrivals(view)]
    booting = len(listed) < view.settings.size or any(m.phase is not Phase.STOPPED for m in absent)
    forced = view.restore_order is not None and view.restore_order.force
    timeout = timeouts.gather * (BOOTING if booting and not forced else 1)
    flapping = view.has_lasted(Timer.ENDING, view.settings.size * timeout)
    return flapping or view.has_lasted(Timer.GATHERING, timeout, arrivals(view))


def arrivals(view: View) -> frozenset[str]:
    """The names of the machines that could take part now."""
    return frozenset(report.name for report in available(view))
