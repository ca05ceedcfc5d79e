"""Compressed and encrypted objects, against the real `gunzip` and `age`."""

import gzip
import random
import subprocess
import threading
import tracemalloc
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import age_program, compression
from etcd_bootstrap.archive.encryption import Keyring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import Damaged, MissingKey, PlatformError, ProgramError
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.encoding import COMPRESSED, PLAIN, Encoding, key_id
from etcd_bootstrap.formats.store_keys import AGE
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.encryption import NEW, OLD, key_file, opened, put_program, under
from tools.age import age

BACKUP = Backup(2, 4711, 1798000000, "3.6.14", "before-3.7.5", 0, "0123abcd", 99)
SEALED = BACKUP.stored_as(under(OLD), 1).key
DATA = b"".join(random.Random(n).randbytes(100) * 10 for n in range(3500))


@pytest.fixture
def store(tmp_path_factory):
    return DirectoryStore(tmp_path_factory.mktemp("store"))


def read(archive, key=SEALED):
    return b"".join(archive.read(key))


def test_a_backups_names_are_fixed():
    start, middle = "_20261223T042640Z_g2_r4711_etcd3.6.14_", "0123abcd.i99.before-3.7.5"
    names = {
        PLAIN: f"backups/v1{start}{middle}.db",
        COMPRESSED: f"backups/v2{start}3MiB_{middle}.db.gz",
        Encoding(True, "00c0ffee"): f"backups/v2{start}3MiB_{middle}.k00c0ffee.db.gz.age",
    }
    for encoding, name in names.items():
        backup = BACKUP.stored_as(encoding, (2 << 20) + 1)
        assert (backup.key, Backup.parse(name), backup.plain_key) == (name, backup, names[PLAIN])
        assert Backup.parse(name.replace("/v", "/v3")) is Backup.parse(f"{name}.age") is None


def test_age_and_gunzip_open_a_backup_without_us(store, tmp_path):
    size = opened(store, NEW, OLD).write(SEALED, [DATA[:5], DATA[5:]])
    assert size == (store.path / SEALED).stat().st_size < len(DATA) / 5
    command = f"'{age()}' -d -i '{key_file(tmp_path, OLD)}' '{store.path / SEALED}' | gunzip"
    assert subprocess.run(command, shell=True, capture_output=True, check=True).stdout == DATA


def test_what_age_and_gzip_made_by_hand_is_read(store, tmp_path):
    command = f"gzip | '{age()}' -e -i '{key_file(tmp_path, OLD)}'"
    made = subprocess.run(command, shell=True, input=DATA, capture_output=True, check=True).stdout
    store.write("seed/a.db.gz.age", made)
    assert read(opened(store, NEW, OLD), "seed/a.db.gz.age") == DATA
    with pytest.raises(MissingKey, match=f"does not open with the key {key_id(NEW)}"):
        read(opened(store, NEW), "seed/a.db.gz.age")


@pytest.mark.parametrize("seed", range(5))
def test_gzip_is_read_however_it_arrives(seed):
    rng, packed = random.Random(seed), b"".join(compression.compressed([DATA]))
    cuts = [0, *sorted(rng.randrange(len(packed)) for _ in range(50)), len(packed)]
    pieces = (packed[a:b] for a, b in zip(cuts, cuts[1:]))
    assert b"".join(compression.decompressed(pieces)) == DATA == gzip.decompress(packed)


def test_a_large_object_passes_in_little_memory(store):
    archive, zeros = opened(store, OLD), bytes(1 << 16)
    tracemalloc.start()
    try:
        archive.write(SEALED, (zeros for _ in range(1500)))
        assert sum(map(len, archive.read(SEALED))) == 1500 << 16
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", [SEALED, BACKUP.stored_as(COMPRESSED, 1).key])
def test_a_flipped_bit_or_a_cut_is_damage(store, key):
    archive = opened(store, OLD)
    archive.write(key, [DATA[:200_000]])
    good = store.read(key).data
    places = [0, 30, 60, 100, 150, 175, len(good) // 2, len(good) - 1]
    flipped = [good[:n] + bytes([good[n] ^ 2]) + good[n + 1 :] for n in places]
    for bad in [*flipped, *(good[:n] for n in places), good + b"x"]:
        store.write(key, bad)
        with pytest.raises(Damaged):
            read(archive, key)


def test_a_missing_or_wrong_key_is_named_and_is_no_damage(store):
    opened(store, OLD).write(SEALED, [DATA])
    with pytest.raises(MissingKey, match=f"needs the encryption key {key_id(OLD)}: put it in"):
        read(opened(store))
    with pytest.raises(MissingKey, match=f"key {key_id(OLD)}, and not {key_id(NEW)}"):
        read(opened(store, NEW))
    with pytest.raises(MissingKey):
        opened(store, NEW).write(replace(BACKUP, time=1).stored_as(under(OLD), 1).key, [DATA])
    assert [entry.key for entry in store.entries("")] == [SEALED]


@pytest.mark.parametrize("script", [None, "exit 1", "kill -9 $$", 'AGE "$@" | head -c 9; exit 2'])
def test_a_program_that_fails_is_no_damage_and_stores_nothing(store, tmp_path, script):
    opened(store, OLD).write(SEALED, [DATA])
    if script:
        (tmp_path / "age").write_text(f"#!/bin/sh\n{script.replace('AGE', str(age()))}\n")
        (tmp_path / "age").chmod(0o700)
    broken = Archive(store, Keyring(lambda: [OLD], lambda: tmp_path / "age"))
    with pytest.raises(ProgramError):
        read(broken)
    with pytest.raises(ProgramError):
        broken.write(SEALED, [b"other"])
    assert read(opened(store, OLD)) == DATA


def test_a_stream_that_fails_is_neither_stored_nor_taken_for_damage(store):
    def cut(data):
        yield data[: len(data) // 2]
        raise PlatformError("the transfer was cut short")

    archive = opened(store, OLD)
    with pytest.raises(PlatformError, match="cut short"):
        archive.write(SEALED, cut(DATA))
    assert not store.entries("")
    archive.write(SEALED, [DATA])
    with pytest.raises(PlatformError, match="cut short"):
        list(archive.decoded(SEALED, cut(store.read(SEALED).data)))


def test_a_reader_that_stops_early_leaves_no_thread_behind(store):
    archive, before = opened(store, OLD), set(threading.enumerate())
    archive.write(SEALED, [random.Random(0).randbytes(8 << 20)])
    stream = archive.read(SEALED)
    next(stream)
    stream.close()
    assert set(threading.enumerate()) <= before


def test_members_run_only_the_pinned_program_from_the_store(store, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ProgramError, match="neither in the store nor on PATH"):
        age_program.provide(store, tmp_path)
    (tmp_path / "age").symlink_to(age())
    assert age_program.provide(store, tmp_path) == tmp_path / "age"
    store.write(AGE + age_program.checksum_here(), b"#!/bin/sh\n")
    with pytest.raises(ProgramError, match="has been altered"):
        age_program.provide(store, tmp_path)
    put_program(store)
    program = age_program.provide(store, tmp_path)
    assert program != tmp_path / "age"
    Keyring(lambda: [OLD], lambda: program).try_out(key_id(OLD))
