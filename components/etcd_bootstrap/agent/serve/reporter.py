"""Telling people and Pulumi what the agent is doing: the log, the status, the health port."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.agent.serve import metrics
from etcd_bootstrap.agent.serve.listener import Reply
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.formats.status import HEARTBEAT, Lag, Reached, Status, furthest
from etcd_bootstrap.net import routes
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model.timekeeping import TOLERANCE
from etcd_bootstrap.rules.reporting import conditions, verdict
from etcd_bootstrap.stores.statuses import read_statuses


class Reporter:
    def __init__(self, platform: Platform, etcd: OwnEtcd, clock: Timekeeper) -> None:
        self._platform = platform
        self._etcd, self._clock = etcd, clock
        self._progress = 0
        self._epoch = 0.0
        """The agreed time less the monotonic time, at the last status."""
        self._published: tuple[Status | None, float] = (None, 0.0)
        self._inherited: list[Status] | None = None
        """This member's status as the store had it before this agent first published, once read."""
        self.status: Status | None = None
        self.said: deque[tuple[float, str]] = deque(maxlen=200)
        """The latest sentences that were logged, each with its time."""
        self.backup_policy: BackupPolicy | None = None

    def update(self, status: Status) -> bool:
        """Take a new status. Log its sentence if that has changed, and return whether it has."""
        status = replace(status, stranded=routes.unreachable_hosts())
        status = replace(status, sentence=conditions.sentence(status))
        last = self.status
        same_state, jump = last is not None and last.state == status.state, self._clock_jump()
        self.status = replace(
            status,
            since=last.since + jump if last and same_state else status.time,
            reached=furthest(replace(status, reached=last.reached if last else None)),
        )
        news = last is None or last.sentence != status.sentence
        if news:
            self.said.append((status.time, status.sentence))
            stamp = "" if self._platform.boot.systemd else _stamp(status.time)
            with contextlib.suppress(OSError):
                print(f"{stamp}{status.name}: {status.sentence}", flush=True)
        return news

    def publish(self) -> None:
        """Publish the status if it has changed in more than its figures, or a heartbeat is due."""
        if self.status is None:
            return
        status, now = self.status, time.monotonic()
        gist = replace(status, time=0.0, revision=0, db_size=0, db_in_use=0, reached=None)
        log, copy = (lag and Lag(0.0, lag.trouble) for lag in (gist.log, gist.copy))
        gist = replace(gist, log=log, copy=copy, store_clock=round(gist.store_clock / TOLERANCE))
        if gist == self._published[0] and now - self._published[1] < HEARTBEAT * 0.8:
            return
        # If the store is down, the sentence already says so.
        with contextlib.suppress(AgentError, OSError):
            status = replace(self._as_of_now(status), reached=self._reached(status))
            self._platform.publish(status.name, documents.dump(status))
            self._published = gist, now

    def _clock_jump(self) -> float:
        """Return the seconds by which the agreed time was corrected since the last status."""
        before, self._epoch = self._epoch, self._clock.now() - time.monotonic()
        return self._epoch - before if abs(self._epoch - before) > TOLERANCE else 0.0

    def _as_of_now(self, status: Status) -> Status:
        """Return the status with a fresh heartbeat.

        Its `time` stays that of its view, unless a member that does not serve is making progress: a
        status about long work stays true while the work goes on.
        """
        now = self._clock.now()
        before, self._progress = self._progress, self._etcd.progress()
        at_work = not status.serving and 0 < before != self._progress
        return replace(status, time=now if at_work else status.time, heartbeat=now)

    def _reached(self, status: Status) -> Reached | None:
        """Return how far the cluster got, from this status or the one that the store had before.

        The old one must be carried over: after the loss of every disk, only statuses show what was
        lost.
        """
        store = self._platform.store
        if self._inherited is None and store:
            try:
                self._inherited = read_statuses(store, [status.name])
            except AgentError:
                if not (status.reached or self._platform.publishes_elsewhere):
                    raise
        kept = next(map(furthest, self._inherited or ()), None)
        own = status.reached
        if own and kept and (own.generation, own.revision) == (kept.generation, kept.revision):
            return replace(own, time=kept.time)
        return own or kept

    def route(self, path: str, _: Mapping[str, str]) -> Reply:
        status, path = self.status, path.partition("?")[0]
        if status is None:
            return Reply(503, b"starting\n")
        if path == "/health":
            well = verdict.takes_clients(status) and self._etcd.serves()
            return Reply(200 if well else 503, f"{status.sentence}\n".encode())
        if path == "/status":
            return Reply(
                200,
                documents.dump(replace(status, heartbeat=self._clock.now())),
                "application/json",
            )
        if path == "/metrics":
            text = metrics.render(status, self._clock.now(), self.backup_policy)
            return Reply(200, text, metrics.CONTENT_TYPE)
        return Reply(404, b"there is /health, /status and /metrics\n")


def _stamp(now: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now)) + f".{int(now % 1 * 1000):03} "
