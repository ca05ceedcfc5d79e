"""A real agent whose backups meet full disks, an absent store and its own death."""

import contextlib
import errno
import os
import subprocess

import pytest

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.archive.taking import is_sound
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.files import replay
from etcd_bootstrap.formats.settings import BackupPolicy
from tests.support.cluster import Cluster
from tools.etcd import MAIN, etcd

pytestmark = pytest.mark.long


@contextlib.contextmanager
def small_disk(folder, megabytes):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with open(folder / ".filler", "wb", buffering=0) as file, pytest.raises(OSError) as raised:
        while True:
            file.write(bytes(1 << 20))
    assert raised.value.errno == errno.ENOSPC
    return folder / ".filler"


@pytest.fixture
def cluster(tmp_path):
    """One member with 50 MB and a backup. A client writes, and at the end nothing is spoiled."""
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, size=1)
        node = cluster.add()
        stack.enter_context(small_disk(node.disk, 400))
        stack.enter_context(small_disk(cluster.store.path / "backups", 400))
        stack.enter_context(cluster)
        node.start()
        cluster.settle()
        with node.client() as client:
            for number in range(50):
                client.put(f"key/{number}", os.urandom(1_000_000))
        earlier, pid = back_up(cluster), node.etcd_pid
        with cluster.writer() as writer:
            writer.wait()
            cluster.wait_for_writes = writer.wait
            yield cluster
            writer.wait()
        writer.assert_nothing_lost()
        assert node.etcd_pid == pid
        assert earlier in list_backups(cluster.store)
        for backup in list_backups(cluster.store):
            assert is_sound(cluster.archive.read(backup.key))


def back_up(cluster):
    backup = cluster.back_up()
    cluster.until(lambda: cluster.nodes[0].status.last_backup == backup)
    return backup


def test_a_full_store_is_reported_and_backups_resume_when_there_is_room(cluster):
    (node,), filler = cluster.nodes, fill(cluster.store.path / "backups")
    cluster.order(backup=100)
    cluster.until(lambda: "No space left" in node.status.backup_error)
    cluster.wait_for_writes()
    filler.unlink()
    cluster.until(lambda: node.status.last_backup.label == "manual-100")


def test_a_backup_needs_no_room_on_the_members_disk(cluster):
    fill(cluster.nodes[0].disk)
    assert back_up(cluster).size > 50_000_000


def test_a_replay_that_fills_its_disk_says_so(tmp_path):
    with small_disk(tmp_path, 200), replay.replaying(etcd(MAIN), None, tmp_path / "db") as replayer:
        fill(tmp_path)
        with pytest.raises(EtcdError, match="no space left on device") as raised:
            replayer.send([b""])
            replayer.finish()
    assert not isinstance(raised.value, replay.Crashed)


def test_a_store_that_is_away_is_reported_and_backups_resume_on_its_return(cluster):
    (node,), store = cluster.nodes, cluster.store.path
    policy = cluster.settings.backups
    cluster.publish(backups=BackupPolicy(interval=10))
    cluster.settle()
    before, away = node.status.last_backup, store.rename(store.with_name("away"))
    try:
        cluster.until(lambda: "backups fail (the store" in node.log)
        cluster.wait_for_writes()
    finally:
        cluster.publish(backups=policy)
        away.rename(store)
    assert back_up(cluster) > before


def test_an_agent_killed_in_mid_upload_is_followed_by_one_that_finishes(cluster):
    (node,), folder = cluster.nodes, cluster.store.path / "backups"
    before = list_backups(cluster.store)
    cluster.order(backup=100)
    while not any(path.stat().st_size for path in folder.glob(".*.partial")):
        assert list_backups(cluster.store) == before, "the upload ended before it was seen"
    node.kill_agent()
    assert list_backups(cluster.store) == before
    cluster.wait_for_writes()
    node.start()
    cluster.until(lambda: any(b.label == "manual-100" for b in list_backups(cluster.store)))
