"""`backups.encryption_keys`, under the real engine and with the real `age`."""

import json
import subprocess

import pytest

from etcd_bootstrap.formats.encoding import key_id
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.encryption import NEW, OLD, assert_all_encrypted, key_file
from tests.support.local import LocalCluster
from tools.age import CACHE, age


def local(folder, *keys, **args):
    age()
    cluster = LocalCluster(folder, size=1, backups={"encryption_keys": list(keys)}, **args)
    cluster.stack.env["XDG_CACHE_HOME"] = str(CACHE)
    return cluster


def store_of(cluster):
    return DirectoryStore(cluster.root / "store")


def put(cluster, key):
    """Returns once the store has it."""
    with cluster.client() as client:
        revision = client.put(key, b"a private value")

    def shipped():
        ranges = json.loads(cluster.command("backups", "--json").stdout)["ranges"]
        return ranges and ranges[-1]["last_revision"] >= revision

    cluster.wait(shipped)
    return revision


def has(cluster, key):
    with cluster.client() as client:
        return client.get(key) is not None


def test_the_store_holds_nothing_in_the_clear_and_a_key_in_use_cannot_be_dropped(tmp_path):
    with local(tmp_path, key_file(tmp_path, OLD).read_text()) as cluster:
        said = cluster.up().text
        revision = put(cluster, "kept")
        assert_all_encrypted(store_of(cluster), b"a private value")
        assert OLD not in said + json.dumps(cluster.stack.resources())

        cluster.command("download", f"--revision={revision}", f"--output={tmp_path / 'plain.db'}")
        assert b"a private value" in (tmp_path / "plain.db").read_bytes()
        refused = cluster.refusal(backups={"encryption_keys": [NEW]})
        assert f"cannot drop the key {key_id(OLD)}: backups in the store" in refused


@pytest.mark.long
def test_a_running_cluster_gets_a_key_and_then_another_and_restores_across_all_three(tmp_path):
    with local(tmp_path) as cluster:
        cluster.up(size=3)
        put(cluster, "in the clear")
        before = cluster.pids()
        for keys in [OLD], [NEW, OLD]:
            cluster.up(backups={"encryption_keys": keys})
            (last,) = {s.last_backup for s in cluster.statuses().values() if s.leader}
            assert last.encoding.key_id == key_id(keys[0])
            revision = put(cluster, key_id(keys[0]))
        assert cluster.pids() == before and cluster.stack.changes() == {}
        assert all(key_id(key) in cluster.command("status").stdout for key in (OLD, NEW))
        assert key_id(OLD) in cluster.refusal(backups=None)

        at_store = f"--store={cluster.outputs['store_url']}", "verify"
        refused = cluster.command(*at_store, check=False).text
        assert f"needs the encryption key {key_id(NEW)}" in refused and "damaged" not in refused
        cluster.command(*at_store, f"--key-file={key_file(tmp_path, OLD, NEW)}")

        put(cluster, "too late")
        cluster.command("restore", f"--revision={revision}", "--yes")
        assert has(cluster, "in the clear") and has(cluster, key_id(NEW))
        assert not has(cluster, "too late")


@pytest.mark.long
@pytest.mark.parametrize("kind", ["store", "backup", "plain file"])
def test_a_seed_is_read_with_the_new_stacks_keys_and_is_stored_encrypted(tmp_path, kind):
    with local(tmp_path / "old", OLD) as old:
        old.up()
        put(old, "kept")
        old.command("backup")
        subprocess.run([*old.etcdctl(tmp_path), "snapshot", "save", tmp_path / "a.db"], check=True)
    seed = {
        "store": old.outputs["store_url"],
        "backup": str(max(old.root.glob("store/backups/*manual*"))),
        "plain file": str(tmp_path / "a.db"),
    }[kind]
    with local(tmp_path / "new", NEW, seed=seed) as new:
        if kind != "plain file":
            assert f"needs the encryption key {key_id(OLD)}" in new.up(check=False).text
            new.args["backups"] = {"encryption_keys": [NEW, OLD]}
        new.up()
        assert has(new, "kept") and new.stack.changes() == {}
        assert_all_encrypted(store_of(new), b"a private value")
