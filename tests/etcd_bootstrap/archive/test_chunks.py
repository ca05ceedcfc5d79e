"""Chunks in a store: reading and merging them."""

import hashlib
import random
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import chunks, merging
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import PLAIN
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.chunks import base, catalog, chunk, listed, read, ship


@pytest.fixture
def store(tmp_path_factory):
    return DirectoryStore(tmp_path_factory.mktemp("store"))


def test_a_chunks_name_and_bytes_are_fixed(store):
    key = ship(store, 5, 6, 1798000000.5).key
    assert key == "members/log/0123abcd/v1_g1_i5-6_t1_r6_1798000000.500.log"
    content = store.read(key).data
    head = "".join(f"{n:016x}" for n in (5, 6, 1, 6)) + "41dacad360200000"
    assert content.hex().startswith(head)
    assert content[-32:] == hashlib.sha256(content[:-32]).digest()
    for other in (key.replace("v1", "v2"), key.replace("5-6", "6-5"), key.replace("i5", "i05")):
        assert Chunk.parse(other) is None


@pytest.mark.parametrize("seed", range(20))
def test_overlaps_and_merges_change_nothing_that_is_read(store, seed):
    rng, last, now = random.Random(seed), 0, 3000.0
    for _ in range(30):
        first = max(1, last + 1 - rng.choice([0, 0, 0, 4]))
        end, now = first + rng.randrange(6), now + rng.choice([0.5, 0.5, 40, 900])
        ship(store, first, end, now)
        last = max(last, end)
        if rng.random() < 0.3:
            merging.merge(Archive(store), listed(store), now, PLAIN)
        after = rng.randrange(last)
        assert read(store, after) == (list(range(after + 1, last + 1)), "")
    merging.merge(Archive(store), listed(store), now + 3600, PLAIN)
    assert read(store) == (list(range(1, last + 1)), "")
    assert len(listed(store)) <= now // 3600 + 4


def test_every_damage_ends_the_reading_there_and_is_named(store):
    ship(store, 1, 2, 1)
    key = ship(store, 3, 4, 2).key
    ship(store, 5, 6, 3)
    good, other = store.read(key).data, store.read(listed(store)[2].key).data
    flipped = [good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in range(len(good))]
    for bad in [*flipped, *(good[:n] for n in range(len(good))), other]:
        (store.path / key).write_bytes(bad)
        assert read(store) == ([1, 2], f"{key} is damaged")
    with pytest.raises(chunks.DamagedChunk):
        merging.merge(Archive(store), listed(store), 100, PLAIN)
    assert len(listed(store)) == 3
    ship(store, 2, 4, 2.5)
    assert read(store) == ([1, 2, 3, 4, 5, 6], "")


def test_a_gap_is_named_and_is_not_merged_away(store):
    ship(store, 1, 2, 1)
    later = ship(store, 5, 6, 2)
    merging.merge(Archive(store), listed(store), 9000, PLAIN)
    assert read(store) == ([1, 2], f"the log lacks entries 3 to 4, before {later.key}")


def test_reading_outlasts_a_merge(store):
    for n in range(1, 6):
        ship(store, n, n, n)
    blocks = (block for _, block in chunks.stream(Archive(store), listed(store), 0, 5))
    assert next(blocks).last == 1
    merging.merge(Archive(store), listed(store), 100, PLAIN)
    assert [block.last for block in blocks] == [2, 3, 4, 5]


def test_ranges_end_at_gaps_and_at_restores_but_not_at_an_idle_election():
    idle = replace(base(20, 300), index=23)
    backups = [base(5, 100), base(12, 150), idle, base(40, 400), base(3, 500, generation=2)]
    log = [chunk(1, 10, 120), chunk(11, 20, 180), chunk(35, 50, 450)]
    found = catalog([*backups, base(45, 440, label="point")], log).ranges
    assert [(r.end.generation, r.start.time, r.end.time, r.end.revision) for r in found] == [
        (1, 101, 301, 20),
        (1, 401, 450, 50),
        (2, 501, 501, 3),
    ]
