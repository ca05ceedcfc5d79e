"""Holding on to the part of etcd's log that the store does not have yet.

etcd deletes all but the last 300 MB or so of its log, shipped or not. Every member holds the rest,
since any may be the leader when the store comes back. The database's room always comes first.
"""

from __future__ import annotations

from etcd_bootstrap.rules.duties import set_aside
from etcd_bootstrap.rules.model.jobs import HoldLog
from etcd_bootstrap.rules.model.view import View

_EVERY = 4.0
"""Seconds. etcd deletes a file only after it has written five more, and looks every 30 s."""


def hold(view: View) -> HoldLog | None:
    """Keep what is held up to date. If the log is not shipped, let go of it once."""
    identity, job, holds = view.me.identity, view.job(HoldLog), view.settings.backups.continuous
    if not (identity and view.me.running and view.disk and job.idle_for(_EVERY)):
        return None
    ours = (r for r in view.reports if r.identity and r.identity.token == identity.token)
    reserve = set_aside.bytes_needed(view, view.disk.database) - view.disk.database
    wanted = HoldLog(holds, max(report.shipped for report in ours), reserve)
    return wanted if holds or job.duty != wanted else None
