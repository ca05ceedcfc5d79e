"""How long `pulumi-etcd changes` takes, beside a replay of the same log."""

from __future__ import annotations

import contextlib
import io
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from bench.figure import Figure, times
from bench.healing import snapshot_of
from bench.replaying import KEYS, LINEAGE, fill, replay_once
from bench.side import peak_megabytes
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.cli.main import main
from tools.etcd import etcd

_SHORT, _LONG = 100_000, 1_000_000
_PREFIX = "later/12"


def measure(runs: int) -> Iterator[Figure]:
    """Three clients write. Three runs at most."""
    rows: dict[int, list[tuple[float, ...]]] = {_SHORT: [], _LONG: []}
    replays, everything = [], []
    with snapshot_of(1) as file:
        for writes, results in rows.items():
            with tempfile.TemporaryDirectory(prefix="bench-") as name:
                folder = Path(name)
                base = fill(DirectoryStore(folder), file, LINEAGE, writes)
                for _ in range(min(runs, 3)):
                    with _apart() as process:
                        results.append(process.submit(_search, folder, base, writes).result())
                    if writes == _LONG:
                        replays.append(replay_once(folder, base, writes)[0])
                if writes == _LONG:
                    everything.append(_search(folder, base, writes, "")[0])
    short, long = ([list(column) for column in zip(*rows[n], strict=True)] for n in rows)
    yield times(
        "searching a million writes for 1% of the keys, and their replay", long[0], replays, 1.5
    )
    yield Figure(
        "printing all of them, and their replay", "s", everything, replays, "", float("inf")
    )
    yield times("searching a million writes, and 100,000", long[0], short[0], 10)
    for whose, place in ("Python's", 1), ("etcd's", 2):
        peaks, limit = (long[place], short[place]), 1.2 * median(short[place])
        yield Figure(f"{whose} peak memory for those", "MB", *peaks, "1.2 x floor", limit)


def _apart() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _search(folder: Path, base: Backup, writes: int, prefix: str = _PREFIX) -> tuple[float, ...]:
    os.environ["PATH"] = f"{etcd()}{os.pathsep}{os.environ['PATH']}"
    flags = ["--since", str(base.revision + 1), *([f"--prefix={prefix}"] if prefix else [])]
    with (
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        start = time.monotonic()
        assert main(["changes", "--store", folder.as_uri(), *flags]) == 0, said.getvalue()
        seconds = time.monotonic() - start
    matching = sum(f"later/{number}".startswith(prefix) for number in range(KEYS))
    assert f"{matching * writes // KEYS} changes." in said.getvalue(), said.getvalue()
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    return seconds, peak_megabytes(os.getpid()), children
