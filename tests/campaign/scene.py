"""One cluster on its ground, with its clients."""

import contextlib
import time
from collections import Counter

from etcd_bootstrap.formats.record import Role
from etcd_bootstrap.formats.status import HEARTBEAT
from etcd_bootstrap.formats.store_keys import RECORD
from tests.campaign import wire
from tests.campaign.accidents import CANARY, MEMBER, SOUND
from tests.campaign.clients import Clients
from tests.campaign.grounds.base import AGENT, ETCD, attempt
from tests.campaign.schedule import BUSY, LEADER
from tests.campaign.status_judge import StatusJudge

_STANDSTILL, _DEADLINE = 180, 900
"""Seconds to wait since the cluster record last changed, and in all."""


class Stuck(Exception):
    """The cluster did not get there by itself."""


class Broken(Exception):
    """A promise that the clients' history cannot show."""


class Scene:
    def __init__(self, ground):
        self.ground = ground
        self.chores = []
        """What faults have left to undo. Each is called until it returns true."""
        self.timeline = []
        self.seen = Counter()
        self.harmed = {}
        """The time of day at which a fault struck each chunk or backup, by its key."""
        self.status_judge = StatusJudge(self)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.ground)
            self.clients = Clients(self.ground).__enter__()
            stack.callback(lambda: self.clients.__exit__())
            stack.enter_context(self.status_judge)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure):
        return self._stack.__exit__(*failure)

    def note(self, text):
        self.timeline.append((time.time(), f"==== at {self.clients.now():.2f} s: {text}"))

    def until(self, condition, what, pause=0.2):
        began = changed = time.monotonic()
        last = None
        while not (result := condition()):
            self.ground.check()
            now, record = time.monotonic(), self.ground.read(RECORD)
            changed, last = changed if record == last else now, record
            if now - changed > _STANDSTILL or now - began > _DEADLINE:
                raise Stuck(f"{what} after {now - began:.0f} s: {self.ground.progress().reason}")
            self.do_chores()
            time.sleep(pause)
        return result

    def do_chores(self):
        with self.ground.lock:
            self.chores = [chore for chore in self.chores if not chore()]

    def form(self):
        self._begin_with(lambda etcd: etcd.put(CANARY, SOUND))
        self.settle()

    def begin_again(self):
        """With new clients and none of the old ones' keys, once those have stopped."""
        self._begin_with(wire.clear)
        stopped, self.clients = self.clients, Clients(self.ground, self._begun + 1).__enter__()
        stopped.__exit__()
        self.settle()

    def _begin_with(self, write):
        def ask():
            return self.clients.ask(self.ground.machines[:1], write, timeout=20)

        (self._begun,) = self.until(ask, "no cluster").values()
        self.ground.order(backup=self._begun)
        self.backups()

    def backups(self):
        """The unharmed ones that have the canary, and nothing from earlier clients."""

        def sound():
            unharmed = (one for one in self.ground.backups() if one.key not in self.harmed)
            return [one for one in unharmed if one.revision >= self._begun]

        return self.until(sound, "no backup")

    def makes_up_for_harm(self, backup):
        """Whether it was taken after the last fault that struck a chunk or a backup."""
        return backup.time > max(self.harmed.values(), default=0)

    def whole(self, generation):
        """Wait for full strength in that generation or a later one, and return its audit."""
        size, resumed = self.ground.settings.size, False

        def whole_audit():
            nonlocal resumed
            if not resumed and not self.chores and self.ground.halted():
                self.note("resuming the halted roll")
                self.ground.order()
                resumed = True
                self.seen["halted rolls resumed"] += 1
            audit = self.clients.audit(size) if self._looks_whole(size, generation) else None
            return audit if audit and [c.voters for c in audit.copies] == [size] * size else None

        return self.until(whole_audit, "no full strength")

    def settle(self, generation=1):
        try:
            self.clients.history.audits.append(self.whole(generation))
        except Stuck:
            self.clients.history.audits.append(self.clients.audit(self.ground.settings.size))
            raise

    def finish(self):
        """Every watcher must catch up, and a lease must still expire."""
        clients, expiries = self.clients, len(self.clients.history.expiries)
        last = max(clients.history.audits[-1].copies[0].receipts.values())
        self.until(lambda: min(clients.watching) > last, "a watcher is behind")
        self.until(lambda: len(clients.history.expiries) > expiries, "a lease does not expire")

    def fresh(self):
        return [s for s in self.ground.statuses() if time.time() - s.time < 1.5 * HEARTBEAT]

    def targets(self, choice, dice):
        """Every machine, the chosen one first."""
        machines = self.ground.machines
        machines = dice.sample(machines, len(machines))
        names, record, statuses = [], self.ground.record(), self.ground.statuses()
        if choice == LEADER:
            names = [s.name for s in sorted(statuses, key=lambda s: s.time) if s.leader][-1:]
        elif choice == BUSY and record:
            busy = [
                s for s in record.members if s.role is not Role.VOTER or s.member_id == record.turn
            ]
            names = [member.name for member in busy]
            if record.start_plan:
                source = record.start_plan.source
                names = [
                    source.survivor or min(member.name for member in record.start_plan.members)
                ]
        names += [status.machine_id for status in statuses if status.name in names]
        return sorted(machines, key=lambda machine: machine.name not in names)

    def tracebacks(self):
        logs = self.ground.logs(AGENT).values()
        return [text[text.index("Traceback") :][:3000] for text in logs if "Traceback" in text]

    def keep_logs(self, folder):
        for name, unit in {"agents": AGENT, "etcd": ETCD}.items():
            notes = [f"{self.ground.stamp(when)} {text}" for when, text in self.timeline]
            lines = [line for text in self.ground.logs(unit).values() for line in text.splitlines()]
            (folder / f"{name}.log").write_text("\n".join(sorted(notes + lines)) + "\n")

    def _looks_whole(self, size, generation):
        ground, record = self.ground, self.ground.record()
        if not record or not record.live or record.generation < generation:
            return False
        if record.turn or not len(record.members) == len(record.voters) == size:
            return False
        if not ground.progress().done:
            return False
        if ground.stable:
            ground.drop_leavers()
        if self.chores:
            return False
        with ground.lock:
            machines = ground.machines
            # A wiped member serves from its open files until its agent looks.
            whole = len(machines) == size and all(
                attempt(ground.shell, machine, f"grep -q '\"member_id\"' {MEMBER}/ledger.json")
                for machine in machines
            )
        sung = self.clients.ask(machines, lambda etcd: etcd.get(CANARY)) if whole else {}
        return [found.value for found in sung.values()] == [SOUND.encode()] * size
