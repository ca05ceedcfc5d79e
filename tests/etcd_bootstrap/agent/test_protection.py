"""What the store loses or damages is noticed and mended, with real agents and real etcd."""

import json
import signal
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import listing, restoring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NEWEST
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats.store_keys import BACKUPS, DISAGREEMENTS, PROOF, RECORD
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.accidents import catalog_of, flip_a_bit, history_of, put, shipped
from tests.support.cluster import QUICK, SHIPPED, Cluster
from tools.etcd import etcd


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protected")
    (folder / "second").mkdir()
    policy = replace(SHIPPED, copy_to=str(folder / "second"))
    with Cluster(folder, size=1, backups=policy, timeouts=QUICK) as cluster:
        cluster.options.update(heartbeat="1", never_merge="yes")
        yield cluster.form()


def restores(store, key, folder):
    """Whether the newest data of that store has the key."""
    try:
        restoring.make(
            listing.read(store, None), NEWEST, Archive(store), lambda _: etcd(), folder / "db"
        )
    except (AgentError, OSError):
        return False
    return any(key.encode() in value for _, value in bolt.items(folder / "db", b"key"))


def needed(cluster, store, key):
    """Writes the key. Gives the files of that store from which it would be restored."""
    revision = put(cluster, key)

    def plan():
        found = catalog_of(cluster, store).plan()
        return getattr(found, "chunks", ()) and found.end.revision >= revision and found

    found = cluster.until(plan)
    return store.path / found.origin.key, store.path / found.chunks[-1].key


def delete_every_snapshot(snapshot, _):
    for path in snapshot.parent.glob("*.db.gz"):
        path.unlink()


HARM = {
    "every snapshot is deleted": delete_every_snapshot,
    "a snapshot is damaged": lambda snapshot, _: flip_a_bit(snapshot),
    "a chunk is deleted": lambda _, chunk: chunk.unlink(),
    "a chunk is damaged": lambda _, chunk: flip_a_bit(chunk),
}


@pytest.mark.parametrize("name", HARM)
def test_the_first_store_is_mended_by_a_snapshot_and_the_history_tells(cluster, name, tmp_path):
    def events():
        return [text for text in history_of(cluster) if "the store" in text.lower()]

    before = len(events())
    HARM[name](*needed(cluster, cluster.store, name))
    cluster.until(lambda: len(events()) >= before + 2)
    assert "could not restore" in events()[before] and "whole" in events()[before + 1]
    assert restores(cluster.store, name, tmp_path)
    assert cluster.store.read(cluster.nodes[0].status.last_backup.key)


@pytest.mark.parametrize("name", HARM)
def test_the_second_store_gets_another_copy(cluster, name, tmp_path):
    second = DirectoryStore(cluster.settings.backups.copy_to)
    snapshot, chunk = needed(cluster, second, name)
    agent = cluster.nodes[0].agent
    agent.send_signal(signal.SIGSTOP)  # Or it could mend the harm before the files are listed.
    try:
        HARM[name](snapshot, chunk)
        files = {
            path: path.stat().st_mtime_ns
            for path in second.path.rglob("v2_*")
            if path.suffix != ".hash"
        }
    finally:
        agent.send_signal(signal.SIGCONT)

    def rewritten():
        now = (path for path in second.path.rglob("v2_*") if path.suffix != ".hash")
        return any(files.get(path) != path.stat().st_mtime_ns for path in now if path.exists())

    cluster.until(rewritten)
    cluster.until(lambda: restores(second, name, tmp_path))


@pytest.mark.long
def test_a_status_is_as_old_as_what_it_says(cluster):
    (node,) = cluster.nodes
    (node.home / "hang").touch()
    try:
        cluster.until(lambda: node.status.heartbeat - node.status.time > 2)
        before = node.status
        cluster.until(lambda: node.status.heartbeat > before.heartbeat)
        assert node.status.time == before.time
    finally:
        (node.home / "hang").unlink()
    cluster.until(lambda: node.status.time > before.heartbeat)


def test_a_backup_that_was_ordered_is_not_taken_again_by_the_next_agent(cluster):
    (node,) = cluster.nodes
    manual = cluster.back_up()
    cluster.until(lambda: cluster.record.backup_taken)
    node.kill_agent()
    cluster.store.delete(manual.key)
    node.start()
    shipped(cluster, put(cluster, "later"))
    cluster.settle()
    assert not [entry for entry in cluster.store.entries(BACKUPS) if "manual" in entry.key]


def test_a_record_with_a_word_that_is_not_known_is_left_alone(cluster):
    (node,) = cluster.nodes
    sound = cluster.store.read(RECORD).data
    later = sound.replace(b'"voter"', b'"guest"')
    cluster.store.write(RECORD, later)
    node.says("of a later format")
    assert cluster.store.read(RECORD).data == later and node.status.serving
    cluster.store.write(RECORD, sound)
    cluster.settle()


def test_a_proof_of_a_later_format_is_left_alone(cluster):
    later = json.dumps({"format": 2}).encode()
    for key in (PROOF, DISAGREEMENTS):
        cluster.store.write(key, later)
    cluster.nodes[0].says("upgrade pulumi-etcd")
    assert [cluster.store.read(key).data for key in (PROOF, DISAGREEMENTS)] == [later] * 2
    for key in (PROOF, DISAGREEMENTS):
        cluster.store.delete(key)


def test_a_new_cluster_is_not_done_until_it_has_a_backup(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        (cluster.store.path / "backups").symlink_to(tmp_path / "missing")
        node = cluster.add().start()
        node.says("backups fail")
        assert node.status.serving and not cluster.progress().done
        (tmp_path / "missing").mkdir()
        cluster.settle()
        assert catalog_of(cluster).last_backup
