"""Telling people and Pulumi what the agent is doing: the log, the status, the health port."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace

from etcd_bootstrap.agent.serve import metrics
from etcd_bootstrap.agent.serve.listener import Reply
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.report import Want
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.formats.status import HEARTBEAT, Lag, Reached, Status, furthest
from etcd_bootstrap.net import routes
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model.actions import Step
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, turns
from etcd_bootstrap.stores.statuses import read_statuses


def describe(view: View, step: Step) -> Status:
    me, record = view.me, view.record
    config = me.ledger.config if me.ledger else None
    settled = (
        me.serving
        and bool(record and record.live and record.turn != me.member_id)
        and turns.stale(view) is Want.NOTHING
        and not any(member.learner for member in me.members)
        and step.state != "shrinking"
    )
    damaged = {source for report in view.reports for source in report.damaged_sources}
    damaged.update(record.passed_over if record else ())
    names = {seat.member_id: seat.name for seat in (record.seats if record else ())}
    voters = (names.get(m.id, m.name) for m in me.members if me.serving and not m.learner)
    blocked = view.orders.paused and not (settled and len(me.members) == view.settings.size)
    case = agreement.standing(view)
    return Status(
        me.name,
        view.now,
        step.state,
        step.sentence,
        machine_id=me.machine.id,
        address=me.machine.address,
        client_url=me.machine.client_url,
        member_id=me.member_id,
        generation=record.generation if record else 0,
        serving=me.serving,
        leader=me.leader,
        voters=tuple(sorted(voters)),
        silent=tuple(s.name for s in (record.seats if record else ()) if _silent(view, s.name)),
        version=config.version if config else "",
        revision=view.revision,
        term=me.term,
        db_size=me.db_size,
        db_in_use=me.db_in_use,
        alarms=tuple(sorted({alarm for _, alarm in view.alarms})),
        disagreeing=case.names if case else (),
        settings=me.settings,
        serial=view.settings.serial,
        current=settled,
        failure=step.reason if step.stuck or (blocked and me.serving) else "",
        orders=view.orders.serial,
        paused=view.orders.paused,
        damaged_backups=tuple(
            sorted(source for source in damaged if source.endswith((".db", ".log")))
        ),
        restored=record.restored if record else None,
        size=view.settings.size,
        has_disk=me.ledger is not None,
        store_error=view.errors.store,
        has_etcd=bool(view.installed),
    )


def _silent(view: View, name: str) -> bool:
    return all(report.name != name for report in view.reports)


class Reporter:
    def __init__(self, platform: Platform, serves: Callable[[], bool]) -> None:
        self._platform = platform
        self._serves = serves
        self._published: tuple[Status | None, float] = (None, 0.0)
        self._inherited: list[Status] | None = None
        """The status that this agent's first one replaced."""
        self.status: Status | None = None
        self.said: deque[tuple[float, str]] = deque(maxlen=200)
        self.backup_policy: BackupPolicy | None = None

    def update(self, status: Status) -> bool:
        """Whether it has said something new."""
        if stranded := routes.stranded():
            status = replace(status, stranded=stranded, sentence=f"{status.sentence}; {stranded}")
        last = self.status
        same_state = last is not None and last.state == status.state
        self.status = replace(
            status,
            since=last.since if last and same_state else status.time,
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
        if self.status is None:
            return
        status, now = self.status, time.monotonic()
        gist = replace(status, time=0.0, revision=0, db_size=0, db_in_use=0, reached=None)
        gist = replace(gist, log=gist.log and Lag(0.0), copy=gist.copy and Lag(0.0))
        if gist == self._published[0] and now - self._published[1] < HEARTBEAT * 0.8:
            return
        # If the store is down, the sentence already says so.
        with contextlib.suppress(AgentError, OSError):
            status = replace(status, time=time.time(), reached=self._reached(status))
            self._platform.publish(status.name, documents.dump(status))
            self._published = gist, now

    def _reached(self, status: Status) -> Reached | None:
        """After the loss of every disk, the old statuses are all that shows what was lost."""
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
            well = status.serving and self._serves()
            return Reply(200 if well else 503, f"{status.sentence}\n".encode())
        if path == "/status":
            return Reply(200, documents.dump(status), "application/json")
        if path == "/metrics":
            text = metrics.render(status, time.time(), self.backup_policy)
            return Reply(200, text, metrics.CONTENT_TYPE)
        return Reply(404, b"there is /health, /status and /metrics\n")


def _stamp(now: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now)) + f".{int(now % 1 * 1000):03} "
