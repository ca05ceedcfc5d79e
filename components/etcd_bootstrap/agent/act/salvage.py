"""Recovering the writes that a stopped member has only in its log. etcd's files are only read."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd.files import bolt, snapshot, wal
from etcd_bootstrap.etcd.files import replay as replayer
from etcd_bootstrap.etcd.files.requests import changes_data
from etcd_bootstrap.formats.disk_state import Log
from etcd_bootstrap.rules.upkeep.space import LOG_ROOM


def inspect(data_dir: DataDir, revision: int) -> tuple[Log, bool]:
    """Return what the log shows, and whether it has writes that the database lacks."""
    try:
        tail = _tail(data_dir)
        has_tail = any(map(changes_data, tail.entries(tail.last)))
        return Log(tail.term, revision, index=tail.after if has_tail else tail.last), has_tail
    except (AgentError, OSError) as error:
        return Log(0, revision, omission=str(error)), False


def replay(data_dir: DataDir, tools: Path, log: Log, doubt: str) -> tuple[int | None, Log]:
    """Apply the log to a copy of the database. Return the revision on offer, and what was applied.

    If there is a `doubt`, only entries known to be committed are applied. If the replay fails, the
    member offers the database alone. The revision is None if that is damaged too.
    """
    try:
        replayer.discard(data_dir.replayed)
        tail = _tail(data_dir)
        committed = uncommitted = size = 0
        for entry in filter(changes_data, tail.entries(tail.last)):
            committed += entry.number <= tail.commit
            uncommitted += entry.number > tail.commit
            size += len(entry.data)
        if doubt and uncommitted:
            log, uncommitted = replace(log, omission=doubt), 0
        if committed or uncommitted:
            _require_room(data_dir, size)
            index = tail.commit if doubt else tail.last
            replayer.replay(tools, data_dir.database, tail.entries(index), data_dir.replayed)
            revision = snapshot.revision(tools, data_dir.replayed)
            return revision, replace(log, replayed=True, uncommitted=uncommitted, index=index)
    except (AgentError, OSError) as error:
        replayer.discard(data_dir.replayed)
        log = replace(log, omission=f"it could not be replayed ({error})")
    try:
        return snapshot.revision(tools, data_dir.database), log
    except Damaged:
        return None, log


def _tail(data_dir: DataDir) -> wal.Tail:
    return wal.Tail(data_dir.log, bolt.consistent_index(data_dir.database))


def _require_room(data_dir: DataDir, growth: int) -> None:
    """Raise unless the disk has room for the replayed copy, and for staging that copy afterwards.

    A replay must not use up the room that the restore needs.
    """
    needed = 2 * (data_dir.database.stat().st_size + 2 * growth) + LOG_ROOM
    free = data_dir.free()
    if free < needed:
        raise AgentError(f"that needs {needed >> 20} MiB, and the disk has {free >> 20} MiB free")
