"""From one minor version to another, with real agents and real etcd."""

import json
import os
import signal
import urllib.request
from dataclasses import replace

import pytest

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.settings import EtcdConfig, RecoveryPolicy
from etcd_bootstrap.formats.store_keys import RECORD
from tests.support.accidents import has, put, shipped
from tests.support.cluster import SHIPPED, Cluster
from tools.etcd import etcd

pytestmark = [pytest.mark.long, pytest.mark.own_versions]


def move(cluster, series, **flags):
    cluster.publish(etcd=EtcdConfig(etcd(series).name, flags))


def states(cluster):
    found = set()
    for node in cluster.nodes:
        with node.client() as client:
            status = client.status()
        found.add((status.version[:3], status.storage_version[:3], status.downgrade_to[:3]))
    return found


def await_storage(cluster, series):
    """etcd brings its storage to a new version some seconds after it runs that version."""
    cluster.until(lambda: states(cluster) == {(series, series, "")})


def v2(cluster, method):
    url = f"{cluster.nodes[0].machine.client_url}/v2/keys/old?value=1"
    request = urllib.request.Request(url, method=method)
    with urllib.request.urlopen(request, context=cluster.pki.context("app")) as reply:
        return json.load(reply)


def test_v2_keys_hold_the_cluster_on_3_5_and_once_deleted_leave_nothing_in_the_way(tmp_path):
    with Cluster(tmp_path, version="3.5", flags={"enable-v2": "true"}) as cluster:
        v2(cluster.form(), "PUT")
        move(cluster, "3.6")
        cluster.until(lambda: "turn v2_api off" in cluster.progress().reason)
        move(cluster, "3.5")
        cluster.settle()
        move(cluster, "3.6")
        cluster.until(lambda: cluster.progress().failed)
        assert "it holds v2 keys" in cluster.progress().reason
        move(cluster, "3.5", **{"enable-v2": "true"})
        cluster.settle()
        v2(cluster, "DELETE")
        for series in ("3.5", "3.6"):
            move(cluster, series)
            cluster.settle()
        await_storage(cluster, "3.6")
        assert "is removed" not in cluster.log


def test_a_downgrade_that_fails_can_be_called_off(tmp_path):
    with Cluster(tmp_path, version="3.6") as cluster, cluster.form().writer() as writer:
        await_storage(cluster, "3.6")
        move(cluster, "3.5", **{"heartbeat-interval": "soon"})
        cluster.until(lambda: cluster.progress().failed)
        cluster.until(lambda: all(node.status.serving for node in cluster.nodes))
        cluster.until(lambda: states(cluster) == {("3.6", "3.5", "3.5")})
        move(cluster, "3.6")
        cluster.settle()
        await_storage(cluster, "3.6")
        writer.assert_nothing_lost()


def test_after_a_downgrade_the_newest_backup_is_one_that_the_older_etcd_restores(tmp_path):
    with Cluster(tmp_path, size=1, version="3.7") as cluster:
        (node,) = cluster.form().nodes
        with node.client() as client:
            client.put("kept", b"yes")
        await_storage(cluster, "3.7")
        newer = cluster.back_up()
        (tmp_path / "newer.db").write_bytes(b"".join(cluster.archive.read(newer.key)))
        assert bolt.storage_version(tmp_path / "newer.db") == "3.7.0"
        with node.client() as client:
            client.put("later", b"yes")
        move(cluster, "3.6")
        cluster.settle()
        assert list_backups(cluster.store)[-1].version == "3.6.0"
        node.power_off()
        node.wipe()
        node.start()
        cluster.settle(generation=2)
        with node.client() as client:
            assert client.get("later") and client.status().version == etcd("3.6").name


def test_a_last_member_that_went_back_after_the_cluster_moved_on_follows_it(tmp_path):
    with Cluster(tmp_path, version="3.5") as cluster, cluster.form().writer() as writer:
        old = cluster.settings.etcd.version
        move(cluster, "3.6")
        cluster.settle()
        await_storage(cluster, "3.6")
        node = cluster.followers[0]
        member = node.status.member_id
        node.kill_agent()
        os.kill(node.etcd_pid, signal.SIGTERM)
        cluster.until(lambda: not node.etcd_pid)
        # As a trial that failed leaves it.
        file = node.disk / "etcd/member/ledger.json"
        disk_state = documents.load(DiskState, file.read_bytes())
        identity = replace(
            disk_state.identity, config=replace(disk_state.identity.config, version=old)
        )
        file.write_bytes(documents.dump(replace(disk_state, identity=identity)))
        node.start()
        cluster.settle()
        assert "I must follow" in node.log and node.status.member_id == member
        writer.assert_nothing_lost()


