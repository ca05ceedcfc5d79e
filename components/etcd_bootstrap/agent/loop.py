"""The agent: observe, plan, act, and sleep until something happens."""

from __future__ import annotations

import socket
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from etcd_bootstrap.agent.act.actor import Actor
from etcd_bootstrap.agent.archives import Archives
from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.instructions import Instructions, InstructionSource
from etcd_bootstrap.agent.jobs import table
from etcd_bootstrap.agent.jobs.examining import Examiner
from etcd_bootstrap.agent.jobs.notifying import Receivers
from etcd_bootstrap.agent.observe.disagreements import DisagreementLog
from etcd_bootstrap.agent.observe.observer import Observer
from etcd_bootstrap.agent.observe.old_members import OldMembers
from etcd_bootstrap.agent.observe.sampling import Sampler
from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.agent.runner import Runner
from etcd_bootstrap.agent.serve import listener, peers, reporter
from etcd_bootstrap.agent.serve.history_writer import HistoryWriter
from etcd_bootstrap.agent.serve.log_uploader import LogUploader
from etcd_bootstrap.agent.worker import Worker
from etcd_bootstrap.errors import AgentError, Conflict
from etcd_bootstrap.etcd.files import replay
from etcd_bootstrap.etcd.process import open_process
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules import planner
from etcd_bootstrap.rules.duties.due import duties, longest_pause
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Action, Step, wait
from etcd_bootstrap.rules.model.jobs import Duty, TakeSnapshot
from etcd_bootstrap.rules.model.view import Errors, View
from etcd_bootstrap.rules.reporting.describing import describe
from etcd_bootstrap.rules.reporting.notifier import Notifier
from etcd_bootstrap.stores.directory import DirectoryStore

_QUICK = 0.04
"""Seconds. While the agent waits, it pauses for a tenth of the time since the last change, but at
least this long."""
_AWAITING_NEWS = 0.25
"""The same, while it waits only for other agents, whose news ends the pause."""
_IDLE = 5.0
"""The most seconds between views, which is the pause while all is well."""
_WATCHING_A_JOIN = 1.0
"""Seconds that the other voters' agents pause while the coordinator adds a member, whatever the
news, since each view costs every member a read. Only an exit of their own etcd ends it."""
_PREPARE_EVERY = 300.0


