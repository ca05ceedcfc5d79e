"""Keeping a second store current: an ordinary one, a locked one, and one under a key."""

import hashlib
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import listing, merging
from etcd_bootstrap.archive.copying import Copy
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import Damaged, PlatformError
from etcd_bootstrap.formats.encoding import COMPRESSED, PLAIN, key_id
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.formats.store_keys import RECENT
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.chunks import LINEAGE, base, listed, read, ship
from tests.support.encryption import NEW, OLD, assert_all_encrypted, opened, under

POLICY = BackupPolicy(continuous=True)
SNAPSHOT = b"the data" + hashlib.sha256(b"the data").digest()
both_formats = pytest.mark.parametrize("encoding", [PLAIN, COMPRESSED], ids=["1", "2"])


class Lockable(DirectoryStore):
    """While `locked`, it refuses as a bucket with a retention policy does."""

    locked, uploads = False, 0

    def upload(self, key, chunks):
        self._require_unlocked(key)
        self.uploads += 1
        super().upload(key, chunks)

    def delete(self, key):
        self._require_unlocked(key)
        super().delete(key)

    def _require_unlocked(self, key):
        if self.locked and (self.path / key).exists():
            raise PlatformError(f"{key} is subject to the bucket's retention policy")


@pytest.fixture
def store(tmp_path_factory):
    return DirectoryStore(tmp_path_factory.mktemp("store"))


@pytest.fixture
def second(tmp_path):
    return Lockable(tmp_path)


@pytest.fixture
def copy(store, second):
    return Copy(opened(store, OLD, NEW), opened(second, OLD, NEW), LINEAGE)


def back_up(store, index, time, encoding):
    backup = base(index, time).stored_as(encoding, len(SNAPSHOT))
    opened(store, OLD, NEW).write(backup.key, [SNAPSHOT])
    return backup


@both_formats
def test_a_copy_gets_everything_and_outlives_its_source(store, second, copy, encoding):
    for index, time in (1, 100), (4, 110):
        back_up(store, index, time, encoding)
    for n in range(1, 6):
        ship(store, n, n, 100 + n, encoding=encoding)
    assert [copy.catch_up(POLICY, 112, encoding) for _ in range(2)] == [False, True]
    assert [(one.first, one.last) for one in listed(second)] == [(1, 5)]
    ship(store, 6, 7, 113, encoding=encoding)
    merging.merge(Archive(store), listed(store), 200, encoding)
    assert copy.catch_up(POLICY, 200, encoding)
    for entry in store.entries(""):
        store.delete(entry.key)
    assert copy.catch_up(POLICY, 4000, encoding)
    assert read(second) == (list(range(1, 8)), "") and len(listing.list_backups(second)) == 2
    assert len(listed(second)) == 1


@both_formats
def test_a_damaged_chunk_does_not_keep_the_rest_from_the_copy(store, second, copy, encoding):
    back_up(store, 2, 100, encoding)
    (store.path / ship(store, 1, 2, 100, encoding=encoding).key).write_bytes(b"x")
    ship(store, 3, 4, 101, encoding=encoding)
    assert [copy.catch_up(POLICY, 102, encoding) for _ in range(2)] == [False, True]
    assert read(second, 2) == ([3, 4], "")


@both_formats
def test_a_damaged_snapshot_never_reaches_the_copy(store, second, copy, encoding):
    sound = back_up(store, 1, 100, encoding)
    store.write(back_up(store, 2, 101, encoding).key, b"garbage")
    with pytest.raises(Damaged):
        copy.catch_up(POLICY, 102, encoding)
    assert copy.catch_up(POLICY, 102, encoding)
    assert [backup.key for backup in listing.list_backups(second)] == [sound.key]


def test_a_damaged_copy_does_not_count_among_the_snapshots_that_are_always_kept(
    store, second, copy
):
    for n in (1, 2):
        back_up(second, n, 100 * n, PLAIN)
    second.upload(base(3, 300).key, [b"garbage"])
    back_up(store, 4, 400, COMPRESSED)
    assert copy.catch_up(BackupPolicy(retention=10.0), 401, COMPRESSED)
    assert [backup.index for backup in listing.list_backups(second)] == [1, 2, 4]


def test_a_hole_in_the_merged_copy_is_filled_once(store, second, copy):
    back_up(store, 1, 100, COMPRESSED)
    for n in (2, 3, 4):
        ship(store, n, n, 3600 * n, encoding=COMPRESSED)
        assert copy.catch_up(POLICY, 3600 * (n + 1), COMPRESSED)
    second.delete(listed(second)[1].key)
    before = second.uploads
    assert all(copy.catch_up(POLICY, 18_000, COMPRESSED) for _ in range(3))
    assert read(second, 1) == ([2, 3, 4], "") and second.uploads == before + 1


def test_a_locked_store_stays_current_and_quick_to_list_and_is_pruned_once_it_lets_go(
    store, second, copy
):
    policy, second.locked, rounds = BackupPolicy(retention=7200.0, continuous=True), True, 100
    for n in range(1, rounds):
        now = 600.0 * n
        ship(store, n, n, now, encoding=COMPRESSED)
        if n % 10 == 1:
            back_up(store, n, now, COMPRESSED)
        merging.merge(Archive(store), listed(store), now, COMPRESSED)
        assert copy.catch_up(policy, now + 1, COMPRESSED)
    assert read(second, 1) == (list(range(2, rounds)), "")
    assert len(listed(second)) < rounds / 6 + 6 and second.uploads < 1.3 * rounds
    assert len(listing.list_backups(second)) == 10

    second.locked = False
    back_up(store, rounds - 1, now + 2, COMPRESSED)
    assert copy.catch_up(policy, now + 3, COMPRESSED)
    assert len(listing.list_backups(second)) == 3 and len(second.entries(RECENT)) <= 6
    assert read(second, 81) == (list(range(82, rounds)), "")


def test_damage_that_a_lock_keeps_in_place_is_told_and_holds_up_nothing(store, second, copy):
    damaged = back_up(store, 1, 100, COMPRESSED)
    second.write(damaged.key, b"garbage")
    second.locked = True
    ship(store, 2, 3, 101, encoding=COMPRESSED)
    with pytest.raises(PlatformError, match=r"cannot be replaced: .* retention policy"):
        copy.catch_up(POLICY, 102, COMPRESSED)
    assert read(second, 1) == ([2, 3], "")


def test_what_was_stored_in_the_clear_is_encrypted_on_its_way_and_copied_once(store, second, copy):
    policy = replace(POLICY, key_ids=(key_id(NEW), key_id(OLD)))
    for n, encoding in enumerate((PLAIN, COMPRESSED, under(OLD)), 1):
        back_up(store, n, 100 + n, encoding)
        ship(opened(store, OLD), n, n, 100 + n, encoding=encoding)
    assert [copy.catch_up(policy, 110, under(NEW)) for _ in range(4)] == [False, False, True, True]
    assert_all_encrypted(second, b"the data")
    assert second.uploads == 4 and copy.key_ids == set(policy.key_ids)
    archive = opened(second, OLD, NEW)
    assert [b"".join(archive.read(b.key)) for b in listing.list_backups(second)] == [SNAPSHOT] * 3
    assert read(archive) == ([1, 2, 3], "")
