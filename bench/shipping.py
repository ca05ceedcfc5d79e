"""What shipping the log saves, and what it costs."""

from __future__ import annotations

import contextlib
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from bench.figure import Figure
from bench.ours import SHIPPED, Ours
from bench.overhead import write_rate
from bench.side import STEADY, peak_megabytes, pki, until
from etcd_bootstrap.archive import listing
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.settings import BackupPolicy
from tests.support.writer import Writer

_WIPES = 4
"""For each run."""


def loss(runs: int) -> Iterator[Figure]:
    for store, program in ("a folder", None), ("encrypted, 100 ms a request", "slow_agent.py"):
        with Ours(3, SHIPPED) as ours:
            if program:
                ours.wrapper = [Path(__file__).with_name(program)]
                ours.encrypt()
            ours.form()
            lost, peaks = [], []
            for generation in range(1, _WIPES * runs + 1):
                lost.append(_wipe_under_writers(ours, generation))
                peaks.append(ours.peak_megabytes())
        label = f"writes lost with every disk, store: {store}"
        yield Figure(label, "s", lost, [], "under 1 s each time", 1, every_run=True)
    yield Figure("an agent's peak memory in those", "MB", peaks, [], "64 MB", 64, every_run=True)


def _wipe_under_writers(ours: Ours, generation: int) -> float:
    ours.wait()
    until(lambda: any(b.generation == generation and b.index for b in _scheduled(ours)))
    with contextlib.ExitStack() as stack:
        writers = [
            stack.enter_context(Writer([m.machine.client_url], pki().context("app"), 0.005))
            for m in ours.members
        ]
        time.sleep(2 + random.Random(generation).random())
        ours.wipe(ours.members)
    ours.restore(Path())
    ours.wait()
    return float(max(writer.lost_seconds() for writer in writers))


def _scheduled(ours: Ours) -> Iterator[Backup]:
    return (b for b in listing.list_backups(ours.store) if b.label == "scheduled")


def cost(runs: int) -> Iterator[Figure]:
    """The agents have one core, and etcd and its clients the others."""
    spare, *others = sorted(os.sched_getaffinity(0))
    with _pinned({*others}), Ours(3, SHIPPED) as ours:
        ours.form()
        ours.wait()
        time.sleep(STEADY)
        written: list[float] = [len(listing.read(ours.store, None).chunks)]
        yield Figure("what an idle cluster ships", "chunks", written, [], "none", 0)
        for agent in ours.agents.values():
            for thread in psutil.Process(agent.pid).threads():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, {spare})
        write_rate(ours)
        on, off = [], []
        for _ in range(2 * runs):
            off.append(_rate(ours, BackupPolicy()))
            on.append(_rate(ours, SHIPPED))
        peaks = [peak_megabytes(agent.pid) for agent in ours.agents.values()]
    limit = 0.95 * median(off)
    yield Figure("etcd's writes, shipped and not", "/s", on, off, "0.95 x floor", limit, True)
    yield Figure("an agent's peak memory, shipping", "MB", peaks, [], "45 MB", 45, every_run=True)


def _rate(ours: Ours, policy: BackupPolicy) -> float:
    ours.backups = policy
    ours.publish()
    time.sleep(2)
    return write_rate(ours)


@contextlib.contextmanager
def _pinned(cores: set[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
