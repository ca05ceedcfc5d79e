"""Proving that the store restores: a follower notes its hash, replays to there, and compares."""

from __future__ import annotations

import contextlib
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.data_dir import LOG_ROOM, DataDir
from etcd_bootstrap.agent.observe.sampling import HASHING
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive import chunks, proving, rebuilding, taking
from etcd_bootstrap.errors import AgentError, Damaged, EtcdError, PlatformError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.formats import chains, documents
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.ledger import Claim
from etcd_bootstrap.formats.proof import Checkpoint, Proof
from etcd_bootstrap.formats.store_keys import PROOF
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.stores.base import Store

_HOUR, _DAY = 3600.0, 86400.0
_SHIPPED = 2.0
"""Seconds after which a write is in the store."""
_SPARE_MEMORY = 256 << 20
_GROWTH = 8
"""The room that a replay is given for each compressed byte of the log."""


class Prover:
    def __init__(self, store: Store, etcd: OwnEtcd, data_dir: DataDir, binaries: Path) -> None:
        self._store, self._etcd, self._data_dir, self._binaries = store, etcd, data_dir, binaries
        self.proof: Proof | None = None
        self._rest_until = 0.0

    def tend(self, view: View, claim: Claim) -> None:
        """Every agent reads the proof. The first follower by name keeps it."""
        rebuilding.discard(self._data_dir.drill)
        lineage = tag(claim.lineage)
        self.proof = proof = proving.read_proof(self._store, lineage)
        able = (report for report in view.reports if report.serving and report.replays)
        if view.orders.paused or view.me is not min(able, key=lambda r: (r.leader, r.name)):
            return
        ours = (b for b in taking.list_backups(self._store) if b.lineage == lineage)
        bases, minor = chains.bases(ours, claim.generation), versions.minor(claim.config.version)
        bases = [base for base in bases if versions.minor(base.version) == minor]
        if not bases:
            return
        base, last, now = self._due(view, proof, bases), proof.checkpoint, time.time()
        outdated = last is None or last.generation != claim.generation or last.time < bases[-1].time
        moved = last and now - last.time > _HOUR and last.hash.revision != view.revision
        checkpoint = _checkpoint(self._etcd.client, claim) if base or outdated or moved else None
        if checkpoint:
            proof = self._keep(replace(proof, checkpoint=checkpoint))
        if checkpoint and base:
            self._keep(self._drill(view, claim, base, proof))
            self._rest_until = time.monotonic() + 3 * view.timeouts.drill

    def _due(self, view: View, proof: Proof, bases: Sequence[Backup]) -> Backup | None:
        """The backup from which to prove a restore now."""
        now = time.time()
        recent = not proof.failed and 0 <= now - proof.proved < _DAY
        ripe = [
            base for base in bases if int(proof.failed) <= base.time <= now - view.timeouts.drill
        ]
        if recent or not ripe or time.monotonic() < self._rest_until:
            return None
        base, listed = ripe[-1], chunks.list_chunks(self._store, proof.lineage)
        # Where a later backup has mended a gap, the gap is no failure.
        return (
            base if chains.reach(listed, base.generation, base.index) >= bases[-1].index else None
        )

    def _drill(self, view: View, claim: Claim, base: Backup, proof: Proof) -> Proof:
        assert proof.checkpoint
        time.sleep(_SHIPPED)
        try:
            self._require_room(view, base)
            tools, scratch = self._binaries / claim.config.version, self._data_dir.drill
            proving.prove(self._store, base, tools, scratch, proof.checkpoint)
        except (AgentError, OSError) as error:
            refuted = isinstance(error, (proving.Disproved, Damaged, EtcdError))
            # A tool that cannot be run, or was killed, says nothing of what is in the store.
            if refuted and not isinstance(error, PlatformError):
                return replace(proof, failed=time.time(), reason=f"from {base.key}: {error}")
            return proof if proof.failed else replace(proof, reason=str(error))
        return Proof(proof.lineage, proof.checkpoint, proved=time.time())

    def _require_room(self, view: View, base: Backup) -> None:
        """The member keeps enough to double its database, and to grow in memory by half."""
        listed = chunks.list_chunks(self._store, base.lineage)
        log = sum(chunk.size for chunk in chains.following(listed, base.generation, base.index))
        disk = 2 * base.size + _GROWTH * log + 2 * LOG_ROOM + view.me.db_size
        own = _kibibytes(f"/proc/{self._etcd.process.pid()}/status", "RssAnon") or 0
        memory, available = (
            3 * own // 2 + _SPARE_MEMORY,
            _kibibytes("/proc/meminfo", "MemAvailable"),
        )
        free = shutil.disk_usage(self._data_dir.path).free
        for what, needed, has in (("disk", disk, free), ("memory", memory, available)):
            if has is not None and has < needed:
                lack = f"{needed >> 20} MiB of free {what}, and {view.me.name} has {has >> 20}"
                raise AgentError(f"a drill needs {lack}")

    def _keep(self, proof: Proof) -> Proof:
        self._store.write(PROOF, documents.dump(proof))
        self.proof = proof
        return proof


def _checkpoint(client: Client, claim: Claim) -> Checkpoint | None:
    """None if a compaction came too close for a replay to give the same hash."""
    found = client.hash(0, HASHING)
    index = client.status().committed
    # After this read, a compaction up to that index would show.
    if not client.has_quorum():
        return None
    compacted = found.compacted if 0 < found.compacted < 2**63 else 1
    overtaken = compacted == found.revision != client.status().revision
    if overtaken or client.is_compacted(compacted):
        return None
    return Checkpoint(claim.generation, index, time.time(), found)


def _kibibytes(file: str, name: str) -> int | None:
    """In bytes. None where the system does not say."""
    with contextlib.suppress(OSError):
        found = re.search(rf"^{name}:\s*(\d+) kB", Path(file).read_text(), re.MULTILINE)
        return int(found[1]) << 10 if found else None
    return None
