"""Each agent's jobs. A job takes no time, but for a call to a slow webhook.

The real rules say which jobs run, the real catalog plans, and the real retention prunes.
"""

from dataclasses import replace

from etcd_bootstrap.archive import chains, retention
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.old_cluster import Details, Traffic
from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.agreement import Divergence, Hash, Position, Sample
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import PLAIN
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.rules.duties import comparing, inspecting
from etcd_bootstrap.rules.model import jobs
from etcd_bootstrap.rules.takeover import old_clients
from etcd_bootstrap.rules.upkeep import encoding
from tests.support.simulation import guests
from tests.support.simulation.archive import RIGHT, SOUND, WRONG, catalog, damage_in, replay
from tests.support.simulation.promises import require

_STORELESS = (
    *(jobs.CompareHashes, jobs.ReconcileAuth, jobs.Register, jobs.PublishInventory),
    *(jobs.CompactEarly, jobs.CheckCompaction, jobs.AddIdleEntry, jobs.HoldLog),
    *(jobs.Notify, jobs.CallHeartbeat, jobs.KeepTold),
    *(jobs.ExamineOldMembers, jobs.WatchOldClients),
)
_AN_AGENTS_FLAGS = {
    "cert-file": "/tls/server.pem",
    "key-file": "/tls/server.pem",
    "peer-key-file": "/tls/peer.pem",
}


