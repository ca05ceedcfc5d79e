"""How long a shipped log takes to restore.

Python's clients would need a quarter of an hour for a million writes, so the log is written here,
as the shipper writes it, from requests that are encoded as etcd logs them.
"""

from __future__ import annotations

import dataclasses
import itertools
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

from bench.databases import REQUEST
from bench.figure import Figure, within
from bench.healing import snapshot_of
from bench.ours import Ours
from bench.side import peak_megabytes
from etcd_bootstrap.archive import chunks, listing, restoring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NEWEST
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.store_keys import BACKUPS, RECORD
from etcd_bootstrap.net.grpc.protobuf import encode
from etcd_bootstrap.stores.directory import DirectoryStore
from tools.etcd import etcd

KEYS, _BLOCK, _BLOCKS, _HISTORY = 10_000, 2000, 25, 50_000
LINEAGE = "0123abcd"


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
        fill(ours.store, file, tag(documents.load(Record, stored.data).lineage), writes)
        os.sync()
        start = time.monotonic()
        ours.restore(file)
        ours.wait()
        seconds, last = time.monotonic() - start, f"later/{(writes - 1) % KEYS}"
        found = ours.members[0].client.get(last)
        assert not writes or (found and found.value.startswith(b"%d " % (writes - 1)))
    return seconds


def fill(store: DirectoryStore, file: Path, lineage: str, writes: int) -> Backup:
    """The snapshot, and a log of three clients' puts of 256 bytes, with compactions."""
    named, rng = Backup.parse(BACKUPS + file.name), random.Random(0)
    assert named
    base = dataclasses.replace(named, lineage=lineage, index=bolt.consistent_index(file))
    (store.path / BACKUPS).mkdir(exist_ok=True)
    os.link(file, store.path / base.key)
    index, blocks = base.index, []
    for start in range(0, writes, _BLOCK):
        requests: list[dict[str, object]] = [
            {"put": {"key": f"later/{n % KEYS}", "value": f"{n} {rng.randbytes(128).hex()}"[:256]}}
            for n in range(start, start + _BLOCK)
        ]
        if start and start % _HISTORY == 0:
            requests.insert(0, {"compaction": {"revision": base.revision + start}})
        headers = ({"ID": 2**62 + n, "username": f"client-{n % 3}"} for n in itertools.count())
        encoded = (encode(REQUEST, {**one, "header": next(headers)}) for one in requests)
        first, index, revision = index + 1, index + len(requests), base.revision + start + _BLOCK
        packed = chunks.pack(enumerate(encoded, first), chunks.Notes(revision, time.time()))
        blocks.append(chunks.Block(first, index, 2, revision, time.time(), packed))
        if len(blocks) == _BLOCKS or start + _BLOCK >= writes:
            chunks.put(Archive(store), lineage, 1, blocks, COMPRESSED)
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
        base = fill(DirectoryStore(folder), file, LINEAGE, writes)
        for _ in range(runs):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield pool.submit(replay_once, Path(folder), base, writes).result()


def replay_once(folder: Path, base: Backup, writes: int) -> tuple[float, float, float]:
    tools, start = etcd(), time.monotonic()
    store = DirectoryStore(folder)
    catalog = listing.read(store, None)
    made = restoring.make(catalog, NEWEST, Archive(store), lambda _: tools, folder / "db")
    assert made.done.point.revision == base.revision + writes
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    return time.monotonic() - start, peak_megabytes(os.getpid()), children
