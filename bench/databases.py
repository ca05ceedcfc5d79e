"""Large databases of `objects`, made once and kept under `.tools/bench`.

A client would need an hour to write them, so they are applied as a replay applies a log.
"""

from __future__ import annotations

import itertools
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.objects import objects
from etcd_bootstrap.archive import compression
from etcd_bootstrap.etcd.files import bolt, replay, snapshot
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.host import files
from etcd_bootstrap.net.grpc.protobuf import Table, encode
from tools.etcd import etcd
from tools.folder import TOOLS, say

REQUEST: Table = {
    "put": (4, {"key": (1, bytes), "value": (2, bytes)}),
    "compaction": (7, {"revision": (1, int)}),
    "header": (100, {"ID": (1, int), "username": (2, str)}),
}
"""etcd's requests, as it logs them."""
SIZES = 100, 1000, 1200, 2000, 4700, 8900
"""In MB."""
_BATCH, _VALUES = 1000, 20_000


@dataclass(frozen=True)
class Database:
    file: Path
    """A snapshot, compressed as a backup is."""
    size: int
    revision: int
    last_key: str

    @property
    def gigabytes(self) -> float:
        return self.size / 1e9

    def as_backup(self) -> Backup:
        """The name of a backup of it that was taken just now, in a cluster's first generation."""
        backup = Backup(1, self.revision, int(time.time()), etcd().name, "scheduled")
        return backup.stored_as(COMPRESSED, self.size)


def database(megabytes: int) -> Database:
    """The database of one of `SIZES`. The first call makes them all, which takes minutes."""
    if not _facts(SIZES[-1]).exists():
        _make_all()
    return Database(
        _facts(megabytes).with_suffix(".db.gz"), *json.loads(_facts(megabytes).read_text())
    )


def _facts(megabytes: int) -> Path:
    return TOOLS / "bench" / f"data-{etcd().name}" / f"{megabytes}.json"


def _make_all() -> None:
    plain, puts = _facts(0).with_name("plain.db"), _puts()
    plain.parent.mkdir(parents=True, exist_ok=True)
    with replay.replaying(etcd(), None, plain) as replayer:
        (growing,) = plain.parent.glob(f".{plain.name}*/data/member/snap/db")
        for megabytes in SIZES:
            say(f"making a database of {megabytes} MB")
            while bolt.stated_size(bolt.head(growing)) < megabytes * 1_000_000:
                batch = list(itertools.islice(puts, _BATCH))
                replayer.send(request for _, request in batch)
            revision = replayer.revision()
            replayer.keep(go_on=megabytes != SIZES[-1])
            size = bolt.stated_size(bolt.head(plain))
            os.truncate(plain, size)  # As a snapshot does, leave out the file's room to grow.
            packed = compression.compressed(snapshot.of_database(plain))
            files.write(_facts(megabytes).with_suffix(".db.gz"), packed)
            _facts(megabytes).write_text(json.dumps([size, revision, batch[-1][0]]))
            plain.unlink()


def _puts() -> Iterator[tuple[str, bytes]]:
    """Yield new keys, each with its request. Values repeat, far further apart than gzip looks."""
    pool = list(itertools.islice(objects(), _VALUES))
    for number, (name, value) in enumerate(itertools.cycle(pool)):
        key = f"{name}{number}"
        yield key, encode(REQUEST, {"put": {"key": key, "value": value}, "header": {"ID": 1}})
