"""Forming, healing, growing and rolling: each run is the floor's and then ours."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.figure import Figure, times, within
from bench.floor import Floor
from bench.ours import Ours
from bench.side import STEADY, Side, pki
from etcd_bootstrap.formats.backup import Backup
from tests.support import etcd as bare
from tests.support.writer import Writer

_VALUE = 100_000
Runs = tuple[list[float], list[float]]


def form(runs: int) -> Iterator[Figure]:
    """Three times the runs, since etcd's first election takes a random time."""
    for size in (3, 7):
        ours, floor = [], []
        for _ in range(3 * runs):
            floor.append(forming(Floor(size)))
            ours.append(forming(Ours(size)))
        yield within(f"agents started, to {size} members serving", ours, floor, 1)


def forming(side: Side) -> float:
    with side:
        return _timed(side, side.form)


def kill(runs: int) -> Iterator[Figure]:
    def run(side: Side) -> float:
        member = side.follower()

        def kill_and_restart() -> None:
            member.kill_etcd()
            side.restart(member)

        return _timed(side, kill_and_restart)

    with _formed() as sides:
        yield within("etcd killed, to serving again", *_compare(sides, run, runs, STEADY), 1)


def small(runs: int) -> Iterator[Figure]:
    restores, rejoins = _lose_data(1, runs)
    yield within("a wiped member, to full strength", *rejoins, 0.4)
    yield within("all data lost, to full strength", *restores, 0.5)


def large(runs: int) -> Iterator[Figure]:
    restores, rejoins = _lose_data(1000, runs)
    yield Figure("a wiped member, with 1 GB", "s", *rejoins, "half of etcd's 7 s", 3.55)
    yield times("all data lost, with 1 GB", *restores, 1)


def grow(runs: int) -> Iterator[Figure]:
    def run(side: Side) -> float:
        joiners = [side.add(), side.add()]
        return _timed(side, lambda: side.grow(joiners))

    ours: list[float] = []
    floor: list[float] = []
    for _ in range(runs):
        with _formed() as sides:
            more = _compare(sides, run, 1, STEADY)
        ours, floor = ours + more[0], floor + more[1]
    yield within("3 to 5 members", ours, floor, 1)


def roll(runs: int) -> Iterator[Figure]:
    """Of a setting, under a client that writes every 5 ms."""
    elections: dict[type, list[float]] = {Ours: [], Floor: []}

    def run(side: Side) -> float:
        urls = [member.machine.client_url for member in side.members]
        term = side.members[0].client.status().term
        side.flags["snapshot-count"] = str(10_000 + len(elections[type(side)]))
        with Writer(urls, pki().context("app"), interval=0.005) as writer:
            writer.wait()
            side.roll()
            side.wait()
            writer.wait()
        writer.assert_nothing_lost()
        elections[type(side)].append(side.members[0].client.status().term - term)
        return 1000 * float(writer.longest_pause)

    with _formed() as sides:
        pauses = _compare(sides, run, runs, 1)
    label = "longest pause in writes, in a roll"
    yield Figure(label, "ms", *pauses, "100 ms each time", 100, every_run=True)
    label = "changes of leader, in a roll"
    yield Figure(label, "", elections[Ours], elections[Floor], "1 each time", 1, every_run=True)


def _lose_data(megabytes: int, runs: int) -> tuple[Runs, Runs]:
    """The restores leave both clusters with the data that a wiped member must then fetch."""

    def restore(side: Side) -> float:
        side.wipe(side.members)
        return checked(side, lambda: side.restore(backup))

    def rejoin(side: Side) -> float:
        member = side.follower()
        side.wipe([member])
        return checked(side, lambda: side.rejoin(member))

    def checked(side: Side, repair: Callable[[], object]) -> float:
        os.sync()
        seconds = _timed(side, repair)
        found = (member.client.get("last") for member in side.members)
        assert all(last and last.value == b"kept" for last in found)
        return seconds

    with snapshot_of(megabytes) as backup, _formed() as sides:
        sides[0].keep(backup)
        restores = _compare(sides, restore, runs, 0)
        time.sleep(STEADY)
        return restores, _compare(sides, rejoin, runs, 1)


@contextlib.contextmanager
def snapshot_of(megabytes: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        with tempfile.TemporaryDirectory(dir=folder) as home, bare.running(Path(home)) as (source,):
            for number in range(megabytes * 1_000_000 // _VALUE):
                source.client.put(f"key/{number}", os.urandom(_VALUE))
            revision = source.client.put("last", b"kept")
            key = Backup(1, revision, int(time.time()), source.tools.name, "scheduled").key
            path = Path(folder, Path(key).name)
            with open(path, "wb") as file:
                file.writelines(source.client.snapshot())
        yield path


@contextlib.contextmanager
def _formed() -> Iterator[tuple[Ours, Floor]]:
    with Ours(3) as ours, Floor(3) as floor:
        ours.form()
        floor.form()
        ours.wait()
        floor.wait()
        yield ours, floor


def _compare(
    sides: tuple[Ours, Floor], run: Callable[[Side], float], runs: int, rest: float
) -> Runs:
    ours, floor = [], []
    for _ in range(runs):
        time.sleep(rest)
        floor.append(run(sides[1]))
        ours.append(run(sides[0]))
    return ours, floor


def _timed(side: Side, act: Callable[[], object]) -> float:
    start = time.monotonic()
    act()
    side.wait()
    return time.monotonic() - start
