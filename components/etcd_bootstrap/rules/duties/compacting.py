"""Keeping the history from filling the quota, or noticing that nobody does."""

from __future__ import annotations

from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.jobs import CheckCompaction, CompactEarly, Growth
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import space

_CROWDED, _REGROWN = 0.7, 0.1
"""Shares of the quota. Where live data is what crowds it, compacting again would free nothing."""
_KEPT = 100
"""Revisions that an early compaction leaves, for watchers that are a moment behind."""
_UNCOMPACTED = 1 / 8
"""The data may grow by this share of the quota before a client must have compacted some of it."""
_REST = 1.0


def compact_early(view: View) -> CompactEarly | None:
    """etcd compacts by the clock, and a burst of writes can fill the quota before it does."""
    me, job = view.me, view.job(CompactEarly)
    if not (quorum.is_coordinator(view) and _etcd_compacts(view)) or view.orders.paused:
        return None
    quota = space.quota(me)
    left = job.result or 0
    if me.db_in_use < left - _REGROWN * quota and job.may_run_again:
        return CompactEarly(revision=None)  # Keys have been deleted, so growth counts from here.
    crowded = me.db_in_use >= max(_CROWDED * quota, left + _REGROWN * quota)
    if crowded and job.may_run_again and view.revision > _KEPT and not view.alarms:
        return CompactEarly(view.revision - _KEPT)
    return None


def check(view: View) -> CheckCompaction | None:
    """Where etcd has been told to leave compaction to a client."""
    job, grown = view.job(CheckCompaction), _grown(view)
    since = job.result or Growth()
    if not view.me.serving or _etcd_compacts(view) or not job.idle_for(_REST):
        return None
    return CheckCompaction(since, grown) if grown or view.me.db_in_use < since.in_use else None


def uncompacted(view: View) -> bool:
    since = view.job(CheckCompaction).result
    return bool(since and since.uncompacted) and _grown(view) and not _etcd_compacts(view)


def _grown(view: View) -> bool:
    since = view.job(CheckCompaction).result or Growth()
    return view.me.db_in_use - since.in_use > _UNCOMPACTED * space.quota(view.me)


def _etcd_compacts(view: View) -> bool:
    identity = view.me.identity
    return identity is not None and "auto-compaction-retention" in identity.config.flags
