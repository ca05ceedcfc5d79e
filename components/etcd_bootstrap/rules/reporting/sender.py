"""Which agent calls the webhook and the heartbeat.

It is the first by name among those that hear each other and keep making views. So it does not
change with the leader, and there is one even with no quorum and no store. It waits half a minute
before its first call, by when its predecessor's last one has ended and has been reported.

Agents that hear only a minority stay silent while the store's statuses show that others can speak.
"""

from __future__ import annotations

from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import View


class Sender:
    def __init__(self) -> None:
        self.is_heard = False
        """Whether this agent's side of the network is the one that speaks."""
        self._first_since: float | None = None
        self._looked = 0.0
        self._looks: dict[str, tuple[int, float]] = {}
        """Each peer's `Notifying.looks`, and when it last changed."""

    def look(self, view: View, now: float) -> None:
        minute, before = view.timeouts.notify, self._looks
        counts = {peer.name: peer.notifying.looks for peer in view.peers if peer.notifying}
        self._looks = {
            name: before[name] if before.get(name, (0, 0.0))[0] == count else (count, now)
            for name, count in counts.items()
        }
        able = [name for name, (_, at) in self._looks.items() if now - at < minute / 2]
        self.is_heard = not any(_speaks_instead(view, status) for status in view.statuses or ())
        first = self.is_heard and all(view.me.name < name for name in able)
        # After a pause this long, another agent may have taken over.
        paused, self._looked = now - self._looked > minute / 3, now
        if not first:
            self._first_since = None
        elif paused or self._first_since is None:
            self._first_since = now

    def is_me(self, view: View, now: float) -> bool:
        return self._first_since is not None and now - self._first_since >= view.timeouts.notify / 2


def _speaks_instead(view: View, other: Status) -> bool:
    """Whether that is the status of a live agent which is not heard, and has the better claim."""
    heard = {report.name for report in view.reports}
    members = {member.name for member in view.record.members} if view.record else set()
    alive = abs(view.now - max(other.time, other.heartbeat)) < 1.5 * view.timeouts.notify
    if other.name in heard or not alive or quorum.majority(len(heard & members), len(members)):
        return False
    hears_most = quorum.majority(len(members - set(other.silent)), len(members))
    return hears_most or other.name < min(heard)