class Agent:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._loop = Worker(self._cycle)
        process = open_process(platform.boot)
        replay.run_as(process.owner)
        self._data_dir = DataDir(Path(platform.boot.disk))
        group = process.owner[1] if process.owner else None
        self._source = InstructionSource(platform, group, self._data_dir.saved_state)
        self._etcd = etcd = OwnEtcd(process, self._source)
        self._clock = clock = Timekeeper(platform.store)
        self._sampler = sampler = Sampler(etcd, self._source, self._data_dir.database)
        disagreements = DisagreementLog(platform.store or DirectoryStore(Path(platform.boot.home)))
        old = OldMembers(self._source, self._loop.nudge)
        self._observer = Observer(
            platform, self._data_dir, etcd, old, sampler, disagreements, clock, self._loop.nudge
        )
        counters = self._observer.counters
        archives = Archives(platform, platform.store, self._source) if platform.store else None
        receivers = Receivers(self._source, Path(platform.boot.home))
        self._notifier = Notifier(receivers.kept())
        work = table.work(
            platform,
            archives,
            etcd,
            self._data_dir,
            sampler,
            disagreements,
            clock,
            counters,
            receivers,
            Examiner(platform, self._source, old),
        )
        self._runner = Runner(work, self._loop.nudge)
        self._reporter = reporter.Reporter(platform, etcd, clock)
        self._history = HistoryWriter(platform.store)
        self._log_uploader = platform.store and LogUploader(platform.store, process, self._reporter)
        self._actor = Actor(
            platform,
            archives.own if archives else None,
            self._source,
            self._data_dir,
            etcd,
            old,
            self._observer,
            work.get(TakeSnapshot),
        )
        self._preparer, self._publisher = Worker(self._prepare), Worker(self._publish)
        self._door = peers.PeerDoor(lambda: self._source.contexts)
        self._listening: set[int] = set()
        self._disk_error = ""
        self._disk_failures = 0
        self._news_at = time.monotonic()
        self._etcd_exited = threading.Event()

    def run(self) -> None:
        self._etcd.process.watch(self._on_etcd_exit)
        if self._log_uploader:
            self._log_uploader.worker.start()
        for worker in (
            Worker(self._refresh_instructions),
            self._preparer,
            self._publisher,
            self._history.worker,
        ):
            worker.start()
        self._loop.run()

    def _cycle(self) -> float:
        """Observe, plan and act once. Return the seconds until the next cycle."""
        instructions, contexts = self._source.latest, self._source.contexts
        if instructions is None or contexts is None:
            return self._report_blocked(
                f"I have no settings or keys: {self._source.error}", instructions
            )
        try:
            self._listen(instructions)
        except AgentError as error:
            return self._report_blocked(str(error), instructions)
        self._etcd_exited.clear()
        observer, source = self._observer, self._source
        errors = Errors(disk=self._disk_error, settings=source.error, orders=source.orders_error)
        view = observer.observe(instructions, contexts, source.orders, self._runner.jobs(), errors)
        step = planner.plan(view)
        status = replace(describe(view, step), certificates_expire=contexts.expiry)
        self._runner.match([*duties(view), *self._notifications(view, status)], view)
        self._report(view, status)
        if step.action and self._act(step.action, view):
            self._history.done(view, step)
        if _only_watches_a_join(view, step):
            rest = _WATCHING_A_JOIN if view.me.serving else _AWAITING_NEWS
            self._etcd_exited.wait(min(rest, longest_pause(view)))
        if step.action or observer.told != peers.news(view.me):
            self._news_at = time.monotonic()
            return 0.0
        now = time.monotonic()
        calm = step.state == planner.SERVING and quorum.whole(view)
        awaits_peers = view.me.serving or _waits_to_be_added(view, step)
        least = _AWAITING_NEWS if awaits_peers else _QUICK
        pause = _IDLE if calm else max((now - self._news_at) / 10, least)
        return min(pause, _IDLE, longest_pause(view), observer.memory.next_try(now))

    def _act(self, action: Action, view: View) -> bool:
        """Carry out the action, and return whether it succeeded."""
        memory = self._observer.memory
        try:
            self._actor.act(action, view)
            memory.succeeded(action, time.monotonic())
            return True
        except Conflict:
            time.sleep(_QUICK)
        except (AgentError, OSError) as error:
            memory.failed(action.kind, str(error), time.monotonic())
        return False

    def _on_etcd_exit(self) -> None:
        self._etcd_exited.set()
        self._loop.nudge()

    def _on_peer_news(self, caller: str) -> None:
        self._observer.heard(caller)
        self._news_at = time.monotonic()
        self._loop.nudge()

    def _listen(self, instructions: Instructions) -> None:
        hosts, ports = self._platform.listen_hosts(instructions.me), instructions.me.ports
        if ports.health not in self._listening:
            listener.listen(hosts, ports.health, self._reporter.route)
            self._listening.add(ports.health)
        if ports.agent not in self._listening:
            report, offered = self._observer.current_report, self._data_dir.offered
            answers = peers.Answers(report, offered, self._on_peer_news)
            listener.listen(hosts, ports.agent, self._sampler.route(answers), self._door)
            self._listening.add(ports.agent)

    def _notifications(self, view: View, status: Status) -> list[Duty[Any]]:
        due = self._notifier.duties(view, status, time.monotonic())
        part = self._observer.memory.notifying = self._notifier.part
        if part and part.told != status.told:
            self._loop.nudge()  # The next view has it in the report and the status.
        return due

    def _report(self, view: View, status: Status) -> None:
        self._reporter.backup_policy = view.settings.backups if self._platform.store else None
        self._set_status(status)
        self._history.look(view, status)

    def _set_status(self, status: Status) -> None:
        if self._reporter.update(status) and self._log_uploader:
            self._log_uploader.worker.nudge()
        self._publisher.nudge()

    def _report_blocked(self, reason: str, instructions: Instructions | None) -> float:
        """Report why no view can be made, and return the seconds until the next try."""
        if instructions or self._source.error:
            if instructions:
                name = instructions.me.name
            else:
                name = self._platform.boot.member or socket.gethostname()
            step, guessed = wait(reason), self._clock.guess(name)
            status = Status(name, self._clock.now(), step.state, step.sentence)
            self._set_status(replace(status, store_clock=guessed.store, clock_doubt=guessed.doubt))
        return 1.0

    def _refresh_instructions(self) -> float:
        before, view = self._source.latest, self._observer.view
        wiped = view and view.me.disk_state and not self._data_dir.state_file.exists()
        if self._source.refresh() or wiped:
            self._loop.nudge()
        if self._source.latest != before:
            self._preparer.nudge()
        return self._platform.poll if self._source.latest else min(self._platform.poll, 2.0)

    def _prepare(self) -> float:
        """Have the platform prepare this machine. Return the seconds until the next run."""
        instructions = self._source.latest
        if instructions is None:
            return _PREPARE_EVERY
        try:
            self._platform.prepare(instructions.settings)
            self._disk_error, self._disk_failures = "", 0
        except (AgentError, OSError) as error:
            self._disk_error, self._disk_failures = str(error), self._disk_failures + 1
        self._loop.nudge()
        return min(0.5 * self._disk_failures, 15.0) or _PREPARE_EVERY

    def _publish(self) -> float:
        self._reporter.publish()
        time.sleep(min(self._platform.poll / 10, 1.0))  # GCS allows one write a second to a key.
        return 2 * _IDLE


def _only_watches_a_join(view: View, step: Step) -> bool:
    """Whether a member is being added, and this agent is neither it nor the one that adds it."""
    members = view.record.members if view.record else ()
    learners = [member.data_id for member in members if member.joining]
    if step.state == planner.SERVING:
        growing = len(members) < view.size or bool(learners)
        return growing and not quorum.is_coordinator(view)
    return _waits_to_be_added(view, step) and bool(learners) and view.me.data_id not in learners


def _waits_to_be_added(view: View, step: Step) -> bool:
    return step.state == "joining" and not step.action and not view.me.running
