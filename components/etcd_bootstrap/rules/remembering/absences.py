"""When to believe the platform that a member's storage is gone.

"Destroyed" is believed at once, unless the member still publishes statuses. "Not found" is believed
only once it has been repeated for `Timeouts.not_found`, and the member has published nothing for as
long.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.formats.record import RecordedMember
from etcd_bootstrap.rules.model.view import StoreState, View

LOOKS = 3
"""How many lookups in a row must answer "not found"."""
FRESH = 20.0
"""Seconds for which a "not found" counts. An agent with no quorum looks more often than that."""
_SUCCESSOR_SPEEDUP = 15
"""If other storage answers under the member's name, the wait is this many times shorter: 20 s."""


@dataclass
class _Absence:
    """What is known of one storage ID that the platform does not find."""

    since: float
    looked_at: float
    looks: int = 0
    destroyed: bool = False
    stamp: float | None = None
    """The time in its member's status, by that member's clock. None until it is first read."""
    alive: bool = False
    """The member's status has advanced since the platform first failed to find its storage."""
    silence: float = 0.0
    """Seconds for which the store could be read, and the member's status did not advance."""


class Absences:
    def __init__(self) -> None:
        self._absences: dict[str, _Absence] = {}
        self._tracked_at: float | None = None

    def looked_up(
        self, existences: Mapping[str, Existence], own_storage_id: str, now: float
    ) -> None:
        """Take in the platform's answers, by storage ID.

        "Not found" is ignored if the platform cannot find this machine's own storage either.
        """
        credible = existences.get(own_storage_id) is Existence.EXISTS
        for storage_id, existence in existences.items():
            absence = self._absences.pop(storage_id, None) or _Absence(now, now)
            absence.destroyed |= existence is Existence.DESTROYED
            if existence is not Existence.EXISTS and (credible or absence.destroyed):
                absence.looks, absence.looked_at = absence.looks + 1, now
                self._absences[storage_id] = absence

    def unexplained(self, storage_ids: Collection[str]) -> set[str]:
        """Return those of the storage IDs that need a lookup:
        all that are not known as destroyed."""
        settled = {
            storage_id for storage_id, absence in self._absences.items() if absence.destroyed
        }
        return set(filter(None, storage_ids)) - settled

    def any(self, view: View | None) -> bool:
        """Whether the platform cannot find some member's storage,
        so the statuses are worth reading."""
        members = view.record.members if view and view.record else ()
        return any(member.machine.storage_id in self._absences for member in members)

    def gone(self, view: View, now: float) -> frozenset[str]:
        """Return the storage IDs that now count as gone."""
        self._track_statuses(view, now)
        return frozenset(
            storage_id
            for storage_id, absence in self._absences.items()
            if _is_gone(absence, _timeout(view, storage_id, absence), now)
        )

    def _track_statuses(self, view: View, now: float) -> None:
        """Note which of the missing members still answer or publish,
        and for how long they have not."""
        can_read_statuses = view.statuses is not None or view.store is StoreState.NONE
        last, self._tracked_at = self._tracked_at, now if can_read_statuses else None
        for member in view.record.members if view.record else ():
            absence = self._absences.get(member.machine.storage_id)
            if absence and view.report_of(member):
                del self._absences[member.machine.storage_id]
            # An earlier reading may lack the last status that a member wrote before it died.
            elif absence and can_read_statuses and view.statuses_at >= absence.since:
                stamp = _stamp(view, member)
                if absence.stamp is not None and stamp and stamp != absence.stamp:
                    absence.alive, absence.silence = True, 0.0
                elif absence.stamp is not None and last is not None:
                    absence.silence += min(now - last, FRESH)
                absence.stamp = stamp


def _stamp(view: View, member: RecordedMember) -> float:
    """The time of the member's last status, or 0.

    A successor publishes under the same name, so the status is matched by ID.
    """
    for status in view.statuses or ():
        same_machine = view.elastic and status.machine_id and status.machine_id == member.machine.id
        if status.member_id == member.member_id or same_machine:
            return status.heartbeat or status.time
    return 0.0


def _timeout(view: View, storage_id: str, absence: _Absence) -> float:
    members = view.record.members if view.record else ()
    names = {member.name for member in members if member.machine.storage_id == storage_id}
    has_successor = any(
        r.disk_state and r.name in names and r.machine.storage_id != storage_id
        for r in view.reports
    )
    return view.timeouts.not_found / (
        _SUCCESSOR_SPEEDUP if has_successor and not absence.alive else 1
    )


def _is_gone(absence: _Absence, timeout: float, now: float) -> bool:
    silent = absence.silence >= timeout
    if absence.destroyed:
        return silent or not absence.alive
    repeated = absence.looks >= LOOKS and absence.looked_at - absence.since >= timeout
    return repeated and silent and now - absence.looked_at <= FRESH