def test_a_seed_of_a_later_minor_version_is_refused_before_the_cluster_is_live(tmp_path):
    with Cluster(tmp_path / "new", size=1, version="3.6") as newer:
        seed = b"".join(newer.archive.read(newer.form().back_up().key))
    with Cluster(tmp_path / "old", 1, "3.5", recovery=RecoveryPolicy(seed="seed.db")) as cluster:
        cluster.store.write("seed.db", seed)
        cluster.add().start()
        cluster.until(lambda: cluster.progress().failed)
        assert "seed" in cluster.progress().reason and cluster.record.generation == 0


@pytest.mark.parametrize("wanted", ["3.6", "3.5"])
def test_data_of_a_version_that_the_record_has_yet_to_learn_of_is_restored(tmp_path, wanted):
    with Cluster(tmp_path, size=1, version="3.5") as cluster:
        (node,) = cluster.form().nodes
        old = cluster.record.config
        move(cluster, "3.6")
        cluster.settle()
        await_storage(cluster, "3.6")
        with node.client() as client:
            client.put("later", b"yes")
        cluster.back_up()
        node.power_off()
        node.wipe()
        # As it is until the member's turn ends.
        cluster.store.write(RECORD, documents.dump(replace(cluster.record, config=old)))
        move(cluster, wanted)
        node.start()
        cluster.settle(generation=2)
        with node.client() as client:
            assert client.get("later") and client.status().version == etcd(wanted).name


def test_the_log_of_a_later_minor_version_replays_onto_the_backup_from_before_it(tmp_path):
    with Cluster(tmp_path, size=1, version="3.5", backups=SHIPPED) as cluster:
        (node,) = cluster.form().nodes
        old = cluster.record.config
        move(cluster, "3.6")
        cluster.settle()
        await_storage(cluster, "3.6")
        shipped(cluster, put(cluster, "later"))
        node.power_off()
        node.wipe()
        for backup in list_backups(cluster.store):
            if backup.version != old.version:
                cluster.store.delete(backup.key)
        cluster.store.write(RECORD, documents.dump(replace(cluster.record, config=old)))
        node.start()
        cluster.settle(generation=2)
        assert has(cluster, "later") and f"etcd{old.version}" in cluster.record.restored.source


@pytest.mark.parametrize(("old", "new"), [("3.7", "3.6"), ("3.6", "3.5")])
def test_a_member_that_is_lost_in_a_downgrade_is_replaced(tmp_path, old, new):
    with Cluster(tmp_path, version=old) as cluster, cluster.form().writer() as writer:
        await_storage(cluster, old)
        node = cluster.followers[0]
        with node.client() as client:
            cluster.order(paused=True)
            cluster.until(lambda: all(n.status.state == "paused" for n in cluster.nodes))
            client.downgrade(new)
        cluster.until(lambda: states(cluster) == {(old, new, new)})
        node.power_off()
        node.wipe()
        move(cluster, new)
        cluster.order(paused=False)
        node.start()
        cluster.settle()
        assert {version for version, *_ in states(cluster)} == {new}
        writer.assert_nothing_lost()


def test_3_5_can_cancel_a_downgrade_that_it_does_not_show(tmp_path):
    def asked(series):
        """3.5 carries the request out, but never answers it."""
        with pytest.raises(EtcdError, match="timed out"), node.client() as client:
            client.downgrade(series)

    with Cluster(tmp_path, size=1, version="3.5") as cluster:
        (node,) = cluster.form().nodes
        asked("3.4")
        with node.client() as client, pytest.raises(Rejected, match="in progress"):
            assert client.status().downgrade_to == ""
            client.downgrade("3.4")
        asked("")
        with node.client() as client:
            client.downgrade("")
