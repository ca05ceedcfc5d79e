"""How backups, restores and repairs grow with the database, once at each size. It needs 40 GB."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.figure import markdown
from bench.ours import Ours
from bench.side import STEADY
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import BackupPolicy
from tests.support.cluster import Cluster

_VALUE = 500_000
_PATIENCE = 1800


@dataclass(frozen=True)
class Figures:
    megabytes: float
    backup_seconds: float
    restore_seconds: float
    agent_cpu_seconds: float
    agent_peak_megabytes: float


def measure(megabytes: int) -> Figures:
    """Each time runs from the order until the agent's status says that it is carried out."""
    roomy = {"quota-backend-bytes": str(9 << 30)}
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), size=1, flags=roomy, backups=BackupPolicy(interval=0)) as cluster,
    ):
        (node,) = cluster.form().nodes
        with node.client() as client:
            key = _fill(client, megabytes)
            last = client.get(key, _PATIENCE)
        agent = psutil.Process(node.agent.pid)
        cpu, start = sum(agent.cpu_times()[:2]), time.monotonic()
        cluster.order(backup=1)
        backup = cluster.until(lambda: node.status.last_backup, _PATIENCE)
        backed_up = time.monotonic()
        cluster.order(restore=RestoreOrder(1, backup.key))
        cluster.settle(generation=2, timeout=_PATIENCE)
        restored, cpu = time.monotonic(), sum(agent.cpu_times()[:2]) - cpu
        with node.client() as client:
            assert client.get(key, _PATIENCE) == last
        peak = peak_megabytes(agent.pid)
    return Figures(backup.size / 1e6, backed_up - start, restored - backed_up, cpu, peak)


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def backups(_runs: int) -> Iterator[str]:
    rows = [
        (
            f"{figures.megabytes / 1000:.1f} GB",
            f"{figures.backup_seconds:.1f} s",
            f"{figures.restore_seconds:.1f} s",
            f"{figures.agent_cpu_seconds:.1f} s",
            f"{figures.agent_peak_megabytes:.0f} MB",
        )
        for figures in map(measure, (1000, 8000))
    ]
    head = "backup", "taking it", "restoring it", "agent's CPU", "agent's peak memory"
    yield markdown(head, rows)


def repairs(_runs: int) -> Iterator[str]:
    head = "three members", "a wiped member", "a roll", "agents' peak memory"
    yield markdown(head, map(_repair, (1000, 4000)))


def _repair(megabytes: int) -> tuple[str, ...]:
    with Ours(3) as ours:
        ours.form()
        ours.wait()
        _fill(ours.members[0].client, megabytes)
        time.sleep(STEADY)
        size, wiped = ours.members[0].client.status().db_size, ours.follower()
        ours.wipe([wiped])
        os.sync()
        start = time.monotonic()
        ours.rejoin(wiped)
        ours.wait()
        healed, ours.flags["snapshot-count"] = time.monotonic(), "20000"
        ours.roll()
        rolled = time.monotonic()
        # A timeout that fired would have removed a second member, or taken the setting back.
        log = "\n".join(ours.log)
        assert log.count("is to be removed") == 1 and "went back" not in log, log
        peak = max(peak_megabytes(agent.pid) for agent in ours.agents.values())
    times = (f"{seconds:.1f} s" for seconds in (healed - start, rolled - healed))
    return f"{size / 1e9:.1f} GB", *times, f"{peak:.0f} MB"


def _fill(client: Client, megabytes: int) -> str:
    """Gives the last key."""
    keys = [f"key/{number}" for number in range(megabytes * 1_000_000 // _VALUE)]
    for key in keys:
        client.put(key, os.urandom(_VALUE), _PATIENCE)
    return keys[-1]
