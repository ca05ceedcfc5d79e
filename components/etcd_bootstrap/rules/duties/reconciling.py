"""What the steward keeps in line with the members: DNS and the balancer, auth and the inventory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.jobs import (
    Duty,
    KeepRecordCopy,
    PublishInventory,
    ReconcileAuth,
    Register,
)
from etcd_bootstrap.rules.model.view import StoreState, Timer, View
from etcd_bootstrap.rules.upkeep import agreement

_NAMES: dict[type[Duty[Any]], str] = {
    KeepRecordCopy: "marking the store",
    ReconcileAuth: "auth",
    Register: "registration",
    PublishInventory: "the inventory",
}
_SOON, _SELDOM = 10.0, 600.0
"""Each is repeated at growing intervals: a deposed steward's write can land after this one's, and
somebody may change things by hand."""
_SOON_TO_REGISTER = 90.0
"""Its calls count against a limit that all of an account's clusters share."""
_RETRY = 3.0
_BLIP = 10.0
"""A restart or an election is over sooner than DNS or a load balancer could follow it."""


def keep_record_copy(view: View) -> Duty[None] | None:
    return _if_due(view, KeepRecordCopy)


def auth(view: View) -> Duty[None] | None:
    return _if_due(view, ReconcileAuth)


def register(view: View) -> Duty[None] | None:
    return _if_due(view, Register)


def inventory(view: View) -> Duty[None] | None:
    return _if_due(view, PublishInventory)


def pending(view: View) -> bool:
    """`pulumi up` waits for these."""
    jobs = ((duty, view.job(type(duty))) for duty in _wanted(view))
    return any(job.duty != duty or job.error for duty, job in jobs)


def failures(view: View) -> Iterator[str]:
    errors = ((_NAMES[type(duty)], view.job(type(duty)).error) for duty in _wanted(view))
    return (f"{name} fails ({error})" for name, error in errors if error)


def _if_due(view: View, kind: type[Duty[None]]) -> Duty[None] | None:
    duty = next((duty for duty in _wanted(view) if isinstance(duty, kind)), None)
    return duty if duty and view.job(kind).idle_for(_rest(view, duty)) else None


def _rest(view: View, duty: Duty[None]) -> float:
    job = view.job(type(duty))
    if job.error:
        return _RETRY
    if job.duty != duty or not view.has_lasted(Timer.COORDINATOR, job.age):
        return 0.0
    first = _SOON_TO_REGISTER if isinstance(duty, Register) else _SOON
    return min(first * 4.0 ** min(job.repeats - 1, 3), _SELDOM)


def _wanted(view: View) -> Iterator[Duty[None]]:
    record, settings = view.record, view.settings
    if not (record and record.live and quorum.is_coordinator(view)) or view.orders.paused:
        return
    if view.store is not StoreState.NONE:
        yield KeepRecordCopy(record.token)
    yield ReconcileAuth(record.token, settings.auth)
    live = [
        member
        for member in record.voters
        if not view.has_lasted(Timer.UNWELL, _BLIP, member.member_id)
    ]
    # If most look down while this member serves, it is their agents that are. Leave DNS alone.
    if quorum.majority(len(live), len(record.voters)):
        sound = (
            member.machine for member in live if member.member_id not in agreement.known_wrong(view)
        )
        yield Register(record.token, tuple(sound), settings.options)
    if settings.inventory:
        machines = tuple(member.machine for member in record.voters)
        yield PublishInventory(record.token, settings.inventory, machines)
