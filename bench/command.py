"""How soon `pulumi-etcd status` and `history` answer, as processes, given the store's URL."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.figure import Figure
from bench.ours import Ours
from bench.side import until
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.history import Event
from etcd_bootstrap.formats.store_keys import STATUSES
from etcd_bootstrap.stores import history
from etcd_bootstrap.stores.statuses import read_statuses

_DAY, _LINEAGE = 86400, "0" * 8
_KINDS = "leader", "member", "health", "roll", "alarm", "order", "restore"


def measure(runs: int) -> Iterator[Figure]:
    with Ours(3) as ours:
        ours.form()
        until(lambda: _run(ours, "status", "--check")[0] == 0)
        _age(ours)
        for command in ("status", "history"):
            taken = [_timed(ours, 0, command) for _ in range(runs)]
            yield Figure(f"{command}, after a year of use", "s", taken, [], "1 s", 1)
        taken = []
        # A frozen member is the slowest to judge: it takes connections, and never answers.
        for member, code in zip(ours.members, (1, 2, 2), strict=True):
            ours.agents[member].send_signal(signal.SIGSTOP)
            os.kill(int((member.home / "etcd.pid").read_text()), signal.SIGSTOP)
            if code == 1:
                until(ours.members[-1].client.has_quorum)
            taken += [_timed(ours, code, "status", "--check") for _ in range(runs)]
        label = "status --check, with one to three members frozen"
        yield Figure(label, "s", taken, [], "5 s each time", 5, every_run=True)


def _age(ours: Ours) -> None:
    """Ten events of each kind a day, a backup a day, a busy week's log and ten former members."""
    now, store = time.time(), ours.store
    moments = [now - _DAY * n / 10 for n in range(3650, 0, -1)]
    words = "main-1 was added as a learner " * 4
    history.add(store, [Event(at, k, words, f"{k} {at}") for at in moments for k in _KINDS])
    keys = [Backup(1, 1, int(at), "3.6.14", "scheduled", 0, _LINEAGE).key for at in moments[::10]]
    keys += [Chunk(1, n, n, 2, n, now - 60 * n, _LINEAGE).key for n in range(7 * 24 * 60)]
    for key in keys:
        (store.path / key).parent.mkdir(parents=True, exist_ok=True)
        (store.path / key).touch()
    status, *_ = read_statuses(store)
    for number, at in enumerate(moments[::365]):
        former = replace(status, name=f"former-{number}", time=at)
        store.write(f"{STATUSES}{former.name}.json", documents.dump(former))


def _run(ours: Ours, *words: str) -> tuple[int, float]:
    program, start = Path(sys.executable).with_name("pulumi-etcd"), time.monotonic()
    ran = subprocess.run(
        [program, *words, "--store", ours.store.path.as_uri()], capture_output=True
    )
    return ran.returncode, time.monotonic() - start


def _timed(ours: Ours, code: int, *words: str) -> float:
    given, seconds = _run(ours, *words)
    assert given == code, f"{words} exits with {given}"
    return seconds
