"""The store's snapshots, log and checkpoints, and each agent's jobs on them.

The real rules say which jobs run, the real catalog plans, and the real retention prunes. A job
takes no time. An entry's content is the model's log after it, which `World.history` has.
"""

from dataclasses import replace

from etcd_bootstrap.archive import chains, retention
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.agreement import Divergence
from etcd_bootstrap.formats.backup import REPLAYED, Backup, tag
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model import jobs

SOUND, DAMAGED, ALTERED = "sound", "damaged", "altered"
"""The states of a chunk. An altered one has a right checksum."""
_RIGHT, _WRONG = 1, 2
"""Every hash is one of these."""


def catalog(store, record):
    log = (*store.chunks, *store.checkpoints)
    return Catalog.of(tag(record.lineage), record, list(store.backups), log)


def damage_in(store):
    keys = [backup.key for backup, log in store.backups.items() if log is None]
    keys += [chunk.key for chunk, state in store.chunks.items() if state == DAMAGED]
    return tuple(sorted(Flaw(key, f"{key} is damaged") for key in keys))


def replay(world, plan):
    """The flaw that it meets, and the log that it leaves. Either may be None."""
    store, origin = world.store, plan.origin
    if not all(chunk in store.chunks for chunk in plan.chunks):
        raise AgentError("the store no longer has the log")
    stored = {backup.key: log for backup, log in store.backups.items()}
    if origin.key and origin.key not in stored:
        raise AgentError(f"{origin.key} cannot be read")
    if origin.key and stored[origin.key] is None:
        return Flaw(origin.key, f"{origin.key} is damaged"), None
    flaw, reached, right, altered = None, origin.point.index, origin.point.index, None
    for chunk in plan.chunks:
        if store.chunks[chunk] == DAMAGED:
            flaw = Flaw(chunk.key, f"{chunk.key} is damaged")
            break
        last = min(chunk.last, plan.end.index)
        # What is altered is a chunk's last entry.
        altered = altered or (store.chunks[chunk] == ALTERED and last == chunk.last and last)
        for one in (one for one in plan.checkpoints if reached < one.index <= last):
            if (_WRONG if altered and altered <= one.index else _RIGHT) != one.hash:
                key = next(chunk.key for chunk in plan.chunks if chunk.last > right)
                flaw = Flaw(key, f"the log replays wrongly from {key} on", right, one.index)
                return flaw, _at(world, plan, right)
            right = one.index
        reached = last
    return flaw, replace(_at(world, plan, reached), wrong=bool(altered))


def _at(world, plan, index):
    return world.history[plan.end.generation, max(index, 1)]


def store_result(world, plan, log, attempt):
    """It is named for the time of its last entry, which is before the plan's end after a flaw."""
    times = (chunk.time for chunk in plan.chunks if chunk.last <= log.index)
    numbers = (
        plan.end.generation,
        log.revision,
        int(max([plan.origin.point.time, *times])) - attempt,
    )
    backup = Backup(*numbers, plan.origin.version, REPLAYED, 0, plan.lineage, log.index)
    world.store.add(backup, log, world.now)


