"""Pruning set-aside data, each directory only once the store has a copy."""

from __future__ import annotations

import contextlib
from pathlib import Path

from etcd_bootstrap.agent.data_dir import DATABASE, DataDir
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.store_keys import SET_ASIDE
from etcd_bootstrap.rules.model.jobs import PruneSetAside
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import encoding


def prune(archive: Archive, data_dir: DataDir, duty: PruneSetAside, view: View) -> str:
    """Move set-aside directories to the store until there is room. Return a notice, or ""."""

    def lacks_room() -> bool:
        return data_dir.free() + data_dir.used() < duty.needed

    data_dir.finish_pruning()
    notice, obstacle = "", None
    for folder in data_dir.aside():
        if not lacks_room():
            break
        key = f"{SET_ASIDE}{view.me.name}_{folder.name}{encoding.in_force(view).ending('db')}"
        try:
            _copy(folder / DATABASE, archive, key)
            data_dir.prune(folder)
            notice = f"set-aside/{folder.name} is pruned for room, and the store has it as {key}"
        except (EtcdError, OSError) as error:  # The fault is this directory's, not the store's.
            obstacle = obstacle or error
    if obstacle and lacks_room():
        raise obstacle
    return notice


def _copy(database: Path, archive: Archive, key: str) -> None:
    archive.write(key, snapshot.of_database(database))
    with contextlib.suppress(Damaged):
        if snapshot.is_copy(archive.read(key), database):
            return
    raise Damaged(f"the store did not give back {key} as it was written")
