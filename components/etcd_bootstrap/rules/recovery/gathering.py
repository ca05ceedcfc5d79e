"""Which machines restore together."""

from __future__ import annotations

from etcd_bootstrap.formats.machine import Phase
from etcd_bootstrap.formats.record import Record, Source
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model import roster
from etcd_bootstrap.rules.model.view import Timer, View

BOOTING = 9
"""A machine that may be on its way is given this many times `Timeouts.gather`: three minutes."""


def able(view: View) -> list[Report]:
    excused = view.restore_order.gone if view.restore_order else ()
    # A group does not replace a machine that has left and is still there: it may be all there is.
    here = roster.present(view, retired_too=not roster.listed(view))
    return [r for r in here if not r.running and r.name not in excused]


def founders(view: View, record: Record, source: Source | None) -> list[Report]:
    """Those that have begun to stage the right data go on, and latecomers join afterwards."""
    here, start_plan = able(view), record.start_plan
    if start_plan and (start_plan.source and start_plan.source.id) == (source and source.id):
        data_ids = {member.data_id for member in start_plan.members}
        drawn = [report for report in here if report.data_id in data_ids]
        if len(drawn) == len(data_ids) <= view.settings.size:
            return drawn
    chosen = sorted(here, key=lambda report: not report.has_data)[: view.settings.size]
    return chosen if len(chosen) == view.settings.size or _none_will_come(view) else []


def _none_will_come(view: View) -> bool:
    """Each arrival starts the wait afresh."""
    timeouts, listed = view.timeouts, roster.listed(view)
    absent = [machine for machine in listed if machine.name not in arrivals(view)]
    booting = len(listed) < view.settings.size or any(m.phase is not Phase.STOPPED for m in absent)
    vouched = view.restore_order is not None and view.restore_order.force
    patience = timeouts.gather * (BOOTING if booting and not vouched else 1)
    flapping = view.has_lasted(Timer.ENDING, view.settings.size * patience)
    return flapping or view.has_lasted(Timer.GATHERING, patience, arrivals(view))


def arrivals(view: View) -> frozenset[str]:
    return frozenset(report.name for report in able(view))
