"""Encrypted backups, by real agents with the real `age`."""

from dataclasses import replace

import pytest

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.encoding import key_id
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.host import files
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.accidents import catalog_of, has, lose_disks, put, shipped
from tests.support.cluster import QUICK, SHIPPED, Cluster
from tests.support.encryption import NEW, OLD, assert_all_encrypted, put_program


def give_keys(cluster, *identities):
    keys = replace(cluster.pki.keys(), encryption_keys=identities)
    files.write(cluster.root / "keys.json", documents.dump(keys))


def encrypt(cluster, *identities):
    """As `pulumi up` does."""
    put_program(cluster.store)
    give_keys(cluster, *identities)
    ids = tuple(map(key_id, identities))
    cluster.publish(keys=" ".join(ids), backups=replace(cluster.settings.backups, key_ids=ids))


@pytest.mark.unaided
def test_nothing_is_stored_in_the_clear_through_a_change_of_key_and_a_restore(tmp_path):
    second = DirectoryStore(tmp_path / "second")
    second.path.mkdir()
    policy = replace(SHIPPED, copy_to=str(second.path))
    with Cluster(tmp_path, backups=policy, timeouts=replace(QUICK, drill=1.0)) as cluster:
        encrypt(cluster, OLD)
        leader, (away, _) = cluster.form().leader, cluster.followers
        shipped(cluster, put(cluster, "under the old key"))

        away.kill_agent()
        encrypt(cluster, NEW, OLD)
        leader.says(f"the key {key_id(NEW)} encrypts once {away.name} can use it")
        shipped(cluster, put(cluster, "still under the old key"))
        assert catalog_of(cluster).key_ids == {key_id(OLD)}
        away.start()
        cluster.settle()
        assert leader.status.last_backup.encoding.key_id == key_id(NEW)
        cluster.until(lambda: set(leader.status.encryption_keys) == {key_id(OLD), key_id(NEW)})
        cluster.until(lambda: leader.status.proof.proved)

        shipped(cluster, put(cluster, "under the new key"))
        lose_disks(cluster.nodes)
        cluster.settle(generation=2)
        assert has(cluster, "under the old key") and has(cluster, "under the new key")
        cluster.until(lambda: list_backups(second))
        for store in (cluster.store, second):
            assert_all_encrypted(store, b"under the")
        assert OLD not in cluster.log and not cluster.leader.status.damaged_backups


@pytest.mark.long
def test_a_restore_without_its_key_names_the_key_and_takes_no_older_backup(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=QUICK) as cluster:
        (node,) = cluster.form().nodes
        encrypt(cluster, OLD)
        cluster.settle()
        shipped(cluster, put(cluster, "secret"))
        node.power_off()
        encrypt(cluster, NEW)
        lose_disks([node])
        cluster.order(restore=RestoreOrder(1))
        node.says(f"needs the encryption key {key_id(OLD)}, and not {key_id(NEW)}")
        assert not node.status.damaged_backups and not cluster.record.passed_over
        encrypt(cluster, NEW, OLD)
        cluster.settle(generation=2)
        assert has(cluster, "secret")


@pytest.mark.long
def test_a_key_that_was_given_up_is_named_and_the_newest_data_is_protected_again(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=QUICK) as cluster:
        encrypt(cluster, OLD)
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "before"))
        encrypt(cluster, NEW)
        cluster.settle()
        cluster.until(lambda: key_id(OLD) in node.status.troubles.get("missing-key", ""))
        shipped(cluster, put(cluster, "after"))
        assert not node.status.damaged_backups
        lose_disks([node])
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        assert has(cluster, "before") and has(cluster, "after")
