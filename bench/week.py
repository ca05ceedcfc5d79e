"""A versioned bucket after a week at full rate: two chunks a second, and 60 MiB a minute."""

from __future__ import annotations

import contextlib
import io
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

from bench.figure import Figure
from bench.versioned_bucket import Bucket
from etcd_bootstrap.archive import merging
from etcd_bootstrap.archive.plans import Goal, Plan
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import BackupPolicy, EtcdConfig, Settings
from etcd_bootstrap.formats.store_keys import BACKUPS, LOG, RECORD, SETTINGS
from pulumi_etcd.cli.main import main
from pulumi_etcd.cli.target import at_store

_LINEAGE, _VERSION = tag("bench"), "3.6.14"
_MINUTES, _PER_MINUTE, _CHUNK = 7 * 24 * 60, 120, 1 << 19
_ENTRIES = 500
"""In each of the chunks that are shipped."""
_MOST_REQUESTS = 20


def measure(_runs: int) -> Iterator[Figure]:
    keys = {"AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "bench"}
    with Bucket() as bucket, mock.patch.dict(os.environ, keys):
        last = _fill(bucket)
        with bucket.counting() as listing:
            _command(bucket, "backups")
        with bucket.counting() as planning:
            plan = at_store(bucket.url).catalog().plan(Goal(time=time.time() - 3 * 86400))
        assert isinstance(plan, Plan) and plan.chunks, plan
        for key in [key for key in bucket.live if key.startswith((BACKUPS, LOG))]:
            bucket.delete(key)
        start = time.monotonic()
        with bucket.counting() as recovering:
            _command(bucket, "backups", "--recover", "all")
        seconds = time.monotonic() - start
        (span,) = at_store(bucket.url).catalog().ranges
        assert span.end.index == last and span.end.time - span.start.time > 6.9 * 86400
    where = f"{bucket.versions:,} versions"
    for label, count in ("`backups`", listing), ("planning a restore", planning):
        yield Figure(f"{label}, among {where}", "requests", [len(count)], [], "20", _MOST_REQUESTS)
    label = f"`backups --recover all`, in {len(recovering):,} requests"
    yield Figure(label, "s", [seconds], [], "it finishes", float("inf"))


def _command(bucket: Bucket, *words: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        code = main(["--store", bucket.url, *words])
    assert code == 0, f"{words} exits with {code}"


def _fill(bucket: Bucket) -> int:
    """Write and delete the names that the agents would, and return the log's last index."""
    config, began = EtcdConfig(_VERSION), time.time() // 3600 * 3600 - 60 * _MINUTES
    settings = Settings("bench", 3, config, backups=BackupPolicy(continuous=True))
    bucket.write(SETTINGS, documents.dump(settings))
    bucket.write(RECORD, documents.dump(Record("bench", config, generation=1)))
    index, hour = 1, []
    for minute in range(_MINUTES):
        now = began + 60 * minute
        if minute % 15 == 0:  # At this rate the log is always too long to replay quickly.
            backup = Backup(1, index, int(now), _VERSION, "scheduled", 0, _LINEAGE, index)
            bucket.put(backup.stored_as(COMPRESSED, 1 << 30).key, 1 << 28)
        shipped = []
        for number in range(_PER_MINUTE):
            first, index = index + 1, index + _ENTRIES
            numbers = 1, first, index, 2, index, round(now + number / 2, 3)
            shipped.append(Chunk(*numbers, _LINEAGE, _CHUNK, COMPRESSED, recent=True))
            bucket.put(shipped[-1].key, _CHUNK)
        hashes = Checkpoint(1, index, index, 0, 1, "3.6", 2, "", "", now + 59.5, _LINEAGE, True, 2)
        recent = replace(hashes, recent=True).key
        bucket.put(recent, 0)
        if minute % 10 == 0:
            bucket.put(hashes.key, 0)
        if minute < _MINUTES - 2:
            bucket.delete(recent)
            hour += _merge(bucket, shipped)
        if minute % 60 == 59:
            _merge(bucket, hour)
            hour = []
    return index


def _merge(bucket: Bucket, log: list[Chunk]) -> list[Chunk]:
    merged = []
    for run in merging.runs(log):
        size = sum(chunk.size for chunk in run)
        merged.append(replace(run[-1], first=run[0].first, size=size, recent=False))
        if run != merged[-1:]:
            bucket.put(merged[-1].key, size)
            for chunk in run:
                bucket.delete(chunk.key)
    return merged