class Jobs:
    """One agent's. A crash loses them."""

    def __init__(self, host):
        self.host, self.world = host, host.world
        self._jobs, self._standing, self._turn = {}, {}, None
        self.news = False

    def outcomes(self):
        return {k: replace(job, age=self.world.now - at) for k, (job, at) in self._jobs.items()}

    def match(self, duties, view):
        self._standing = {type(duty): (duty, view) for duty in duties if duty.period}
        self._jobs = {k: v for k, v in self._jobs.items() if not k.period or k in self._standing}
        for duty in duties:
            self._run(duty, view)

    def tick(self):
        for duty, view in self._standing.values():
            self._run(duty, view)

    def _run(self, duty, view):
        before = self._jobs.get(type(duty), (jobs.Job(),))[0]
        job = replace(before, duty=duty, runs=before.runs + 1)
        try:
            if not (duty.period or self.world.reaches_store(self.host)):
                raise AgentError("the store does not answer")
            result = getattr(self, type(duty).__name__)(duty, view)
            job = replace(job, result=result, error="", failures=0)
        except AgentError as error:
            job = replace(job, error=str(error), failures=before.failures + 1)
        self._jobs[type(duty)] = job, self.world.now
        self.news |= not duty.period or job.result != before.result

    def _say(self, text):
        self.world.transcript.append(f"{self.host.machine.name}: {text}")

    def Ship(self, duty, view):
        host, store, now = self.host, self.world.store, self.host.time
        ours = host.etcd and host.etcd.member_id == duty.member_id
        if not (ours and (duty.as_follower or self.world.raft.leader_of(host) is host)):
            self._turn = None
            return None
        log, claim = host.etcd.log, host.etcd.ledger.claim
        turn = self._turn or jobs.Shipment(0.0, now, 0)
        self._turn = replace(turn, error="the store does not answer")
        if self.world.reaches_store(host):
            ends = (chunk.last for chunk in store.chunks if chunk.generation == claim.generation)
            stored = turn.stored or max(ends, default=0)
            if log.index > stored:
                place = claim.generation, stored + 1, log.index, log.term, log.revision
                store.chunks[Chunk(*place, now, tag(claim.lineage))] = SOUND
            self._turn = replace(turn, current=now, stored=max(stored, log.index), error="")
        return self._turn

    def Inspect(self, duty, view):
        store, claim = self.world.store, view.me.claim
        proof = store.proof or Proof(tag(claim.lineage))
        return inspecting.conclude(duty, claim.generation, catalog(store, view.record), {}, proof)

    def Audit(self, *_):
        return damage_in(self.world.store)

    def Merge(self, *_):
        return ()

    def TakeSnapshot(self, duty, _):
        backup = self.world.back_up(duty.label, self.host)
        self._say(f"takes a snapshot at revision {backup.revision} ({duty.label})")
        return backup

    def Prune(self, duty, view):
        store = self.world.store
        gone = retention.surplus(duty.catalog, view.settings.backups, view.now, duty.good)
        for backup in [backup for backup in store.backups if backup.key in gone]:
            self.world.promises.pruning(backup, view.settings.backups)
            del store.backups[backup]
            self._say(f"prunes the snapshot at revision {backup.revision}")
        store.chunks = {chunk: it for chunk, it in store.chunks.items() if chunk.key not in gone}
        store.checkpoints = [one for one in store.checkpoints if one.key not in gone]

    def RecordCheckpoint(self, duty, view):
        directory, claim = self.host.etcd, view.me.claim
        witness = [h.etcd for h in self.world.members() if h.machine == duty.witness]
        if not self.world.raft.serves(self.host) or (duty.witness and not witness):
            raise AgentError("a member does not serve")
        log = directory.log
        if any(other.wrong != directory.wrong for other in witness):
            return log.revision
        value = _WRONG if directory.wrong else _RIGHT
        place = claim.generation, log.index, log.revision, 0, value, "3.5", 2, "", ""
        self.world.store.checkpoints.append(Checkpoint(*place, self.host.time, tag(claim.lineage)))
        return 0

    def Drill(self, _, view):
        store, lineage = self.world.store, tag(view.me.claim.lineage)
        proof = store.proof or Proof(lineage)
        plan = catalog(store, view.record).knowing(filter(None, [proof.flaw])).plan()
        if not isinstance(plan, Plan):
            raise AgentError(plan.reason)
        flaw, _ = replay(self.world, plan)
        self._say(f"drills a restore, which {f'fails: {flaw.reason}' if flaw else 'passes'}")
        failed = flaw and replace(proof, failed=self.host.time, reason=flaw.reason, flaw=flaw)
        store.proof = failed or Proof(lineage, self.host.time, flaw=proof.flaw)
        return store.proof

    def CopyToSecondStore(self, *_):
        store, second = self.world.store, self.world.second_store
        if second.state == "down":
            raise AgentError("it does not answer")
        second.backups.update((backup, log) for backup, log in store.backups.items() if log)
        sound = [chunk for chunk, state in second.chunks.items() if state == SOUND]
        second.chunks.update((c, store.chunks[c]) for c in chains.uncovered(store.chunks, sound))
        return self.host.time

    def CompareRevisions(self, duty, _):
        directory = self.host.etcd
        if directory and directory.parted_at:
            return Divergence(duty.member_id, directory.parted_at, directory.log.revision)
        return None