class Jobs:
    """One agent's. A crash loses them."""

    def __init__(self, host):
        self.host, self.world = host, host.world
        self._jobs, self._standing, self._turn = {}, {}, None
        self.news, self._answer_at, self.contradictions = False, 0, 0

    def outcomes(self):
        found = {k: replace(job, age=self.world.now - at) for k, (job, at) in self._jobs.items()}
        if self.world.now < self._answer_at:
            found[jobs.Notify] = jobs.Job(running=True)
        return found

    def match(self, duties, view):
        self._standing = {type(duty): (duty, view) for duty in duties if duty.period}
        self._jobs = {k: v for k, v in self._jobs.items() if not k.period or k in self._standing}
        for duty in duties:
            self._run(duty, view)

    def tick(self):
        self.news |= self.world.now + 1 == self._answer_at
        for duty, view in self._standing.values():
            self._run(duty, view)

    def _run(self, duty, view):
        before = self._jobs.get(type(duty), (jobs.Job(),))[0]
        try:
            if not (
                duty.period or isinstance(duty, _STORELESS) or self.world.reaches_store(self.host)
            ):
                raise AgentError("the store does not answer")
            job = before.after(duty, getattr(self, type(duty).__name__)(duty, view))
        except AgentError as error:
            job = before.after(duty, None, str(error))
        self._jobs[type(duty)] = job, self.world.now
        routine = duty.period or isinstance(duty, jobs.HoldLog)
        self.news |= not routine or job.result != before.result

    def _say(self, text):
        self.world.transcript.append(f"{self.host.machine.name}: {text}")

    def Ship(self, duty, view):
        host, store, now = self.host, self.world.store, self.host.time
        ours = host.etcd and host.etcd.member_id == duty.member_id
        if not (ours and (duty.as_follower or self.world.raft.leader_of(host) is host)):
            self._turn = None
            return None
        log, identity = host.etcd.log, host.etcd.disk_state.identity
        turn = self._turn or jobs.Shipment(0.0, now, 0)
        self._turn = replace(turn, error=duty.obstacle or "the store does not answer")
        if self.world.reaches_store(host) and not duty.obstacle:
            readers = all(report.format_level >= levels.LOG for report in view.reports)
            require(readers, "to change together: the store got what an agent cannot read")
            ends = (chunk.last for chunk in store.chunks if chunk.generation == identity.generation)
            stored = turn.stored or max(ends, default=0)
            if stored < host.etcd.purged_through:
                stored = host.etcd.purged_through
                turn = replace(turn, gap=(stored, "etcd has deleted a part of its log"))
            if log.index > stored:
                place = identity.generation, stored + 1, log.index, log.term, log.revision
                chunk = Chunk(*place, now, tag(identity.lineage), encoding=self.encoding(view))
                store.chunks[chunk] = SOUND
            self._turn = replace(turn, current=now, stored=max(stored, log.index), error="")
        return self._turn

    def encoding(self, view):
        """How it stores an object now. Fails if it lacks the key."""
        found, promises = encoding.in_force(view), self.world.promises
        readers = all(report.format_level >= levels.COMPRESSED for report in view.reports)
        require(
            readers or found == PLAIN or found.key_id, "to change together: format 2 came early"
        )
        promises.storing(view, found)
        if found.key_id and self.host.lacks_age:
            raise AgentError("age cannot be run")
        return found

    def Notify(self, duty, _):
        self._answer_at = self.world.now + self.world.webhook.receive(self.host, duty.message)
        return duty.message

    def CallHeartbeat(self, *_):
        self.world.webhook.beat()

    def KeepTold(self, duty, _):
        self.host.told = duty.told

    def TryKeys(self, duty, _):
        if self.host.lacks_age:
            raise AgentError("age cannot be run")
        self.world.promises.keys_held.setdefault(self.host.machine.name, set()).update(duty.key_ids)
        return duty.key_ids

    def HoldLog(self, duty, _):
        directory, space = self.host.etcd, self.host.disk.space
        if directory is None:
            return
        directory.holds_log = duty.holds
        useless = not duty.holds or duty.shipped >= directory.held_through
        if space.held and (useless or space.free < duty.reserve):
            self._say("lets go of the log that it held" + ("" if useless else ", for lack of room"))
            directory.purged_through = directory.held_through
            space.free, space.held = space.free + space.held, 0

    def Inspect(self, duty, view):
        store, identity = self.world.store, view.me.identity
        proof = store.proof or Proof(tag(identity.lineage))
        return inspecting.conclude(
            duty, identity.generation, catalog(store, view.record), {}, proof
        )

    def Audit(self, *_):
        return damage_in(self.world.store)

    def Merge(self, *_):
        return ()

    def TakeSnapshot(self, duty, view):
        found = self._hashes(view)
        self.contradictions += bool(found.differing)
        if comparing.contradicts_me(view, found):
            raise AgentError("other members contradict my data")
        backup = self.world.back_up(duty.label, self.host, self.encoding(view))
        self._say(f"takes a snapshot at revision {backup.revision} ({duty.label})")
        return backup

    def Prune(self, duty, view):
        store = self.world.store
        gone = retention.keys_to_delete(duty.catalog, view.settings.backups, view.now, duty.good)
        for backup in [backup for backup in store.backups if backup.key in gone]:
            self.world.promises.pruning(backup, view.settings.backups, view.restore_order)
            del store.backups[backup]
            self._say(f"prunes the snapshot at revision {backup.revision}")
        store.chunks = {chunk: it for chunk, it in store.chunks.items() if chunk.key not in gone}
        store.checkpoints = [one for one in store.checkpoints if one.key not in gone]

    def RecordCheckpoint(self, duty, view):
        directory, identity = self.host.etcd, view.me.identity
        witness = [h.etcd for h in self.world.members() if h.machine == duty.witness]
        if not self.world.raft.serves(self.host) or (duty.witness and not witness):
            raise AgentError("a member does not serve")
        log = directory.log
        if any(other.wrong != directory.wrong for other in witness):
            return log.revision
        value = WRONG if directory.wrong else RIGHT
        place = identity.generation, log.index, log.revision, 0, value, "3.5", 2, "", ""
        self.world.store.checkpoints.append(
            Checkpoint(*place, self.host.time, tag(identity.lineage))
        )
        return 0

    def Drill(self, _, view):
        store, lineage = self.world.store, tag(view.me.identity.lineage)
        proof = store.proof or Proof(lineage)
        plan = catalog(store, view.record).with_findings(filter(None, [proof.flaw])).plan()
        if not isinstance(plan, Plan):
            raise AgentError(plan.reason)
        flaw, _ = replay(self.world, plan)
        self._say(f"drills a restore, which {f'fails: {flaw.reason}' if flaw else 'passes'}")
        failed = flaw and replace(proof, failed=self.host.time, reason=flaw.reason, flaw=flaw)
        store.proof = failed or Proof(lineage, self.host.time, flaw=proof.flaw)
        return store.proof

    def CopyToSecondStore(self, _, view):
        store, second = self.world.store, self.world.second_store
        if second.state == "down":
            raise AgentError("it does not answer")
        self.encoding(view)
        second.backups.update((backup, log) for backup, log in store.backups.items() if log)
        sound = [chunk for chunk, state in second.chunks.items() if state == SOUND]
        second.chunks.update((c, store.chunks[c]) for c in chains.uncovered(store.chunks, sound))
        return jobs.Copied(self.host.time, catalog(second, view.record).key_ids)

    def CompareRevisions(self, duty, _):
        directory = self.host.etcd
        if directory and directory.parted_at:
            return Divergence(duty.member_id, directory.parted_at, directory.log.revision)
        return None

    def CompareHashes(self, _, view):
        found = self._hashes(view)
        disagreement = comparing.new_disagreement(view, found)
        if disagreement:
            known = (one for one in self.world.disagreements if one.members == disagreement.members)
            disagreement = next(known, disagreement)
            self.world.disagreements = tuple(
                dict.fromkeys((*self.world.disagreements, disagreement))
            )
        return comparing.conclude(view, found, disagreement)

    def _hashes(self, view):
        asked, here = {r.member_id for r in comparing.comparable(view)}, Position(1, 1, 1)
        samples = [
            Sample(h.etcd.member_id, "3.5.30", here, Hash(1, 0, WRONG if h.etcd.wrong else RIGHT))
            for h in self.world.members()
            if h.etcd.member_id in asked and h.side == self.host.side
        ]
        return comparing.judge(view, samples)

    def Register(self, duty, _):
        names = [machine.name for machine in duty.machines]
        if self.world.registered not in (None, names):
            self._say(f"sends clients to {', '.join(names)}")
        self.world.registered = names

    def KeepDisagreements(self, *_):
        """The model's agents share one list."""

    def KeepRecordCopy(self, *_):
        """`Host` does that, also in the runs that have no jobs."""

    def ReconcileAuth(self, duty, _):
        if not self.world.raft.leader_of(self.host):
            raise AgentError("etcd has no quorum")
        self.world.promises.changing_what_is_shared(self.host)
        token = self.host.etcd.log.token
        if duty.grants and duty.grants != self.world.grants.get(token):
            self._say(f"gives rights to {', '.join(grant.client for grant in duty.grants)}")
        self.world.grants[token] = duty.grants

    def PublishInventory(self, duty, _):
        names = [machine.name for machine in duty.machines]
        if names != self.world.inventory:
            self._say(f"lists {', '.join(names)} under {duty.key}")
        self.world.inventory = names

    def AddIdleEntry(self, duty, _):
        raft = self.world.raft
        asked = guests.reached(self.world, self.host, duty.at) if duty.at else self.host
        if not raft.serves(asked):
            raise AgentError("etcd has no quorum")
        raft.commit(raft.leader_of(asked))
        self._say("adds an entry that changes nothing to etcd's log")

    def ExamineOldMembers(self, duty, view):
        if self.host.unreachable:
            raise AgentError(f"the old member {duty.members[0].name} cannot reach me")
        flags = _AN_AGENTS_FLAGS if self.world.old_has_agents else {}
        details = Details(view.settings.auth is not None, flags=flags)
        return jobs.Examination((details,), tuple(member.name for member in duty.members))

    def WatchOldClients(self, duty, view):
        return old_clients.conclude(view, {id: Traffic(0, 0) for id, _ in duty.endpoints})

    def CompactEarly(self, duty, _):
        if duty.revision:
            self.world.promises.changing_what_is_shared(self.host)
            self._say("compacts the history")
            for host in self.world.members():
                host.disk.space.compact()
        return self.host.disk.space.in_use

    def CheckCompaction(self, duty, view):
        if duty.grown and self.host.disk.space.history:
            return replace(duty.since, uncompacted=True)
        return jobs.Growth(view.revision, view.me.db_in_use)

    def PruneSetAside(self, *_):
        self.host.disk.space.prune()
        return "set-aside data is pruned for room, and the store has it"

    def AdvanceCounter(self, *_):
        """No disk of the model is ever rolled back."""

    StoreCounters = AdvanceCounter

    def ForgetFormerMembers(self, duty, _):
        statuses = self.world.store.statuses
        former = sorted(statuses.keys() - duty.members, key=lambda name: statuses[name].time)
        for name in former[: -duty.kept]:
            del statuses[name]
