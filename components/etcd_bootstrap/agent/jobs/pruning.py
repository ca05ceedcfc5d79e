"""Pruning set-aside data when its room is wanted, each directory only once the store has a copy."""

from __future__ import annotations

import shutil
import time
from pathlib import Path

from etcd_bootstrap.agent.data_dir import DATABASE, DataDir
from etcd_bootstrap.errors import AgentError, Damaged, EtcdError
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.store_keys import SET_ASIDE
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import room
from etcd_bootstrap.stores.base import Store

_SOON, _LONGEST_REST = 1.0, 1800.0
_NOTICE = 600.0


class Pruning:
    def __init__(self, store: Store | None, data_dir: DataDir) -> None:
        self._store = store
        self._data_dir = data_dir
        self._rest, self._rest_until = _SOON, 0.0
        self._error = ""
        self._notice = "", 0.0

    @property
    def remark(self) -> str:
        """For the status: why the disk may fill, or else what was lately pruned."""
        if self._error:
            return (
                f"set-aside data leaves too little room and cannot be pruned ({self._error}): "
                "grow the disk, or move that data off it"
            )
        return self._notice[0] if time.monotonic() < self._notice[1] else ""

    def tend(self, view: View) -> None:
        if view.me.ledger is None or view.orders.paused or time.monotonic() < self._rest_until:
            return
        try:
            self._error = self._make_room(view)
        except (AgentError, OSError) as error:
            self._error = str(error)
        self._rest = min(2 * self._rest, _LONGEST_REST) if self._error else _SOON
        self._rest_until = time.monotonic() + self._rest

    def _make_room(self, view: View) -> str:
        """Why there is still too little."""
        obstacle = ""
        for folder in self._data_dir.aside():
            if not self._is_short(view):
                break
            if self._store is None:
                return "there is no store to copy it to"
            try:
                self._prune(folder, self._store, f"{SET_ASIDE}{view.me.name}_{folder.name}.db")
            except (EtcdError, OSError) as error:  # The fault is this directory's, not the store's.
                obstacle = obstacle or str(error)
        return obstacle if obstacle and self._is_short(view) else ""

    def _is_short(self, view: View) -> bool:
        data_dir = self._data_dir
        size = data_dir.database.stat().st_size if data_dir.database.exists() else 0
        free = shutil.disk_usage(data_dir.path.parent).free
        return free + data_dir.used() < room.needed(view, size)

    def _prune(self, folder: Path, store: Store, key: str) -> None:
        database = folder / DATABASE
        store.upload(key, snapshot.of_database(database))
        if not snapshot.is_copy(store.download(key), database):
            raise Damaged(f"the store did not give back {key} as it was written")
        self._data_dir.prune(folder)
        notice = f"set-aside/{folder.name} is pruned for room, and the store has it as {key}"
        self._notice = notice, time.monotonic() + _NOTICE
