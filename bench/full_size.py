"""Backups, restores and rolls of the large `databases`, once at each size. They need 40 GB."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.databases import Database, database
from bench.figure import Figure, times
from bench.floor import Floor
from bench.lease import kept_alive
from bench.ours import SHIPPED, Ours
from bench.side import Side, insist, pki, until
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats.settings import Timeouts
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.stores.statuses import read_statuses
from tests.support.writer import Writer

_MOST_MEMORY = 64
_GROWTH = 1.5


def backup(_runs: int) -> Iterator[Figure]:
    """The comparison is the one that comes before every snapshot."""
    data = database(2000)
    with Ours(3) as ours:
        _restore(ours, data)
        with _writing(ours) as writer:
            ours.backups = SHIPPED
            ours.publish()
            start = time.monotonic()
            until(lambda: _new_backups(ours), every=0.5)
            taking, pause, writer.longest_pause = time.monotonic() - start, writer.longest_pause, 0
            _await_drill(ours)
        yield _slowest("in a comparison and a snapshot of 2 GB", pause)
        yield _slowest("in a checkpoint and a drill of 2 GB", writer.longest_pause)
        yield _memory("in those", ours)
        (taken,) = {status.last_backup for status in _new_backups(ours)}
        assert taken
        ours.power_off(ours.members)
        plain = ours.root / "plain.db"
        with open(plain, "wb") as file:
            file.writelines(Archive(ours.store).read(taken.key))
        start = time.monotonic()
        subprocess.run(["gzip", "-6", plain], check=True)
        gzipping, size = time.monotonic() - start, Path(f"{plain}.gz").stat().st_size / 1e6
    label = "a backup of 2 GB, and `gzip -6`"
    yield Figure(label, "MB", [taken.size / 1e6], [size], "1.2 x floor", 1.2 * size)
    label = "comparing, taking it and reading it back; and `gzip -6` alone"
    yield Figure(label, "s", [taking], [gzipping], "", float("inf"))


def restore(_runs: int) -> Iterator[Figure]:
    per_gigabyte = []
    for megabytes in (1000, 4700):
        figure, memory = _lose_every_disk(3, database(megabytes))
        per_gigabyte.append(figure.ours[0] / database(megabytes).gigabytes)
        yield from (figure, memory)
    yield _growth("a restore, per GB: at 4.7 GB, and at 1.0", per_gigabyte[1], per_gigabyte[0])


def largest(_runs: int) -> Iterator[Figure]:
    yield from _lose_every_disk(1, database(8900))


def roll(_runs: int) -> Iterator[Figure]:
    """With the log shipped, once the first snapshot is stored and drilled."""
    per_gigabyte = []
    for data in map(database, (1200, 4700)):
        where = f"a roll of {data.gigabytes:.1f} GB"
        with Floor(3) as floor:
            _restore(floor, data)
            theirs = _roll(floor)
        with Ours(3, SHIPPED) as ours:
            _restore(ours, data)
            _await_drill(ours)
            seconds, pause, expired = _roll(ours)
            # A timeout that fired would have removed a member, or taken the setting back.
            log = "\n".join(ours.log)
            assert "is to be removed" not in log and "went back" not in log, log
            memory = _memory(f"in {where}", ours)
        per_gigabyte.append(seconds / data.gigabytes)
        yield Figure(where, "s", [seconds], [theirs[0]], "", float("inf"))
        yield Figure(f"the slowest write in {where}", "s", [pause], [theirs[1]], "under 1 s", 1)
        yield Figure(f"leases of 10 s that end in {where}", "", [expired], [theirs[2]], "none", 0)
        yield memory
    yield _growth("a roll, per GB: at 4.7 GB, and at 1.2", per_gigabyte[1], per_gigabyte[0])


def _lose_every_disk(size: int, data: Database) -> tuple[Figure, Figure]:
    with Floor(size) as floor:
        theirs = _restore(floor, data)
    where = f"{data.gigabytes:.1f} GB on {size} member{'s' * (size > 1)}"
    with Ours(size, SHIPPED) as ours:
        seconds = _restore(ours, data)
        memory = _memory(f"restoring {where}", ours)
    return times(f"every disk lost, to the first write: {where}", [seconds], [theirs], 1.2), memory


def _restore(side: Side, data: Database) -> float:
    """Form a cluster, wipe it, and return the seconds until it takes a write to the given data."""
    side.form()
    side.wait()
    side.wipe(side.members)
    if isinstance(side, Ours):
        side.forget_backups()
        side.keep(data.file, data.as_backup().key)
    os.sync()
    start, client = time.monotonic(), side.members[0].client
    side.restore(data.file)
    insist(lambda: client.put("first", b""))
    seconds = time.monotonic() - start
    side.wait()
    assert client.get(data.last_key)
    return seconds


def _roll(side: Side) -> tuple[float, float, int]:
    """Return the seconds that it takes, the longest pause in writes, and the leases that end."""
    os.sync()
    side.flags["snapshot-count"] = "20000"
    with _writing(side) as writer, kept_alive(side.members) as ended:
        start = time.monotonic()
        side.roll()
        side.wait()
        seconds = time.monotonic() - start
    return seconds, writer.longest_pause, len(ended)


@contextlib.contextmanager
def _writing(side: Side) -> Iterator[Writer]:
    urls = [member.machine.client_url for member in side.members]
    with Writer(urls, pki().context("app"), interval=0.02) as writer:
        writer.wait()
        yield writer
        writer.wait()
    writer.assert_nothing_lost()


def _new_backups(ours: Ours) -> list[Status]:
    """The statuses that name a backup of the restored cluster."""
    return [s for s in read_statuses(ours.store) if s.last_backup and s.last_backup.generation > 1]


def _await_drill(ours: Ours) -> None:
    """Have a drill run now, and not five minutes after the start."""
    until(lambda: _new_backups(ours), every=0.5)
    ours.timeouts = Timeouts(drill=10.0)
    ours.publish()
    until(lambda: any(s.proof and s.proof.proved for s in _new_backups(ours)), every=0.5)


def _slowest(when: str, seconds: float) -> Figure:
    return Figure(f"the slowest write {when}", "s", [seconds], [], "under 1 s", 1)


def _memory(when: str, ours: Ours) -> Figure:
    peak, target = ours.peak_megabytes(), f"under {_MOST_MEMORY} MB"
    return Figure(f"an agent's peak memory {when}", "MB", [peak], [], target, _MOST_MEMORY)


def _growth(label: str, large: float, small: float) -> Figure:
    return Figure(label, "s", [large], [small], f"{_GROWTH} x", _GROWTH * small)
