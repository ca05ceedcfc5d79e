"""Filling a staged data directory from a backup, a seed, a survivor's database or an empty one."""

from __future__ import annotations

from pathlib import Path

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.instructions import Contexts
from etcd_bootstrap.agent.serve.peers import Peer
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.record import Source, StartPlan, initial_cluster
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.recovery import start_plans


def fetch(
    source: Source, view: View, data_dir: DataDir, archive: Archive | None, contexts: Contexts
) -> Path:
    """Return a local file with the source's data, which may first have to be downloaded."""
    if view.me.disk_state and source.data_id == view.me.data_id:
        return data_dir.offered(view.me.disk_state)
    survivor = next((peer for peer in view.peers if peer.data_id == source.data_id), None)
    if source.key and archive:
        chunks = archive.read(source.key)
    elif source.data_id and survivor:
        chunks = Peer(survivor.machine).database(contexts, source.data_id)
    else:
        raise AgentError(f"{source} is out of reach")
    files.write_scratch(data_dir.incoming, chunks)  # The restore syncs its own copy.
    return data_dir.incoming


def restore(start_plan: StartPlan, file: Path, view: View, tools: Path, target: Path) -> None:
    source = start_plan.source
    # A seed can be any file at all, so check every page. Other sources were checked when made.
    is_seed = source is not None and not source.generation
    if is_seed:
        snapshot.revision(tools, file)
    if refusal := snapshot.too_new(file, start_plan.config.version):
        raise Damaged(refusal)
    snapshot.restore(
        tools,
        file,
        target,
        name=view.me.name,
        peer_url=next(
            member.machine.peer_url
            for member in start_plan.members
            if member.data_id == view.me.data_id
        ),
        initial_cluster=initial_cluster(start_plan.members),
        token=start_plan.token,
        bump=start_plans.bump(start_plan),
        has_hash=snapshot.has_hash(file) if is_seed else bool(source and source.key),
    )
