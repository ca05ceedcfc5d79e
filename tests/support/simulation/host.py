"""A machine and its agent: the real planner and memory, with simulated eyes and hands.

Reading the record, looking at the rest, and acting are separate steps, and anything can happen
between them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from etcd_bootstrap.errors import AgentError, Conflict, Damaged, EtcdError
from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats.ledger import Ledger
from etcd_bootstrap.formats.ledger import Log as LogState
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record, founding_seat
from etcd_bootstrap.formats.report import Member, Report
from etcd_bootstrap.formats.status import Status, furthest
from etcd_bootstrap.rules import copies, planner
from etcd_bootstrap.rules.memory import Memory
from etcd_bootstrap.rules.model import actions, quorum
from etcd_bootstrap.rules.model.view import StoreState, View
from tests.support.simulation.raft import Directory, Log

VERSIONS = frozenset({"3.5.30", "3.5.33"})
BAD_FLAG = "will-not-start"
KILLED = Exit("killed", killed=True)
FULL = Exit("write: no space left on device")


@dataclass(frozen=True)
class Mishap:
    """What befalls one start of etcd: it loads for so long, and then it may exit."""

    seconds: int = 0
    end: Exit | None = None
    hung: bool = False


@dataclass(eq=False)
class Disk:
    id: str
    directory: Directory | None = None
    staged: Directory | None = None
    copy: Record | None = None
    destroyed: bool = False
    heard_at: int = 0
    """When its member last published a status."""


class Host:
    def __init__(self, world, machine: Machine, disk: Disk):
        self.world, self.machine, self.disk = world, machine, disk
        self.settings, self.orders = world.settings, Orders()
        self.template, self.bundle = world.settings.template, world.settings.agent
        self.mounted = self.powered = True
        self.side = 0
        self.etcd: Directory | None = None
        self.ready = False
        self.mishaps: list[Mishap] = []
        """One for each of the next starts."""
        self.loading, self.work, self.dud = None, 1, False
        self.ends_at = None
        self.doomed_at = None
        """When the agent that asked for its replacement looked."""
        self.step = self.said = None
        self.disowned = False
        self.crash()
        self.asleep_until = 0

    def crash(self, for_seconds=0):
        self.memory, self.copy, self.damaged_sources = Memory(), None, ()
        self.report = self.reading = self.planned = self.last_exit = None
        self.asleep_until = self.world.now + for_seconds
        self.seen, self.last_served = -1, 0

    def exit(self, reason, damaged=False, expelled=False):
        self.etcd, self.ready, self.last_exit = None, False, Exit(reason, expelled, damaged)
        self.loading, self.last_exit = None, KILLED if reason == "killed" else self.last_exit

    def load(self):
        self.work += not self.loading.hung
        if self.world.now >= self.started + self.loading.seconds:
            end, self.loading = self.loading.end, None
            if end:
                self.etcd, self.last_exit = None, end
            self.world.raft.elect()
        self.world.changes += 1

    def answer(self):
        report = self.report
        if report and self.loading:
            report = replace(report, progress=self.memory.progress(self.work))
        if report and report.running and not self.etcd:
            return replace(report.outdated(), running=False, ready=False)
        if report and report.serving and not self.world.raft.serves(self):
            return report.outdated()
        return report

    def publish(self):
        store, name, report = self.world.store, self.machine.name, self.answer()
        if report and store and self.world.reaches_store(self):
            old, serving = store.statuses.get(name), report.serving and bool(report.claim)
            status = Status(
                name,
                self.world.now,
                "",
                "",
                machine_id=self.machine.id,
                member_id=report.member_id,
                generation=report.claim.generation if serving else 0,
                serving=serving,
                revision=self.etcd.log.revision if serving else 0,
                term=self.etcd.log.term if serving else 0,
                reached=old and old.reached,
            )
            store.statuses[name] = replace(status, reached=furthest(status))
            self.world.promises.published(status)
            self.disk.heard_at = self.world.now if report.member_id else self.disk.heard_at

    def advance(self):
        if self.planned:
            self._act(*self.planned)
        elif self.reading:
            self._plan(*self.reading)
        else:
            self._read()

    def _read(self):
        world = self.world
        if self.mounted:
            self.copy = copies.with_disks(self.copy, self.disk.copy)
        if world.store is None:
            state = StoreState.NONE
        elif world.reaches_store(self):
            mark = None if world.store.record else world.store.founded
            self.orders = world.store.orders
            found = copies.vetted(world.store.record, self.copy, self.orders)
            self.disowned = found is not world.store.record
            self.copy, state = copies.reconcile(found, self.copy, mark)
        else:
            state = StoreState.DOWN
        if self.mounted:
            self.disk.copy = self.copy
        self.reading = state, world.store and world.store.record, self.mounted

    def _plan(self, state, stored, mounted):
        world, memory, self.reading = self.world, self.memory, None
        if memory.etcd_should_run and not self.etcd:
            memory.exited(self.last_exit or KILLED, world.now)
        machines, existences = world.platform.discover(self)
        memory.absences.looked_up(existences, self.machine.holder, world.now)
        seated = [seat.machine for seat in self.copy.seats] if self.copy else []
        asked = {m.host for m in (*self.settings.members, *seated, *(machines or ()))}
        answers = [
            other.answer()
            for other in world.hosts
            if other is not self and other.side == self.side and other.machine.host in asked
        ]
        listed = state in (StoreState.CURRENT, StoreState.BEHIND)
        view = View(
            self.settings,
            self.settings.etcd,
            self._look(mounted and self.mounted),
            state,
            now=world.now,
            token=world.fresh("token"),
            peers=tuple(filter(None, answers)),
            machines=machines,
            backups=tuple(world.store.backups) if listed else None if world.store else (),
            statuses=self._statuses(seated) if listed else None,
            disowned=listed and self.disowned,
            founded=world.store.founded if listed else None,
            errors=world.errors,
            installed=VERSIONS,
            stale_machine=self.template != self.settings.template,
            stale_agent=self.bundle != self.settings.agent,
            can_replace=world.platform.can_replace,
        )
        view = memory.complete(view, world.now)
        if view.me != self.report:
            world.changes += 1
        self.view = view
        self.report, self.step, self.seen = view.me, planner.plan(view), world.changes
        world.say(self, self.step.sentence)
        if listed and self.copy and self.copy.live and quorum.is_steward(view):
            world.store.founded = self.copy
        if self.step.action:
            self.planned = self.step.action, view, stored, world.faults

    def _statuses(self, machines):
        return tuple(filter(None, (self.world.store.statuses.get(m.name) for m in machines)))

    def _look(self, mounted):
        raft, disk = self.world.raft, self.disk
        if mounted and disk.directory is None and not self.etcd:
            disk.directory = Directory(Ledger(self.world.fresh("nonce")))
        directory = disk.directory if mounted else None
        staged = disk.staged.ledger if directory and disk.staged else None
        raft.catch_up(self)
        own = self.etcd is not None and self.etcd is directory and not self.loading
        serving = own and raft.serves(self)
        return Report(
            self.settings.cluster,
            self.machine,
            directory.ledger if directory else None,
            has_log=bool(directory and directory.log),
            prepared=staged.claim.token
            if staged and staged.nonce == directory.ledger.nonce
            else "",
            running=bool(self.etcd),
            ready=own and self.ready,
            serving=serving,
            leader=serving and raft.leader_of(self) is self,
            members=self.etcd.log.members if own else (),
            served_at=self.served_at(directory, serving),
            progress=0 if serving else self.work,
            damaged_sources=self.damaged_sources,
            settings=self.settings.keys,
            record=self.copy,
            orders=self.orders,
        )

    def served_at(self, directory, serving):
        """As the agent's own: the file's time, if it has not seen its etcd serve."""
        if serving or (self.report and self.report.serving):
            self.last_served = self.world.now
        self.last_served = self.last_served or (self.world.now if directory else 0)
        return 0.0 if serving else self.last_served

    def _act(self, action, view, stored, faults):
        world, self.planned = self.world, None
        try:
            with world.promises.acting(self, action, view, undisturbed=faults == world.faults):
                self._do(action, view, stored, faults)
                world.raft.elect()
            self.memory.succeeded(action, world.now)
        except Conflict:
            pass
        except AgentError as error:
            self.memory.failed(type(action), str(error), world.now)
        world.changes += 1
        world.acted(self)

    def _do(self, action, view, stored, faults):
        world, raft, disk, kind = self.world, self.world.raft, self.disk, type(action)
        if kind is actions.Write:
            if world.store:
                world.swap(self, stored, action.record)
            self.copy = action.record
        elif kind is actions.Learn:
            self.copy, self.orders = action.record, action.orders
        elif kind in (actions.Stop, actions.Restart, actions.Defragment):
            self.exit("stopped")
        elif kind is actions.AddLearner:
            raft.add(self, action.peer_url)
        elif kind is actions.Promote:
            raft.promote(self, action.member_id)
        elif kind is actions.Remove:
            raft.remove(self, action.member_id)
        elif kind is actions.Readdress:
            raft.readdress(self, action.member_id, action.peer_url)
        elif kind is actions.MoveLeader:
            raft.move_leader(self, action.member_id)
        elif kind is actions.BackUp:
            world.back_up(action.label, self)
        elif kind is actions.UpgradeAgent:
            self.bundle = action.sha256
            self.crash()
        elif kind is actions.Replace:
            world.platform.replace(action.machine, faults)
        elif kind is actions.Release:
            world.platform.release(action.machine)
        elif disk.directory is None or disk.directory.ledger.nonce != view.me.nonce:
            raise AgentError("no such file or directory")
        else:
            self._do_on_disk(action, view, disk.directory)

    def _do_on_disk(self, action, view, directory):
        kind, disk, ledger = type(action), self.disk, directory.ledger
        if kind is actions.Note:
            directory.ledger = action.ledger
        elif kind is actions.Try:
            self.exit("stopped")
            directory.ledger = replace(ledger, trial=action.config)
        elif kind is actions.Fence:
            self.exit("stopped")
            revision = directory.log.revision if directory.log and not directory.damaged else None
            tail = directory.unapplied
            if revision and tail and tail.at is directory.log and not ledger.fenced:
                log = LogState(tail.whole.term, tail.database.revision)
                directory.ledger = replace(ledger, log=log)
                return
            log = LogState(directory.log.term, revision) if revision else None
            directory.ledger = replace(ledger, fenced=action.generation, revision=revision, log=log)
        elif kind is actions.Salvage:
            tail = directory.unapplied
            directory.offered = tail.database if action.doubt else tail.whole
            taken = not action.doubt
            log = replace(ledger.log, replayed=taken, uncommitted=int(taken), omission=action.doubt)
            revision = directory.offered.revision
            directory.ledger = replace(ledger, fenced=action.generation, revision=revision, log=log)
        elif kind is actions.CopyOut:
            if not self.world.reaches_store(self):
                raise AgentError("the store does not answer")
            self.world.store.backups[replace(action.backup, time=self.world.now)] = (
                directory.offered or directory.log
            )
        elif kind is actions.SetAside:
            disk.directory = None
        elif kind is actions.Activate:
            disk.directory, disk.staged = disk.staged, None
        elif kind is actions.Prepare:
            disk.staged = None
            log = self._restored(action.charter, view) if action.charter.source else None
            disk.staged = Directory(action.ledger, log, action.ledger.claim.member_id)
        else:
            self._start(action, directory)

    def _restored(self, charter, view):
        source, log = charter.source, None
        if source.key and self.world.reaches_store(self):
            log = next(log for b, log in self.world.store.backups.items() if b.key == source.key)
        elif source.nonce and any(report.nonce == source.nonce for report in view.reports):
            found = [d for d in self.world.directories() if d.ledger.nonce == source.nonce]
            if not found:
                raise AgentError(f"{source} is out of reach")
            log = None if found[0].damaged else found[0].offered or found[0].log
        else:
            raise AgentError(f"{source} is out of reach")
        if log is None:
            self.damaged_sources += (source.id,)
            raise Damaged("the snapshot is damaged")
        members = tuple(Member(s.member_id, "", s.machine.peer_url) for s in charter.seats)
        revision = log.revision + charter.floor - source.revision
        return Log(charter.token, members, revision=revision, writes=log.writes)

    def _start(self, action, directory):
        if self.etcd:
            raise EtcdError("etcd is already running")
        if BAD_FLAG in action.config.flags:
            return self.exit(f"flag provided but not defined: -{BAD_FLAG}")
        if directory.damaged:
            return self.exit("walpb: crc mismatch", damaged=True)
        if directory.log is None:
            urls = [entry.partition("=")[2] for entry in action.initial_cluster.split(",")]
            log = self._first_log(action, urls)
            mine = [
                m.id for m in (log.members if log else ()) if m.peer_url == self.machine.peer_url
            ]
            if not mine:
                return self.exit("cannot fetch cluster info from peer urls, or they differ")
            directory.log, directory.member_id = log, mine[0]
        self.etcd, self.last_exit, self.started = directory, None, self.world.now
        self.loading = self.mishaps.pop(0) if self.mishaps else None
        return None

    def _first_log(self, action, urls):
        if action.new:
            hosts = [url.removeprefix("https://").partition(":")[0] for url in urls]
            seats = [founding_seat(Machine("", host), "", action.token) for host in hosts]
            members = tuple(Member(seat.member_id, "", seat.machine.peer_url) for seat in seats)
            return Log(action.token, members)
        for other in self.world.hosts:
            log = other.etcd.log if other.etcd and other.side == self.side else None
            if log and sorted(member.peer_url for member in log.members) == sorted(urls):
                return Log(log.token, log.members, index=0)
        return None
