"""A machine and its agent: the real planner and memory, with simulated eyes and hands.

Reading the record, looking at the rest, and acting are separate steps, and anything can happen
between them.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from etcd_bootstrap.errors import AgentError, Conflict, Damaged, EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.agreement import Position
from etcd_bootstrap.formats.disk_state import DiskState, Failure
from etcd_bootstrap.formats.disk_state import Log as LogState
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.member import Member
from etcd_bootstrap.formats.notifying import Told
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record, founding_member
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.formats.status import Status, furthest
from etcd_bootstrap.rules import planner, record_copies
from etcd_bootstrap.rules.duties.due import duties
from etcd_bootstrap.rules.model import actions, quorum, timekeeping
from etcd_bootstrap.rules.model.timekeeping import TimeOfDay
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.recovery import start_plans
from etcd_bootstrap.rules.remembering.memory import Memory
from etcd_bootstrap.rules.reporting import conditions
from etcd_bootstrap.rules.reporting.describing import describe
from etcd_bootstrap.rules.reporting.notifier import Notifier
from etcd_bootstrap.rules.takeover import beginning
from etcd_bootstrap.rules.upkeep import new_agent
from tests.support.simulation import archive, guests, minors
from tests.support.simulation.jobs import Jobs
from tests.support.simulation.raft import Directory, Log, cluster_id
from tests.support.simulation.space import Space

VERSIONS = frozenset({"3.5.30", minors.OLDER, minors.NEWER})
EARLIER = "an agent that reads only snapshots"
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
    space: Space = field(default_factory=Space)


class Host:
    def __init__(self, world, machine: Machine, disk: Disk):
        self.world, self.machine, self.disk = world, machine, disk
        self.settings, self.orders = world.settings, Orders()
        self.template, self.bundle = world.settings.template, world.settings.agent
        if self.bundle.startswith("broken"):  # The model has no agent that hangs for good.
            self.bundle = "one that runs"
        self.agent_failure = None
        self.mounted = self.powered = True
        self.side = 0
        self.etcd: Directory | None = None
        self.ready = False
        self.minor = None
        """Of the etcd that it started last."""
        self.stuck_at = 0
        """Its etcd answers no clients until the log goes past this index."""
        self.slow_snapshots = self.behind = False
        """With slow raft snapshots, a follower that takes one after each write stays behind."""
        self.mishaps: list[Mishap] = []
        """One for each of the next starts."""
        self.loading, self.work, self.dud = None, 1, False
        self.ends_at = None
        self.doomed_at = None
        """When the agent that asked for its replacement looked."""
        self.step = self.said = self.status = None
        self.forged_order = self.cannot_replay = self.lacks_age = self.unreachable = False
        self.latency = 0.001
        self.clock = 0
        """Seconds by which its machine's clock is ahead."""
        self.told = Told()
        """What its agent has kept on the machine."""
        self.crash()
        self.asleep_until = 0

    def crash(self, for_seconds=0):
        self.memory, self.copy, self.flaws, self.checked = Memory(), None, set(), ""
        self.jobs, self.remarks = Jobs(self), ""
        self.agreed, self.error_of_time = None, 0.0
        self.report = self.reading = self.planned = self.last_exit = None
        self.asleep_until = self.world.now + for_seconds
        self.seen, self.last_served = -1, 0
        self.notifier, self.awake_since = Notifier(self.told), self.asleep_until
        if self.world.webhook:
            self.world.webhook.lost(self)

    @property
    def time(self):
        """The time of day as its agent has it."""
        return self.world.now + self.error_of_time

    def exit(self, reason, damaged=False, expelled=False, too_old=False):
        self.etcd, self.ready = None, False
        self.last_exit = Exit(reason, expelled, damaged, version_too_old=too_old)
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
            old, serving = store.statuses.get(name), report.serving and bool(report.identity)
            status = Status(
                name,
                self.time,
                "",
                "",
                machine_id=self.machine.id,
                member_id=report.member_id,
                generation=report.identity.generation if serving else 0,
                serving=serving,
                revision=self.etcd.log.revision if serving else 0,
                term=self.etcd.log.term if serving else 0,
                reached=old and old.reached,
                silent=self.status.silent if self.status else (),
                told=report.notifying and report.notifying.told,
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
            self.copy = record_copies.newer_of(self.copy, self.disk.copy)
        if world.store is None:
            state = StoreState.NONE
        elif world.reaches_store(self):
            second_copy = None if world.store.record else world.store.founded
            self.orders = world.store.orders
            found = record_copies.without_forged_order(world.store.record, self.copy, self.orders)
            self.forged_order = found is not world.store.record
            self.copy, state = record_copies.reconcile(found, self.copy, second_copy)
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
        memory.absences.looked_up(existences, self.machine.storage_id, world.now)
        in_record = [member.machine for member in self.copy.members] if self.copy else []
        asked = {m.host for m in (*self.settings.members, *in_record, *(machines or ()))}
        answers = [
            other.answer()
            for other in world.hosts
            if other is not self and other.side == self.side and other.machine.host in asked
        ]
        listed = state in (StoreState.CURRENT, StoreState.BEHIND)
        time_of_day = self._agree_on_time(answers)
        me = self._look(mounted and self.mounted)
        view = View(
            self.settings,
            self.settings.etcd,
            me,
            state,
            now=self.time,
            time=time_of_day,
            jobs=self.jobs.outcomes(),
            contradictions=self.jobs.contradictions,
            log=(*world.store.chunks, *world.store.checkpoints) if listed else (),
            token=self._token(),
            cluster_id=cluster_id(self.etcd.log) if self.etcd else 0,
            claim=world.raft.leader_of(self).etcd.log.claim if me.serving else None,
            old=guests.ask(world, self),
            peers=tuple(filter(None, answers)),
            machines=machines,
            backups=tuple(world.store.backups) if listed else None if world.store else (),
            statuses=self._statuses(in_record) if listed else None,
            forged_order=listed and self.forged_order,
            founded=world.store.founded if listed else None,
            errors=world.errors,
            alarms=world.alarms if world.raft.serves(self) else (),
            latency=self.latency if world.ships and self.etcd else None,
            revision=self.etcd.log.revision if self.etcd and world.ships else 0,
            disk=self.disk.space.measure() if world.ships else None,
            installed=VERSIONS,
            storage_version=minors.storage_version(self) if me.serving else "",
            downgrade_to=minors.downgrade_to(self) if me.serving else "",
            stale_machine=self.template != self.settings.template,
            can_replace=world.platform.can_replace,
        )
        view = memory.complete(view, world.now)
        before = self.report
        if (
            not before
            or replace(
                view.me,
                position=before.position,
                shipped=before.shipped,
                notifying=before.notifying,
            )
            != before
        ):
            world.changes += 1
        self.view, self.looked_at = view, world.now
        self.report, self.step, self.seen = view.me, planner.plan(view), world.changes
        world.say(self, self.step.sentence)
        if world.ships:
            self.status = describe(view, self.step)
            notifications = self.notifier.duties(view, self.status, world.now)
            part = memory.notifying = self.notifier.part
            self.jobs.news |= bool(part) and part.told != self.status.told
            self.jobs.match([*duties(view), *notifications], view)
            said = conditions.sentence(self.status)
            self._remark(said.removeprefix(self.step.sentence))
        elif examination := beginning.examine(view):
            self.jobs.match([examination], view)
            world.changes += 1
        if listed and self.copy and self.copy.live and quorum.is_coordinator(view):
            world.store.founded = self.copy
        if self.step.action:
            self.planned = self.step.action, view, stored, world.faults

    def _token(self):
        """The model tells clusters apart by their token, so a takeover keeps the old one's."""
        adopts = self.settings.adopt and not (self.copy and self.copy.generation)
        return self.world.guests[0].directory.log.token if adopts else self.world.fresh("token")

    def _agree_on_time(self, answers):
        world = self.world
        if not world.ships:
            return TimeOfDay()
        names = {report.name for report in answers if report}
        others = {
            h.machine.name: h.clock - self.clock for h in world.hosts if h.machine.name in names
        }
        if world.reaches_store(self):
            others[timekeeping.STORE] = world.store.clock - self.clock
        carried = self.agreed and replace(self.agreed, correction=self.error_of_time - self.clock)
        self.agreed = timekeeping.agree(self.machine.name, others, carried, bool(world.store))
        self.error_of_time = self.clock + self.agreed.correction
        return self.agreed

    def _remark(self, remarks):
        if remarks != self.remarks:
            said = remarks.removeprefix("; ") or "has nothing more to remark"
            self.world.transcript.append(f"{self.machine.name}: ({said})")
        self.remarks = remarks

    def _statuses(self, machines):
        return tuple(filter(None, (self.world.store.statuses.get(m.name) for m in machines)))

    def _look(self, mounted):
        raft, disk = self.world.raft, self.disk
        if mounted and disk.directory is None and not self.etcd:
            disk.directory = Directory(DiskState(self.world.fresh("data")))
        directory = disk.directory if mounted else None
        staged = disk.staged.disk_state if directory and disk.staged else None
        raft.catch_up(self)
        if self.etcd and self.etcd.log.minor > self.minor:
            self.exit(minors.TOO_OLD, too_old=True)
            raft.elect()
        own = self.etcd is not None and self.etcd is directory and not self.loading
        behind = self.behind and raft.leader_of(self) is not self
        current = own and not behind and self.etcd.log.index > self.stuck_at
        serving = current and raft.serves(self)
        report = Report(
            self.settings.cluster,
            self.machine,
            directory.disk_state if directory else None,
            has_log=bool(directory and directory.log),
            prepared=staged.identity.token
            if staged and staged.data_id == directory.disk_state.data_id
            else "",
            running=bool(self.etcd),
            ready=own and self.ready,
            serving=serving,
            leader=serving and raft.leader_of(self) is self,
            members=self.etcd.log.members if own else (),
            served_at=self.served_at(directory, serving),
            progress=0 if serving else self.work,
            damaged_sources=tuple(sorted({flaw.key for flaw in self.flaws if not flaw.wrong})),
            flaws=tuple(sorted(self.flaws)),
            needs_check=bool(directory)
            and self.checked != directory.disk_state.data_id + str(directory.member_id),
            settings=self.settings.keys,
            agent=self.bundle,
            format_level=levels.SNAPSHOTS if self.bundle == EARLIER else levels.CURRENT,
            agent_failure=self.agent_failure,
            record=self.copy,
            orders=self.orders,
        )
        if not self.world.ships:
            return report
        log = serving and self.etcd.log
        position = log and Position(log.revision, log.index, log.index)
        return replace(
            report,
            position=position or None,
            db_size=self.disk.space.database if log else 0,
            db_in_use=self.disk.space.in_use if log else 0,
            term=log.term if log else 0,
            started=self.started if self.etcd else 0,
            disagreements=self.world.disagreements,
        )

    def served_at(self, directory, serving):
        """As the agent's own: the file's time, if it has not seen its etcd serve."""
        if serving or (self.report and self.report.serving):
            self.last_served = self.time
        self.last_served = self.last_served or (self.time if directory else 0)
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
            self.memory.failed(action.kind, str(error), world.now)
        world.changes += 1
        world.acted(self)

    def _do(self, action, view, stored, faults):
        world, raft, disk, kind = self.world, self.world.raft, self.disk, type(action)
        if kind is actions.WriteRecord:
            if world.store:
                world.swap(self, stored, action.record)
            self.copy = action.record
        elif kind is actions.AdoptCopies:
            self.copy, self.orders = action.record, action.orders
        elif kind in (actions.Stop, actions.StopFrozen, actions.Restart):
            self.exit("stopped")
        elif kind is actions.Defragment:
            self.exit("stopped")
            if faults != world.faults and disk.space.free < disk.space.in_use:
                raft.elect()
                raise AgentError(FULL.reason)  # It has filled up since the agent looked.
            disk.space.defragment()
        elif kind is actions.Disarm:
            world.alarms = tuple(a for a in world.alarms if a != (action.member_id, action.alarm))
        elif kind is actions.AtOldMember:
            _call(raft, guests.reached(world, self, action.url), action.call)
        elif kind is actions.Downgrade:
            minors.downgrade(raft, self, action.series)
        elif isinstance(action, actions.EtcdCall):
            _call(raft, self, action)
        elif kind is actions.BackUp:
            world.back_up(action.label, self, self.jobs.encoding(view))
        elif kind is actions.Replay:
            self._replay(action)
        elif kind is actions.UpgradeAgent:
            self._try_agent(action.sha256, view)
        elif kind is actions.Replace:
            world.platform.replace(action.machine, faults)
        elif kind is actions.Release:
            world.platform.release(action.machine)
        elif disk.directory is None or disk.directory.disk_state.data_id != view.me.data_id:
            raise AgentError("no such file or directory")
        else:
            self._do_on_disk(action, view, disk.directory)

    def _try_agent(self, bundle, view):
        """It is silent for as long as its trial takes."""
        if bundle.startswith("broken"):
            self.world.promises.broken_agent(self, view.attempt)
            self.agent_failure = Failure(view.attempt, "the new agent hung")
            # The model's timeouts are short, and no machine is replaced within a real trial.
            self.crash(int(min(new_agent.HUNG, view.timeouts.broken / 2)))
        else:
            self.bundle = bundle
            self.crash(2)

    def _replay(self, action):
        if self.cannot_replay or not self.world.reaches_store(self):
            raise AgentError(
                "etcdutl cannot be run" if self.cannot_replay else "the store does not answer"
            )
        flaw, log = archive.replay(self.world, action.plan)
        self.flaws.update(filter(None, [flaw]))
        if log:
            archive.store_result(self.world, action.plan, log, action.attempt)

    def _do_on_disk(self, action, view, directory):
        kind, disk, disk_state = type(action), self.disk, directory.disk_state
        if kind is actions.SaveDiskState:
            directory.disk_state = action.disk_state
        elif kind is actions.StartTrial:
            self.exit("stopped")
            directory.disk_state = replace(disk_state, trial=action.config)
        elif kind is actions.Fence:
            self.exit("stopped")
            revision = directory.log.revision if directory.log and not directory.damaged else None
            tail = directory.unapplied
            if revision and tail and tail.at is directory.log and not disk_state.fenced:
                log = LogState(tail.whole.term, tail.database.revision)
                directory.disk_state = replace(disk_state, log=log)
                return
            index = directory.log.index if revision and self.world.ships else 0
            log = LogState(directory.log.term, revision, index=index) if revision else None
            directory.disk_state = replace(
                disk_state, fenced=action.generation, revision=revision, log=log
            )
        elif kind is actions.Salvage:
            tail = directory.unapplied
            directory.offered = tail.database if action.doubt else tail.whole
            taken = not action.doubt
            log = replace(
                disk_state.log, replayed=taken, uncommitted=int(taken), omission=action.doubt
            )
            revision = directory.offered.revision
            directory.disk_state = replace(
                disk_state, fenced=action.generation, revision=revision, log=log
            )
        elif kind is actions.StoreOwnData:
            if not self.world.reaches_store(self):
                raise AgentError("the store does not answer")
            backup = replace(action.backup, time=action.backup.time or int(self.time))
            if self.world.ships:
                try:
                    backup = backup.stored_as(self.jobs.encoding(view), disk.space.database)
                except AgentError:
                    self.world.store.ever_failed = True
                    raise
            log = replace(directory.offered or directory.log, wrong=directory.wrong)
            self.world.store.add(backup, log, self.world.now)
        elif kind is actions.CheckOwnData:
            self.checked = disk_state.data_id + str(directory.member_id)
            if directory.wrong:
                self.flaws.add(
                    Flaw(action.source_id, f"the data of {view.me.name} is not the cluster's")
                )
        elif kind is actions.StopDiverged:
            self.exit("stopped")
            directory.disk_state = replace(disk_state, diverged=action.divergence)
        elif kind is actions.StoreDivergedData:
            if not self.world.reaches_store(self):
                raise AgentError("the store does not answer")
            directory.disk_state = replace(
                disk_state, diverged=replace(disk_state.diverged, copy=action.key)
            )
        elif kind is actions.SetAside:
            disk.directory = None
        elif kind is actions.Activate:
            disk.directory, disk.staged = disk.staged, None
            if disk.directory and disk.directory.log:
                generation = disk.directory.disk_state.identity.generation
                self.world.history.setdefault((generation, 1), disk.directory.log)
        elif kind is actions.Prepare:
            disk.staged = None
            log = self._restored(action.start_plan, view) if action.start_plan.source else None
            if action.start_plan.blank:
                log = self._first_of(action.start_plan, Log("", (), revision=0))
            disk.staged = Directory(action.disk_state, log, action.disk_state.identity.member_id)
        else:
            self._start(action, directory)

    def _restored(self, start_plan, view):
        source, log = start_plan.source, None
        if source.key and self.world.reaches_store(self):
            found = [log for b, log in self.world.store.backups.items() if b.key == source.key]
            if not found:
                raise AgentError(f"{source} cannot be read")
            log = found[0]
        elif source.data_id and any(report.data_id == source.data_id for report in view.reports):
            found = [d for d in self.world.directories() if d.disk_state.data_id == source.data_id]
            if not found:
                raise AgentError(f"{source} is out of reach")
            log = None if found[0].damaged else found[0].offered or found[0].log
            log = log and replace(log, wrong=found[0].wrong)
        else:
            raise AgentError(f"{source} is out of reach")
        if log is None or log.minor > versions.minor(start_plan.config.version):
            self.flaws.add(Flaw(source.id, f"{source.id} is damaged"))
            raise Damaged("the snapshot is damaged")
        return self._first_of(start_plan, log)

    def _first_of(self, start_plan, log):
        members = tuple(Member(s.member_id, "", s.machine.peer_url) for s in start_plan.members)
        revision = log.revision + start_plans.bump(start_plan)
        return Log(
            start_plan.token,
            members,
            revision=revision,
            writes=log.writes,
            wrong=log.wrong,
            minor=log.minor,
        )

    def _start(self, action, directory):
        if self.etcd:
            raise EtcdError("etcd is already running")
        if BAD_FLAG in action.config.flags:
            return self.exit(f"flag provided but not defined: -{BAD_FLAG}")
        if directory.damaged:
            return self.exit("walpb: crc mismatch", damaged=True)
        self.minor = versions.minor(action.config.version)
        if directory.log and directory.log.minor > self.minor:
            return self.exit(minors.TOO_OLD, too_old=True)
        if directory.log is None:
            urls = [entry.partition("=")[2] for entry in action.initial_cluster.split(",")]
            log = self._first_log(action, urls)
            own = (
                self.machine.plain_peer_url if action.config.plain_peers else self.machine.peer_url
            )
            mine = [m.id for m in (log.members if log else ()) if m.peer_url == own]
            if not mine:
                return self.exit("cannot fetch cluster info from peer urls, or they differ")
            directory.log, directory.member_id = log, mine[0]
        self.etcd, self.last_exit, self.started = directory, None, self.world.now
        self.loading = self.mishaps.pop(0) if self.mishaps else None
        self.behind = self.slow_snapshots and action.config.flags.get("snapshot-count") == "1"
        return None

    def _first_log(self, action, urls):
        if action.new:
            hosts = [url.removeprefix("https://").partition(":")[0] for url in urls]
            recorded_members = [
                founding_member(Machine("", host), "", action.token) for host in hosts
            ]
            members = tuple(
                Member(recorded.member_id, "", recorded.machine.peer_url)
                for recorded in recorded_members
            )
            return Log(action.token, members)
        for other in self.world.etcds:
            log = other.etcd.log if other.etcd and other.side == self.side else None
            if log and sorted(member.peer_url for member in log.members) == sorted(urls):
                admitted = minors.admits(log, self.minor)
                return Log(log.token, log.members, index=0) if admitted else None
        return None


def _call(raft, member, call):
    kind = type(call)
    if kind is actions.AddLearner:
        raft.add(member, call.peer_url)
    elif kind is actions.Promote:
        raft.promote(member, call.member_id)
    elif kind is actions.Remove:
        raft.remove(member, call.member_id)
    elif kind is actions.Readdress:
        raft.readdress(member, call.member_id, call.peer_url)
    elif kind is actions.MoveLeader:
        raft.move_leader(member, call.member_id)
    else:
        raft.write_claim(member, call.claim)
