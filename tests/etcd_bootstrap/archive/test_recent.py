"""The recent folders of format 2: a listing passes little of them, and misses nothing."""

import random
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import listing, merging
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import COMPRESSED, PLAIN, Encoding
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.formats.store_keys import RECENT
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.chunks import LINEAGE, base, chunk, listed, read, ship
from tests.support.encryption import NEW, OLD, opened, under


class Versioned(DirectoryStore):
    """Counts the deleted objects that listings pass, and runs `meanwhile` between two listings."""

    def __init__(self, path):
        super().__init__(path)
        self.deleted, self.passed, self.meanwhile = [], 0, []

    def delete(self, key):
        super().delete(key)
        self.deleted.append(key)

    def entries(self, prefix, after="", most=None):
        self.passed += sum(key.startswith(prefix) and key > after for key in self.deleted)
        found = super().entries(prefix, after, most)
        if self.meanwhile:
            self.meanwhile.pop(0)()
        return found


@pytest.fixture
def store(tmp_path):
    return Versioned(tmp_path)


def checkpoint(index, time):
    return Checkpoint(1, index, index, 0, 7, "3.7", 2, "ab", "", time, LINEAGE, False, 2, True)


def tidy(store, now):
    catalog = listing.read_with_versions(store, LINEAGE, None)[0]
    merging.thin(Archive(store), catalog.checkpoints, now)
    merging.merge(Archive(store), catalog.chunks, now, COMPRESSED)


def test_the_names_of_format_2_are_fixed():
    place, end = "v2_g000001_i0000000000000006", "_from5_t1_r6_9.500"
    merged = replace(chunk(5, 6, 9.5), encoding=COMPRESSED)
    sealed = replace(merged, encoding=Encoding(True, "00c0ffee"), recent=True)
    hashed = replace(checkpoint(6, 9.5), from_file=True)
    assert [one.key for one in (merged, sealed, hashed)] == [
        f"members/log/0123abcd/{place}{end}.log",
        f"members/log/recent/0123abcd/chunks/{place}{end}.k00c0ffee.log.age",
        f"members/log/recent/0123abcd/hashes/{place}_r6_c0_f7_etcd3.7_l2-ab_u_9.500.hash",
    ]
    assert [Chunk.parse(merged.key), Chunk.parse(sealed.key)] == [merged, sealed]
    assert Checkpoint.parse(hashed.key) == hashed
    assert Chunk.parse(sealed.key.removesuffix(".age")) is None


def test_a_listing_passes_only_the_last_minutes_deletions(store):
    for n in range(1, 721):
        now = 3600 + 10.0 * n
        ship(store, n, n, now, encoding=COMPRESSED)
        store.upload(checkpoint(n, now).key, [])
        if n % 3 == 0:
            tidy(store, now)
    store.deleted = [key for key in store.deleted if key.startswith(RECENT)]
    store.passed = 0
    catalog = listing.read(store, None, LINEAGE)
    assert store.passed < 70 and len(store.deleted) > 1400
    assert len(catalog.checkpoints) < 20 and catalog.checkpoints[-1].index == 720
    assert read(store) == (list(range(1, 721)), "")


@pytest.mark.parametrize("listings_before", range(4))
def test_a_merge_between_any_two_listings_hides_nothing(store, listings_before):
    for n in range(1, 7):
        ship(store, n, n, 20 * n, encoding=COMPRESSED)
    tidy(store, 61)
    store.meanwhile = [*[tuple] * listings_before, lambda: tidy(store, 500)]
    log = listing.list_log(store, LINEAGE)
    assert {n for one in log for n in range(one.first, one.last + 1)} == set(range(1, 7))


@pytest.mark.parametrize("seed", range(6))
def test_a_log_in_both_formats_under_several_keys_and_wrong_clocks_stays_whole(store, seed):
    rng, archive, last, now = random.Random(seed), opened(store, OLD, NEW), 0, 3000.0
    encodings = PLAIN, COMPRESSED, COMPRESSED, under(OLD), under(NEW)
    for _ in range(16):
        first = max(1, last + 1 - rng.choice([0, 0, 0, 4]))
        end, now = first + rng.randrange(6), now + rng.choice([0.5, 0.5, 40, 900])
        named_at = now + rng.choice([0, 0, 0, 0, 10**6, -2000])
        ship(archive, first, end, named_at, encoding=rng.choice(encodings))
        last = max(last, end)
        if rng.random() < 0.4:
            merging.merge(archive, listed(store), now, rng.choice(encodings))
        assert read(archive) == (list(range(1, last + 1)), "")


def test_a_damaged_recent_chunk_is_still_named_once_the_merged_log_has_passed_it(store):
    store.upload(base(1, 0).key, [])
    _, damaged, _ = (ship(store, n, n, n, encoding=COMPRESSED) for n in (2, 3, 4))
    store.write(damaged.key, b"x")
    sound = [one for one in listed(store) if one != damaged]
    merging.merge(Archive(store), sound, 100, COMPRESSED)
    assert damaged in listing.read(store, None).chunks


def test_the_log_of_a_later_generation_than_the_records_does_not_hide_todays(store):
    ship(store, 1, 5, 1, generation=9, encoding=COMPRESSED)
    tidy(store, 100)
    today = ship(store, 1, 2, 101, encoding=COMPRESSED)
    record = Record("", EtcdConfig("3.7.5"), generation=1)
    assert today in listing.list_log(store, LINEAGE, record)
    assert today in listing.read_with_versions(store, LINEAGE, record)[0].chunks


def test_a_sweep_deletes_what_a_merge_left_behind_and_nothing_else(store):
    for first, last in (1, 2), (3, 4), (7, 8):
        ship(store, first, last, first, encoding=COMPRESSED)
    tidy(store, 100)
    _, late, new = (ship(store, n, n + 1, 50, encoding=COMPRESSED) for n in (3, 5, 9))
    catalog = listing.read_with_versions(store, LINEAGE, None)[0]
    for horizon, left in (0, [late, new]), (60, [new]):
        merging.sweep(Archive(store), catalog, horizon)
        assert listing.parsed(store.entries(RECENT)) == left
