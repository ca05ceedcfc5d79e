import gzip
import multiprocessing
import os
import resource
import signal
import time

import pytest

from etcd_bootstrap.archive import taking
from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError, Damaged, EtcdError
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.etcd import VERSIONS, running

MEGABYTES = 20


def take(client, store, **name):
    return taking.take(
        client, Archive(store), time.time, lineage="0123abcd", encoding=COMPRESSED, **name
    )


@pytest.fixture(scope="module", params=VERSIONS)
def etcd(request, tmp_path_factory):
    with running(tmp_path_factory.mktemp("etcd"), request.param) as (member,):
        for number in range(MEGABYTES):
            member.client.put(f"key/{number}", os.urandom(1_000_000))
        yield member


@pytest.fixture
def store(tmp_path):
    return DirectoryStore(tmp_path)


@pytest.fixture
def earlier(etcd, store):
    """A backup that must be the only one, and whole, when the test ends."""
    backup = take(etcd.client, store, generation=1, label="manual-1")
    yield backup
    assert list_backups(store) == [backup]
    assert taking.is_sound(Archive(store).read(backup.key))
    assert etcd.client.put("still", b"serving")


def in_child(etcd, store):
    """The exit code of a process that takes a backup."""

    def work():
        client = Client("127.0.0.1", etcd.machine.ports.client, etcd.tls.admin_context())
        try:
            take(client, store, generation=1, label="scheduled")
        except AgentError:
            os._exit(3)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def test_a_backup_is_a_gzipped_snapshot(etcd, store, tmp_path):
    revision = etcd.client.put("last", b"write")
    list(etcd.client.snapshot())  # Until it commits, etcd reports the size that it had before.
    backup = take(etcd.client, store, generation=7, label="scheduled")
    assert (backup.generation, backup.revision, backup.version) == (7, revision, etcd.tools.name)
    plain = tmp_path / "plain.db"
    plain.write_bytes(gzip.decompress(store.read(backup.key).data))
    assert snapshot.revision(etcd.tools, plain) == revision
    assert abs(backup.database_size - plain.stat().st_size) < 2 << 20
    assert list_backups(store) == [backup]


def test_one_that_the_store_garbles_is_removed(etcd, tmp_path, earlier):
    class Garbling(DirectoryStore):
        def upload(self, key, chunks):
            super().upload(key, (chunk[::-1] for chunk in chunks))

    with pytest.raises(Damaged, match="did not give back"):
        take(etcd.client, Garbling(tmp_path), generation=1, label="scheduled")


def test_a_store_that_runs_out_of_room_spoils_nothing(etcd, tmp_path, earlier):
    class Cramped(DirectoryStore):
        def upload(self, key, chunks):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
            super().upload(key, chunks)

    assert in_child(etcd, Cramped(tmp_path)) == 3


def test_a_store_that_is_down_spoils_nothing(etcd, tmp_path, earlier):
    with pytest.raises(AgentError):
        take(etcd.client, DirectoryStore(tmp_path / "unmounted"), generation=1, label="scheduled")


def test_a_crash_in_mid_upload_spoils_nothing(etcd, tmp_path, earlier):
    def crashing(chunks):
        for count, chunk in enumerate(chunks):
            if count == 10:
                os.kill(os.getpid(), signal.SIGKILL)
            yield chunk

    class Crashing(DirectoryStore):
        def upload(self, key, chunks):
            super().upload(key, crashing(chunks))

    assert in_child(etcd, Crashing(tmp_path)) == -signal.SIGKILL


def test_a_member_without_a_quorum_takes_none(tmp_path, store):
    with running(tmp_path / "etcd") as (alone,):
        alone.client.add("https://127.0.0.1:1", learner=False)
        with pytest.raises(EtcdError, match="no quorum"):
            take(alone.client, store, generation=1, label="scheduled")
        alone.kill()
    assert list_backups(store) == []


def test_a_member_that_may_be_corrupt_takes_none(etcd, store):
    me = etcd.client.status().member_id
    etcd.client.call("Maintenance/Alarm", {"action": 1, "memberID": me, "alarm": 2})
    try:
        assert etcd.client.has_quorum()
        with pytest.raises(EtcdError, match="CORRUPT"):
            take(etcd.client, store, generation=1, label="scheduled")
    finally:
        etcd.client.disarm(me, "CORRUPT")
