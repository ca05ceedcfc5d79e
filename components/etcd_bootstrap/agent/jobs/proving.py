"""The jobs that prove that the store can restore the cluster: checkpoints and restore drills."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.observe.sampling import Sampler
from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive import drilling, listing
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.archive.rebuilding import BadData, LocalFault
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import contents
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.store_keys import PROOF
from etcd_bootstrap.host import flushing
from etcd_bootstrap.rules.duties import comparing
from etcd_bootstrap.rules.duties.proving import disk_for_drill, memory_for_drill
from etcd_bootstrap.rules.model.jobs import Drill, RecordCheckpoint
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import encoding


class Proving:
    def __init__(
        self,
        archive: Archive,
        etcd: OwnEtcd,
        data_dir: DataDir,
        sampler: Sampler,
        clock: Timekeeper,
        binaries: Path,
    ) -> None:
        self._archive, self._store = archive, archive.store
        self._etcd, self._data_dir = etcd, data_dir
        self._sampler, self._clock, self._binaries = sampler, clock, binaries

    def record_checkpoint(self, duty: RecordCheckpoint, view: View) -> int:
        """Store a checkpoint and return 0. If the witness's hash differs, return that revision."""
        assert view.me.identity
        identity, began = view.me.identity, self._clock.now()
        revision = self._sampler.sample(0).position.revision
        database = self._sampler.contents_from(revision)
        if database.compacting:
            raise EtcdError("etcd is compacting")
        shortest = contents.shortest_lease(identity.config.flags)
        leases, users = database.lease_digest(shortest), database.users
        # Before 3.5 the database's index is not saved with a lease or a compaction. So the digests
        # are known to belong to that index only if etcd has committed nothing after it.
        minor = versions.minor(identity.config.version)
        if minor < (3, 5) and self._etcd.client.status().committed != database.index:
            leases = users = ""
        format_2 = encoding.in_force(view).compressed
        from_file = format_2 and comparing.hashes_from_file(view)
        theirs = duty.witness and self._sampler.ask(
            duty.witness, database.revision, with_contents=True, from_file=from_file
        )
        own = self._sampler.sample(database.revision, from_file=from_file)
        hashes = [sample.hash for sample in (own, theirs or own)]
        if not all(
            found and found.is_of(database.revision, database.compacted) for found in hashes
        ):
            raise EtcdError("etcd compacted while the checkpoint was being made")
        if theirs and versions.minor(theirs.version) != minor:
            raise EtcdError("the members run different minor versions")
        if hashes[0] != hashes[1]:
            return database.revision
        if theirs:
            leases = leases if leases == theirs.leases else ""
            users = users if users == theirs.users else ""
        assert own.hash
        checkpoint = Checkpoint(
            identity.generation,
            database.index,
            database.revision,
            database.compacted,
            own.hash.value,
            versions.series(minor),
            shortest,
            leases,
            users,
            began,
            tag(identity.lineage),
            from_file,
            format=2 if format_2 else 1,
            recent=format_2,
        )
        self._store.upload(checkpoint.key, [])
        return 0

    def drill(self, _: Drill, view: View) -> Proof:
        assert view.me.identity
        lineage = tag(view.me.identity.lineage)
        proof = self._run_drill(view, listing.read_proof(self._store, lineage))
        self._store.write(PROOF, documents.dump(proof))
        return proof

    def _run_drill(self, view: View, proof: Proof) -> Proof:
        """Return `proof`, updated with the outcome of a drill or with why none could be made."""

        def not_made(reason: str) -> Proof:
            return proof if proof.failed else replace(proof, reason=reason)

        def tools(written_by: str) -> Path:
            assert view.me.identity
            if versions.minor(written_by) != versions.minor(view.me.identity.config.version):
                raise AgentError(f"the newest snapshot is of etcd {written_by}")
            return self._binaries / view.me.identity.config.version

        catalog = listing.read(self._store, view.record, lineage=proof.lineage)
        plan = catalog.with_findings(filter(None, [proof.flaw])).plan()
        obstacle = self._lack_of_room(view, plan) if isinstance(plan, Plan) else plan.reason
        if obstacle or not isinstance(plan, Plan):
            return not_made(obstacle)
        scratch = self._data_dir.drill
        with flushing.as_they_grow(scratch.parent, f".{scratch.name}*"):
            outcome = drilling.drill(plan, self._archive, tools, scratch)
        if isinstance(outcome, LocalFault):
            return not_made(outcome.reason)
        if isinstance(outcome, BadData):
            flaw = outcome.flaw
            return replace(proof, failed=self._clock.now(), reason=flaw.reason, flaw=flaw)
        if outcome.matched is None:
            return not_made("the cluster had recorded no hash of that data yet")
        return Proof(proof.lineage, proved=self._clock.now(), flaw=proof.flaw)

    def _lack_of_room(self, view: View, plan: Plan) -> str:
        """Return what this machine lacks for a drill, or "" if it has enough disk and memory."""
        log = sum(chunk.size for chunk in plan.chunks)
        disk = disk_for_drill(plan.origin.size, log, view.me.db_size)
        etcd_memory = _bytes_in_proc(f"/proc/{self._etcd.process.pid()}/status", "RssAnon") or 0
        memory = memory_for_drill(etcd_memory)
        available = _bytes_in_proc("/proc/meminfo", "MemAvailable")
        free = self._data_dir.free()
        for what, needed, has in (("disk", disk, free), ("memory", memory, available)):
            if has is not None and has < needed:
                lack = f"{needed >> 20} MiB of free {what}, and {view.me.name} has {has >> 20}"
                return f"a drill needs {lack}"
        return ""


def _bytes_in_proc(file: str, name: str) -> int | None:
    """Return a size from a file in /proc, in bytes, or None if the system does not give it."""
    with contextlib.suppress(OSError):
        found = re.search(rf"^{name}:\s*(\d+) kB", Path(file).read_text(), re.MULTILINE)
        return int(found[1]) << 10 if found else None
    return None
