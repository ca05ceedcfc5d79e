"""A restore drill: replaying in a scratch folder, and comparing with the cluster's own hash."""

from __future__ import annotations

import contextlib
from pathlib import Path

from etcd_bootstrap.archive import rebuilding
from etcd_bootstrap.archive.rebuilding import Rebuilt
from etcd_bootstrap.errors import AgentError, FormatError
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.proof import Checkpoint, Proof
from etcd_bootstrap.formats.store_keys import PROOF
from etcd_bootstrap.stores.base import Store


class Disproved(AgentError):
    """What the store holds does not restore to what the cluster held."""


def read_proof(store: Store, lineage: str) -> Proof:
    """A blank one where there is none of this cluster's."""
    stored = store.read(PROOF)
    with contextlib.suppress(FormatError):
        proof = documents.load(Proof, stored.data) if stored else None
        if proof and proof.lineage == lineage:
            return proof
    return Proof(lineage)


def prove(
    store: Store, base: Backup, tools: Path, scratch: Path, checkpoint: Checkpoint | None
) -> Rebuilt:
    """Replay to the log's end, by way of the checkpoint, and check every page of the result."""
    try:
        rebuilt = rebuilding.rebuild(store, base, tools, scratch, checkpoint=checkpoint)
        snapshot.revision(tools, scratch)
    finally:
        rebuilding.discard(scratch)
    if rebuilt.obstacle:
        raise Disproved(rebuilt.obstacle)
    if checkpoint is None or rebuilt.hash == checkpoint.hash:
        return rebuilt
    wanted, found = checkpoint.hash, rebuilt.hash
    if found is None:
        ends = f"the log ends at revision {rebuilt.backup.revision}"
        raise AgentError(f"{ends}, before the hash that was taken at {wanted.revision}")
    raise Disproved(
        f"the replay has hash {found.value} at revision {found.revision}, "
        f"and the cluster had {wanted.value} at revision {wanted.revision}"
    )
