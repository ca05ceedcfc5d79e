"""Playing one seed's rounds against a fresh cluster."""

import contextlib
import math
import pickle
import random
import sched
import time
import traceback
from collections import Counter, deque
from dataclasses import dataclass, field

from tests.campaign import archive_judge, checker, schedule
from tests.campaign.changes import Changes
from tests.campaign.faults import Faults
from tests.campaign.grounds.base import Missed
from tests.campaign.scene import Broken, Scene, Stuck
from tools.folder import TOOLS

LOGS = TOOLS / "campaign"
STUCK, CRASH, BROKEN = "stuck", "agent crashed", "broken promise"
FAILED = "the campaign itself failed"
_LAP = 600
"""Seconds after which the history is judged, and begun again. A longer one slows the audits."""


@dataclass
class Outcome:
    violations: list[checker.Violation] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    """Those that struck, by kind."""
    during: Counter = field(default_factory=Counter)
    """How many of them struck while a change was unfinished, by change."""
    figures: Counter = field(default_factory=Counter)
    recoveries: list[float] = field(default_factory=list)
    """Seconds from the end of each round's last fault to an audit at full strength."""


class Runner:
    def __init__(self, scene):
        self.outcome = Outcome()
        self._scene, self._ground, self._faults = scene, scene.ground, Faults(scene)
        self._changes = Changes(scene)

    def play(self, round):
        scene, agenda, rest = self._scene, sched.scheduler(), None
        before = self._ground.record().generation
        generation = before + (round.change in schedule.RESTORES)
        with self._ground.lock:
            self._faults.snapshot_disks()
        self._faults.note_documents()
        # Harm to the log matters only if it comes before the restore.
        first = [
            f for f in round.faults if f.kind in schedule.CHUNKS and round.change == "lose_all"
        ]
        for fault in first:
            self._strike(fault, "", agenda)
        if round.change:
            scene.note(round.change)
            rest = getattr(self._changes, round.change)(round, random.Random(round.dice))
            scene.note(f"{round.change} has begun")
        if round.change in schedule.DISASTERS:
            self.outcome.faults[round.change] += 1
        for fault in (fault for fault in round.faults if fault not in first):
            after = fault.after * self._ground.pace
            agenda.enter(after, 0, self._strike, (fault, round.change, agenda))
        agenda.run()
        ended = time.monotonic()
        scene.settle(rest() if rest else generation)
        self.outcome.recoveries.append(time.monotonic() - ended)
        scene.note("full strength")
        if (record := self._ground.record()).generation == before + 1:
            scene.status_judge.judge_restore(record.restored, self._lost())
        self.outcome.violations += archive_judge.judge(scene)

    def judge(self, page=None):
        history = self._scene.clients.history
        verdict = self._scene.clients.verdict(page)
        self.outcome.violations += verdict.violations + self._scene.status_judge.violations
        self.outcome.violations += [checker.Violation(CRASH, t) for t in self._scene.tracebacks()]
        replies = [call.reply for call in history.calls if call.reply]
        self.outcome.figures += Counter(
            {
                "answered calls": len(replies),
                "acknowledged writes": sum(reply.wrote for reply in replies),
                "events watched": sum(len(watch.events) for watch in history.watches),
                "leases revoked": len(history.revocations),
                "leases expired": len(history.expiries),
                "leases renewed": history.renewals,
                "renewed leases that ended": len(history.lapses),
                "locks taken": len({(hold.cluster, hold.since) for hold in history.holds}),
                "transactions refused": history.refusals,
                "writes with a password": history.logins,
                "audits": len(history.audits),
                "restores": len({reply.cluster for reply in replies}) - 1,
                "restores undone": len(history.undone),
                "writes lost with a majority of the disks": verdict.forgiven,
            }
        )

    def _lost(self):
        """The acknowledged writes that the restore between the last two audits has left out."""
        clients = self._scene.clients
        before, after = (audit.copies[0] for audit in clients.history.audits[-2:])
        written = (call for call in clients.acknowledged() if call.reply.cluster == before.cluster)
        return [call for call in written if call.value not in after.receipts]

    def _strike(self, fault, change, agenda):
        scene, dice = self._scene, random.Random(fault.dice)
        record = self._ground.record()
        unfinished = (record and record.ending) or not self._ground.progress().done
        with self._ground.lock:
            for machine in scene.targets(fault.target, dice):
                try:
                    course = getattr(self._faults, fault.kind)(machine, random.Random(fault.dice))
                    remark = next(course)
                except Missed:
                    continue
                scene.note(f"{fault} on {machine.name} {remark or ''}")
                ending = fault, course, change if unfinished else ""
                agenda.enter(fault.lasts * self._ground.pace, 0, self._end, ending)
                return
        scene.note(f"{fault} found no target, and is not counted")

    def _end(self, fault, course, during):
        """A fault that waits for its target may find only now that it had none."""
        with self._ground.lock, contextlib.suppress(Missed):
            next(course, None)
            self.outcome.faults[fault.kind] += 1
            self.outcome.during.update(filter(None, [during]))
        self._scene.do_chores()
        self._scene.note(f"{fault.kind} ends")


def run(ground, plan, logs, deadline=math.inf, after_round=lambda _: None):
    """It stops at the first violation that it sees, or at the deadline."""
    logs.mkdir(parents=True, exist_ok=True)
    with Scene(ground(plan.topology, plan.versions)) as scene:
        runner, rounds = Runner(scene), deque(enumerate(plan.rounds, 1))
        name = f"{logs.name} ({plan.topology.value}, etcd {scene.ground.versions[0]})"
        outcome, begin = runner.outcome, scene.form

        def play_until(end):
            while rounds and time.monotonic() < end:
                number, round = rounds.popleft()
                runner.play(round)
                took = outcome.recoveries[-1]
                print(f"{name}, round {number}: {round}; whole {took:.0f} s later", flush=True)
                after_round(scene)

        while rounds and not outcome.violations and time.monotonic() < deadline:
            with _noting_failures(outcome):
                begin()
                begin = scene.begin_again
                play_until(min(deadline, time.monotonic() + _LAP))
                scene.finish()
            scene.keep_logs(logs)
            scene.clients.stop()
            (logs / "history.pickle").write_bytes(pickle.dumps(scene.clients.history))
            runner.judge(logs / "porcupine.html")
        outcome.figures += scene.seen
    return outcome


@contextlib.contextmanager
def _noting_failures(outcome):
    try:
        yield
    except (Stuck, Broken) as error:
        kind = STUCK if isinstance(error, Stuck) else BROKEN
        outcome.violations.append(checker.Violation(kind, str(error)))
    except Exception:  # The history so far, and the other seeds, are still worth judging.
        outcome.violations.append(checker.Violation(FAILED, traceback.format_exc()))
