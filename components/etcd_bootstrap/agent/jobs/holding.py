"""Holding files of etcd's log by hard links, which take no room until etcd deletes its own."""

from __future__ import annotations

import contextlib
import os

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.etcd.files import wal
from etcd_bootstrap.rules.model.jobs import HoldLog


def hold(data_dir: DataDir, duty: HoldLog) -> None:
    held, live = wal.segments(data_dir.held_log), wal.segments(data_dir.log)
    every = wal.segments(data_dir.log, data_dir.held_log)
    wanted = wal.needed(every, duty.shipped) if duty.holds else []
    if data_dir.free() < duty.reserve:
        # After a gap the log is of no use until the next snapshot, so all that takes room goes.
        wanted = [file for file in wanted if file in live]
    for file in held:
        if file.name not in (kept.name for kept in wanted):
            file.unlink()
    for file in wanted:
        if data_dir.held_log / file.name not in held:
            data_dir.held_log.mkdir(mode=0o700, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # etcd has just deleted it.
                os.link(file, data_dir.held_log / file.name)
