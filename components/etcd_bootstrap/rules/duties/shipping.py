"""Who ships the log, merges it and copies it to the second store, and how far behind each is."""

from __future__ import annotations

from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.status import LAGGING, Lag
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.jobs import CopyToSecondStore, Inspect, Merge, Ship
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, encoding, new_agent

_COPY_EVERY = 10.0
"""Seconds between copies to the second store, while there is something new to copy."""
_COPY_LAGGING = 300.0
"""Seconds by which the second store may be behind before that is trouble. It is long because a
snapshot takes time to copy, and the log waits meanwhile."""


def ship(view: View) -> Ship | None:
    """Ship the log from the leader's agent or, if that is silent, from the coordinator.

    A pause does not stop this. Every member has the duty, so that a new leader begins without
    waiting for a view.
    """
    me = view.me
    if not (view.settings.backups.continuous and me.identity and me.running):
        return None
    if not (me.ready or view.job(Ship).duty):
        return None
    unable = new_agent.unable_to_read(view, levels.LOG)
    obstacle = unable and f"{unable} must first change to an agent that can replay a log"
    return Ship(me.member_id, quorum.is_coordinator(view) and not me.leader, obstacle)


def log_lag(view: View) -> Lag | None:
    """How far the shipped log is behind. None unless this agent ships."""
    shipment, protection = view.job(Ship).result, inspecting.reported(view)
    if shipment is None or ship(view) is None:
        return None
    seconds, trouble = max(0.0, view.now - (shipment.current or shipment.since)), ""
    if seconds > LAGGING:
        trouble = shipment.error or "it does not keep up"
    elif protection and protection.shortfall:
        trouble = f"it needs a new backup: {protection.shortfall}"
    elif protection and not protection.begun and view.now - shipment.since > LAGGING:
        trouble = "it needs a first backup to start from"
    return Lag(seconds, trouble, shipment.current)


def merge(view: View) -> Merge | None:
    """Merge chunks once after each listing,
    unless another listing is due or the clocks disagree."""
    inspection, listing = inspecting.latest(view), view.job(Inspect)
    if inspection is None or listing.running or inspecting.inspect(view) or view.time.doubt:
        return None
    return Merge(inspection.catalog) if view.job(Merge).idle_for(listing.age) else None


def copy(view: View) -> CopyToSecondStore | None:
    """Copy soon after the first store gets something new, and otherwise at each `Timeouts.inspect`.

    While a first encryption key is yet to be used nothing is copied, as it would be in the clear.
    """
    wanted, job, interval = _copy_wanted(view), view.job(CopyToSecondStore), view.timeouts.inspect
    awaits_a_key = encoding.is_pending(view) and not encoding.in_force(view).key_id
    if wanted is None or awaits_a_key or not job.may_run_again:
        return None
    if job.duty != wanted or job.error:
        interval = min(interval, _COPY_EVERY)
    return wanted if job.idle_for(interval) or not (_copied_until(view) or job.error) else None


def copy_lag(view: View) -> Lag | None:
    """How far the second store is behind. None unless this agent copies, and has tried to."""
    wanted, job = _copy_wanted(view), view.job(CopyToSecondStore)
    if wanted is None or not job.runs:
        return None
    if not _copied_until(view):
        return Lag(0.0, job.error or "backups have yet to be copied")
    current = view.now if job.duty == wanted and not job.error else _copied_until(view)
    seconds = max(0.0, view.now - current)
    too_slow = "it does not keep up" if seconds > _COPY_LAGGING else ""
    return Lag(seconds, job.error or too_slow, current)


def _copied_until(view: View) -> float:
    copied = view.job(CopyToSecondStore).result
    return copied.current if copied else 0.0


def _copy_wanted(view: View) -> CopyToSecondStore | None:
    url, identity, protection = view.settings.backups.copy_to, view.me.identity, view.me.protection
    if not (url and identity and agreement.takes_backups(view)):
        return None
    shipment = view.job(Ship).result
    news = identity.token, shipment and shipment.stored, protection and protection.last_backup
    return CopyToSecondStore(url, news, may_prune=not (view.time.doubt or view.orders.paused))
