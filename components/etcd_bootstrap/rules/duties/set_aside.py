"""Set-aside data is pruned only when the member needs its room, and only into the store."""

from __future__ import annotations

from etcd_bootstrap.rules.model.jobs import PruneSetAside
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.upkeep import space

WAL_RESERVE = 640 << 20
"""Bytes to leave for write-ahead logs. etcd keeps up to six files of 64 MB and reserves another,
and a staged directory has its own."""
_MAX_BACKOFF = 1800.0
_NOTICE_DURATION = 600.0


def prune(view: View) -> PruneSetAside | None:
    job = view.job(PruneSetAside)
    may_run_again = job.idle_for(min(2.0 ** min(job.failures, 11), _MAX_BACKOFF))
    if view.disk and _lacks_room(view) and view.store is not StoreState.NONE and may_run_again:
        return PruneSetAside(bytes_needed(view, view.disk.database))
    return None


def obstacle(view: View) -> str:
    """Return why set-aside data that is in the way cannot be pruned, or ""."""
    if not _lacks_room(view):
        return ""
    no_store = view.store is StoreState.NONE
    return "there is no store to copy it to" if no_store else view.job(PruneSetAside).error


def notice(view: View) -> str:
    """Return what was pruned in the last ten minutes, or ""."""
    job = view.job(PruneSetAside)
    return job.result if job.result and job.age < _NOTICE_DURATION else ""


def _lacks_room(view: View) -> bool:
    disk = view.disk
    if disk is None or disk.used is None or view.me.disk_state is None or view.orders.paused:
        return False
    return disk.free + disk.used < bytes_needed(view, disk.database)


def bytes_needed(view: View, database: int) -> int:
    """The room for a database that grows to its quota, and the two copies that a restore stages.

    `database` is the size of the member's own. The peers' and the backup's sizes count too, since
    an empty member is about to get one of those.
    """
    start_plan = view.record.start_plan if view.record else None
    backups = view.backups or ()
    named = [
        b for b in backups if start_plan and start_plan.source and start_plan.source.key == b.key
    ]
    stored = (backup.database_size for backup in named or backups[-1:])
    size = max([database, *(peer.db_size for peer in view.peers), *stored])
    return max(space.quota(view.me), size) + 2 * size + WAL_RESERVE
