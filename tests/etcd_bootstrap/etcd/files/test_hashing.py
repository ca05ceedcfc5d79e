"""The agent's own hash of a database, on real etcd."""

import os
import random

import pytest

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.files import bolt, contents, hashing, replay, snapshot
from tests.support.etcd import VERSIONS, running
from tests.support.waiting import wait_for


@pytest.fixture(scope="module", params=VERSIONS)
def etcd(request, tmp_path_factory):
    with running(tmp_path_factory.mktemp("etcd"), request.param) as (member,):
        for number in range(12):
            member.client.put(f"large/{number}", os.urandom(1_000_000))
        member.database = member.data_dir / "member/snap/db"
        yield member


def churn(etcd, rng, count):
    for _ in range(count):
        key = f"small/{rng.randrange(30)}"
        if rng.random() < 0.2:
            etcd.client.delete(key)
        else:
            etcd.client.put(key, rng.randbytes(rng.choice([10, 1000, 9000])))
    return etcd.client.status().revision


def compact(etcd, revision):
    etcd.client.compact(revision)
    wait_for(
        lambda: not (now := contents.read(etcd.database)).compacting and now.compacted == revision
    )


def hashed(etcd, revision, stream=None):
    return hashing.of_running(etcd.database, revision, stream or etcd.client.snapshot())


def saved(etcd, file):
    file.write_bytes(b"".join(etcd.client.snapshot()))
    return file


def test_it_depends_on_the_history_and_not_on_the_pages(etcd, tmp_path):
    rng = random.Random(0)
    compact(etcd, churn(etcd, rng, 100) - 20)
    revision = churn(etcd, rng, 50)
    found, file = hashed(etcd, revision), saved(etcd, tmp_path / "copy.db")
    churn(etcd, rng, 50)
    etcd.client.defragment()
    assert hashed(etcd, revision) == found and hashed(etcd, revision - 1).value != found.value
    with replay.replaying(etcd.tools, file, tmp_path / "db", snapshot.has_hash(file)) as replayer:
        assert replayer.hash_from_file(revision) == found
    assert hashed(etcd, found.compacted - 1) is None


def test_a_flipped_bit_in_any_value_changes_it(etcd, tmp_path):
    revision, file = etcd.client.put("last", b"x" * 99), saved(etcd, tmp_path / "copy.db")
    good, data = hashing.of_idle(file, revision), file.read_bytes()
    values = [value for key, value in bolt.items(file, b"key") if len(value) > 60]
    for value in [values[0], *random.Random(1).sample(values, 3), values[-1]]:
        file.write_bytes(data.replace(value, value[:-1] + bytes([value[-1] ^ 1])))
        assert hashing.of_idle(file, revision).value != good.value


def test_writes_and_a_compaction_during_the_reading_go_through_and_change_nothing(etcd):
    rng = random.Random(2)
    revision = churn(etcd, rng, 50)
    expected = hashed(etcd, revision)

    def disturbed():
        stream = etcd.client.snapshot()
        yield next(stream)
        compact(etcd, churn(etcd, rng, 100))
        churn(etcd, rng, 200)
        yield from stream

    assert expected and hashed(etcd, revision, disturbed()) == expected


def test_no_hash_is_given_once_etcd_has_let_go_of_the_pages(etcd):
    def restarted():
        stream = etcd.client.snapshot()
        yield b"".join(next(stream) for _ in range(8))
        etcd.kill()
        yield from stream

    revision = etcd.client.status().revision
    with pytest.raises(EtcdError):
        hashed(etcd, revision, restarted())
