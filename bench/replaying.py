"""How long a shipped log takes to list and to restore.

Python's clients would need a quarter of an hour for a million writes, so the log is written here,
as the shipper writes it, from requests that are encoded as etcd logs them.
"""

from __future__ import annotations

import dataclasses
import multiprocessing
import os
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from bench.figure import Figure, within
from bench.full_size import peak_megabytes
from bench.healing import snapshot_of
from bench.ours import Ours
from etcd_bootstrap.archive import chunks, listing, merging, restoring
from etcd_bootstrap.archive.plans import NEWEST
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.store_keys import BACKUPS, RECORD
from etcd_bootstrap.net.grpc.protobuf import Table, encode
from etcd_bootstrap.stores.directory import DirectoryStore
from tools.etcd import etcd

_REQUEST: Table = {
    "put": (4, {"key": (1, bytes), "value": (2, bytes)}),
    "compaction": (7, {"revision": (1, int)}),
    "header": (100, {"ID": (1, int)}),
}
_KEYS, _BLOCK, _BLOCKS, _HISTORY = 10_000, 2000, 25, 50_000
_LINEAGE = "0123abcd"


def restore(runs: int) -> Iterator[Figure]:
    """Every disk of three members is lost. Two runs, or one."""
    with snapshot_of(1000) as file:
        alone, after = ([_restore(file, n) for _ in range(min(runs, 2))] for n in (0, 1_000_000))
    yield within("all data lost, with 1 GB and a million later writes", after, alone, 45)


def _restore(file: Path, writes: int) -> float:
    with Ours(3) as ours:
        ours.form()
        ours.wait()
        ours.wipe(ours.members)
        stored = ours.store.read(RECORD)
        assert stored
        _fill(ours.store, file, tag(documents.load(Record, stored.data).lineage), writes)
        os.sync()
        start = time.monotonic()
        ours.restore(file)
        ours.wait()
        seconds, last = time.monotonic() - start, f"later/{(writes - 1) % _KEYS}"
        found = ours.members[0].client.get(last)
        assert not writes or (found and found.value.startswith(b"%d " % (writes - 1)))
    return seconds


def _fill(store: DirectoryStore, file: Path, lineage: str, writes: int) -> Backup:
    """The snapshot, and a log of puts of 256 bytes, which is compacted as it goes."""
    named, rng = Backup.parse(BACKUPS + file.name), random.Random(0)
    assert named
    base = dataclasses.replace(named, lineage=lineage, index=bolt.consistent_index(file))
    (store.path / BACKUPS).mkdir(exist_ok=True)
    os.link(file, store.path / base.key)
    index, blocks = base.index, []
    for start in range(0, writes, _BLOCK):
        requests: list[dict[str, object]] = [
            {"put": {"key": f"later/{n % _KEYS}", "value": f"{n} {rng.randbytes(128).hex()}"[:256]}}
            for n in range(start, start + _BLOCK)
        ]
        if start and start % _HISTORY == 0:
            requests.insert(0, {"compaction": {"revision": base.revision + start}})
        encoded = (encode(_REQUEST, {**one, "header": {"ID": 1}}) for one in requests)
        first, index, revision = index + 1, index + len(requests), base.revision + start + _BLOCK
        packed = chunks.pack(enumerate(encoded, first), chunks.Notes(revision, time.time()))
        blocks.append(chunks.Block(first, index, 2, revision, time.time(), packed))
        if len(blocks) == _BLOCKS or start + _BLOCK >= writes:
            chunks.put(store, lineage, 1, blocks)
            blocks = []
    return base


def scaling(runs: int) -> Iterator[Figure]:
    """Onto a snapshot of 1 MB. Three runs at most."""
    with snapshot_of(1) as file:
        made = [list(_replay_apart(file, writes, min(runs, 3))) for writes in (200_000, 2_000_000)]
    short, long = ([list(column) for column in zip(*rows, strict=True)] for rows in made)
    label = "2 million writes, and 200,000"
    yield Figure(f"replaying {label}", "s", long[0], short[0], "10 x floor", 10 * median(short[0]))
    for whose, place in ("Python's", 1), ("etcd's", 2):
        peaks, limit = (long[place], short[place]), 1.2 * median(short[place])
        yield Figure(f"{whose} peak memory for those", "MB", *peaks, "1.2 x floor", limit)


def _replay_apart(file: Path, writes: int, runs: int) -> Iterator[tuple[float, float, float]]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        base = _fill(DirectoryStore(folder), file, _LINEAGE, writes)
        for _ in range(runs):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield pool.submit(_replay, Path(folder), base, writes).result()


def _replay(folder: Path, base: Backup, writes: int) -> tuple[float, float, float]:
    tools, start = etcd(), time.monotonic()
    store = DirectoryStore(folder)
    made = restoring.make(listing.read(store, None), NEWEST, store, lambda _: tools, folder / "db")
    assert made.done.point.revision == base.revision + writes
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    return time.monotonic() - start, peak_megabytes(os.getpid()), children


def list_a_week(runs: int) -> Iterator[Figure]:
    """A week so busy that each minute fills a chunk, and two more minutes that are not merged."""
    minutes, seconds = 7 * 24 * 60, []
    times = [*(60.0 * n for n in range(minutes)), *(60 * minutes + n / 2 for n in range(240))]
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        log = [
            Chunk(1, 10 * n + 2, 10 * n + 11, 2, n, at, _LINEAGE, merging.LARGEST * (n < minutes))
            for n, at in enumerate(times)
        ]
        assert not list(merging.groups(log[:minutes], times[-1]))
        bases = [
            Backup(1, c.revision, int(c.time), "3.6.14", "scheduled", 0, _LINEAGE, c.first - 1)
            for c in log[::60]
        ]
        for key in [*(chunk.key for chunk in log), *(base.key for base in bases)]:
            Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, key).touch()
        for _ in range(runs):
            start = time.monotonic()
            (found,) = listing.read(DirectoryStore(folder), None).ranges
            seconds.append(time.monotonic() - start)
            assert found.end.index == log[-1].last
    yield Figure(f"listing a week's {len(log):,} chunks", "s", seconds, [], "5 s", 5)
