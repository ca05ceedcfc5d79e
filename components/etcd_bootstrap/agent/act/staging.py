"""Filling a staged data directory from a backup, a seed, a survivor's database or an empty one."""

from __future__ import annotations

from pathlib import Path

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.instructions import Contexts
from etcd_bootstrap.agent.serve.peers import Peer
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.record import Charter, Source, initial_cluster
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.recovery import charters
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.directory import DirectoryStore


def fetch(
    source: Source, view: View, data_dir: DataDir, store: Store | None, contexts: Contexts
) -> Path:
    if view.me.ledger and source.nonce == view.me.nonce:
        return data_dir.offered(view.me.ledger)
    if source.key and isinstance(store, DirectoryStore):
        return store.path / source.key
    survivor = next((peer for peer in view.peers if peer.nonce == source.nonce), None)
    if source.key and store:
        chunks = store.download(source.key)
    elif source.nonce and survivor:
        chunks = Peer(survivor.machine).database(contexts, source.nonce)
    else:
        raise AgentError(f"{source} is out of reach")
    files.write_scratch(data_dir.incoming, chunks)  # The restore syncs its own copy.
    return data_dir.incoming


def restore(charter: Charter, file: Path, view: View, tools: Path, target: Path) -> None:
    source = charter.source
    # A seed can be any file at all. The others were checked when they were made.
    seed = source is not None and not source.generation
    if seed:
        snapshot.revision(tools, file)
    if refusal := snapshot.too_new(file, charter.config.version):
        raise Damaged(refusal)
    snapshot.restore(
        tools,
        file,
        target,
        name=view.me.name,
        peer_url=next(s.machine.peer_url for s in charter.seats if s.nonce == view.me.nonce),
        initial_cluster=initial_cluster(charter.seats),
        token=charter.token,
        bump=charters.bump(charter),
        has_hash=snapshot.has_hash(file) if seed else bool(source and source.key),
    )
