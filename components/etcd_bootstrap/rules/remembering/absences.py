"""When the platform's word that a holder is gone is to be believed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.formats.record import Seat
from etcd_bootstrap.rules.model.view import StoreState, View

LOOKS = 3
FRESH = 20.0
"""Seconds for which "not found" holds. An agent with no quorum looks more often than that."""
_WITH_A_SUCCESSOR = 15
"""Where a successor answers under its name, the wait is this many times shorter: 20 s."""


@dataclass
class _Absence:
    since: float
    looked_at: float
    looks: int = 0
    destroyed: bool = False
    stamp: float | None = None
    """The time in its member's status, by that member's clock. None until it is first read."""
    alive: bool = False
    """Its status has advanced since the platform first missed it."""
    silence: float = 0.0
    """Seconds for which the store could be read, and its status stood still."""


class Absences:
    def __init__(self) -> None:
        self._absences: dict[str, _Absence] = {}
        self._listened_at: float | None = None

    def looked_up(self, existences: Mapping[str, Existence], own_holder: str, now: float) -> None:
        """A platform that cannot find this machine's own holder is not to be believed."""
        credible = existences.get(own_holder) is Existence.EXISTS
        for holder, existence in existences.items():
            absence = self._absences.pop(holder, None) or _Absence(now, now)
            absence.destroyed |= existence is Existence.DESTROYED
            if existence is not Existence.EXISTS and (credible or absence.destroyed):
                absence.looks, absence.looked_at = absence.looks + 1, now
                self._absences[holder] = absence

    def unexplained(self, holders: Collection[str]) -> set[str]:
        """Those to look up."""
        settled = {holder for holder, absence in self._absences.items() if absence.destroyed}
        return set(filter(None, holders)) - settled

    def any(self, view: View | None) -> bool:
        """Whether the platform misses a member, so that the statuses are worth reading."""
        seats = view.record.seats if view and view.record else ()
        return any(seat.machine.holder in self._absences for seat in seats)

    def gone(self, view: View, now: float) -> frozenset[str]:
        self._listen(view, now)
        return frozenset(
            holder
            for holder, absence in self._absences.items()
            if _is_gone(absence, _timeout(view, holder, absence), now)
        )

    def _listen(self, view: View, now: float) -> None:
        can_hear = view.statuses is not None or view.store is StoreState.NONE
        last, self._listened_at = self._listened_at, now if can_hear else None
        for seat in view.record.seats if view.record else ():
            absence = self._absences.get(seat.machine.holder)
            if absence and view.report_of(seat):
                del self._absences[seat.machine.holder]
            # An earlier reading may lack the last status that a member wrote before it died.
            elif absence and can_hear and view.statuses_at >= absence.since:
                stamp = _stamp(view, seat)
                if absence.stamp is not None and stamp and stamp != absence.stamp:
                    absence.alive, absence.silence = True, 0.0
                elif absence.stamp is not None and last is not None:
                    absence.silence += min(now - last, FRESH)
                absence.stamp = stamp


def _stamp(view: View, seat: Seat) -> float:
    """A successor publishes under the same name, so the status must be the seat's own."""
    for status in view.statuses or ():
        same_machine = view.elastic and status.machine_id and status.machine_id == seat.machine.id
        if status.member_id == seat.member_id or same_machine:
            return status.heartbeat or status.time
    return 0.0


def _timeout(view: View, holder: str, absence: _Absence) -> float:
    seats = view.record.seats if view.record else ()
    names = {seat.name for seat in seats if seat.machine.holder == holder}
    succeeded = any(
        r.ledger and r.name in names and r.machine.holder != holder for r in view.reports
    )
    return view.timeouts.not_found / (_WITH_A_SUCCESSOR if succeeded and not absence.alive else 1)


def _is_gone(absence: _Absence, timeout: float, now: float) -> bool:
    silent = absence.silence >= timeout
    if absence.destroyed:
        return silent or not absence.alive
    repeated = absence.looks >= LOOKS and absence.looked_at - absence.since >= timeout
    return repeated and silent and now - absence.looked_at <= FRESH
