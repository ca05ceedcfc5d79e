"""Continuous backup, by real agents beside real etcd."""

import time
import urllib.request
import zlib
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import RecoveryPolicy
from etcd_bootstrap.formats.store_keys import PROOF
from etcd_bootstrap.net.grpc.protobuf import encode
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.accidents import (
    alter_log,
    catalog_of,
    checkpointed,
    chunks_of,
    flip_a_bit,
    has,
    lose_disks,
    put,
    restore_from_nothing,
    shipped,
)
from tests.support.cluster import QUICK, SHIPPED, UNMERGED, Cluster
from tools import release

DRILLING = replace(QUICK, drill=1.0)


def metrics(node):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(f"http://127.0.0.1:{node.machine.ports.health}/metrics").read().decode()
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("pulumi_etcd_"): float(value) for name, value in pairs}


@pytest.mark.unaided
def test_the_log_outlasts_leaders_and_a_silent_agent_and_is_replayed_unaided(tmp_path):
    with Cluster(tmp_path, backups=SHIPPED) as cluster, cluster.form().writer() as writer:
        shipped(cluster)
        writer.wait()
        first, early = cluster.leader, max(writer.acknowledged.values())
        first.power_off()
        writer.wait(10)
        first.start()
        cluster.settle()
        second = cluster.leader
        second.kill_agent()
        writer.wait(10)
        writer.stop()
        shipped(cluster, max(writer.acknowledged.values()))
        assert max(b.revision for b in list_backups(cluster.store)) <= early
        lose_disks(cluster.nodes)
        cluster.settle(generation=2)
        writer.assert_nothing_lost()
        assert cluster.record.restored.source.endswith(".replayed.db.gz")
        assert not cluster.record.restored.omission

        shipped(cluster, put(cluster, "in the next generation"))
        lose_disks(cluster.nodes)
        cluster.settle(generation=3)
        assert has(cluster, "in the next generation")


@pytest.mark.long
def test_an_idle_cluster_ships_nothing_and_a_store_that_was_down_misses_nothing(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=UNMERGED) as cluster:
        (node,) = cluster.form().nodes
        cluster.until(lambda: node.status.log and node.status.last_backup)
        time.sleep(2)
        assert chunks_of(cluster) == [] and metrics(node)["log_failing"] == 0

        away = cluster.store.path.rename(tmp_path / "away")
        with node.client() as client:
            client.put("early", b"x")
            time.sleep(1.5)
            between = time.time()
            revision = client.put("late", b"x")
        cluster.until(lambda: metrics(node).get("log_failing"))
        cluster.until(lambda: "the shipped log is behind" in node.log)  # Logged after it is served.
        away.rename(cluster.store.path)
        shipped(cluster, revision)
        blocks = [b for chunk in chunks_of(cluster) for b in chunks.read(cluster.archive, chunk)]
        assert [block.time < between for block in blocks] == [True, False]
        restore_from_nothing(cluster)
        assert has(cluster, "early") and has(cluster, "late")


@pytest.mark.unaided
def test_a_damaged_chunk_ends_the_replay_counts_as_loss_and_is_named(tmp_path):
    strict = RecoveryPolicy(max_loss=0.0)
    with Cluster(tmp_path, size=1, backups=SHIPPED, recovery=strict, timeouts=UNMERGED) as cluster:
        (node,) = cluster.form().nodes
        cluster.until(lambda: node.status.last_backup)
        for key in ("before", "within", "after"):
            shipped(cluster, put(cluster, key))
        node.power_off()
        damaged = chunks_of(cluster)[-2].key
        flip_a_bit(cluster.store.path / damaged)
        lose_disks([node])
        node.says("recovery.max_loss is 0")
        assert f"{damaged} is damaged" in node.status.sentence
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        assert [has(cluster, key) for key in ("before", "within", "after")] == [True, False, False]
        assert damaged in cluster.record.restored.omission


@pytest.mark.long
def test_a_named_backup_stays_that_snapshot(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        backup = cluster.form().back_up()
        shipped(cluster, put(cluster, "the accident"))
        cluster.order(restore=RestoreOrder(1, backup.key))
        cluster.settle(generation=2)
        assert not has(cluster, "the accident")


def test_a_drill_passes_and_one_that_fails_starts_a_new_chain(tmp_path):
    with Cluster(tmp_path, backups=SHIPPED, timeouts=DRILLING) as cluster:
        cluster.options["never_merge"] = "yes"
        leader = cluster.form().leader
        cluster.until(lambda: leader.status.proof and leader.status.proof.proved)
        assert metrics(leader)["restore_proved_timestamp_seconds"] > 0
        assert metrics(leader)["backup_interval_seconds"] == 6 * 3600

        # A log that is whole, and wrong.
        checkpointed(cluster, put(cluster, "right"))
        *_, chunk = alter_log(cluster.store, leader.status.proof.lineage, b"right", b"wrong")
        cluster.store.delete(PROOF)
        leader.says("the last restore drill failed")
        assert "and the cluster had" in leader.status.proof.reason
        assert metrics(leader)["restore_drill_failed"] == 1
        cluster.until(lambda: list_backups(cluster.store)[-1].index >= chunk.last)
        cluster.until(lambda: not leader.status.proof.failed)
        assert not [path for node in cluster.nodes for path in node.disk.glob("*drill*")]


def test_no_password_or_login_is_shipped_and_the_user_is_restored(tmp_path):
    account = encode({"name": (1, str), "password": (2, str)}, {"name": "u", "password": "sesame"})
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=UNMERGED) as cluster:
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "before"))
        with node.client() as client:
            client._channel.call("/etcdserverpb.Auth/UserAdd", account, 20)
        shipped(cluster, put(cluster, "after"))
        blocks = [b for chunk in chunks_of(cluster) for b in chunks.read(cluster.archive, chunk)]
        shipped_text = b"".join(zlib.decompress(block.packed) for block in blocks)
        assert b"sesame" not in shipped_text
        restore_from_nothing(cluster)
        with node.client() as client:
            assert client.call("Auth/UserList", {}).users == ("u",) and client.get("after")


def test_a_second_store_is_kept_current_and_its_trouble_is_told(tmp_path):
    second = DirectoryStore(tmp_path / "second")
    with Cluster(
        tmp_path, size=1, backups=replace(SHIPPED, copy_to=str(second.path)), timeouts=QUICK
    ) as cluster:
        (node,) = cluster.form().nodes
        node.says("backups.copy_to is behind (the store's folder")
        second.path.mkdir()
        cluster.until(lambda: node.status.last_backup)
        revision = put(cluster, "key")

        def ranges():
            return catalog_of(cluster, second).ranges

        cluster.until(lambda: ranges() and ranges()[-1].end.revision >= revision)
        cluster.until(lambda: not node.status.copy.trouble)


@pytest.mark.long
def test_a_full_database_is_shipped_and_replayed_as_etcd_applied_it(tmp_path):
    quota = {"quota-backend-bytes": str(4 << 20)}
    with Cluster(tmp_path, size=1, backups=SHIPPED, flags=quota) as cluster:
        (node,) = cluster.form().nodes
        cluster.until(lambda: node.status.last_backup)
        with node.client() as client:
            with pytest.raises(EtcdError, match="space exceeded"):
                for number in range(100):
                    client.put(f"big/{number}", bytes(200_000))
                    time.sleep(0.05)
            client.delete("big/0")
            shipped(cluster)
            before = [kv.key for kv in client.get_prefix("big/")]
        restore_from_nothing(cluster)
        with node.client() as client:
            assert [kv.key for kv in client.get_prefix("big/")] == before


@pytest.mark.long
def test_a_log_that_etcd_has_purged_is_mended_by_a_backup(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "before"))
        node.kill_agent()
        with node.client() as client:
            for _ in range(70):
                client.put("big", bytes(1_000_000))
        for file in node.disk.glob("etcd/member/*wal/0000000000000000-*.wal"):
            file.unlink()
        node.start()
        cluster.settle()
        shipped(cluster, put(cluster, "after"))
        assert len(catalog_of(cluster).ranges) == 2


@pytest.mark.long
def test_a_chunk_that_goes_missing_is_noticed_and_mended(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        cluster.form().until(lambda: list_backups(cluster.store))
        shipped(cluster, put(cluster, "first"))
        for chunk in chunks_of(cluster):
            cluster.store.delete(chunk.key)
        shipped(cluster, put(cluster, "second"))
        assert len(list_backups(cluster.store)) == 2


@pytest.mark.long
@pytest.mark.own_versions
def test_shipping_waits_until_every_agent_can_replay_the_log(tmp_path):
    with Cluster(tmp_path, version=release.ETCD, backups=SHIPPED) as cluster:
        old, *new = (cluster.add() for _ in range(3))
        old.released = True
        for node in cluster.nodes:
            node.start()
        cluster.until(lambda: all(node.status.serving for node in cluster.nodes))
        with cluster.leader.client() as client:
            client.move_leader(new[0].status.member_id)
        revision = put(cluster, "key")
        new[0].says(f"{old.name} must first change to an agent that can replay")
        assert chunks_of(cluster) == []
        old.kill_agent()
        old.released = False
        old.start()
        shipped(cluster, revision)


@pytest.mark.long
def test_the_chunks_of_a_minute_that_is_over_are_merged_and_replay_the_same(tmp_path):
    with Cluster(tmp_path, backups=SHIPPED, timeouts=QUICK) as cluster:
        cluster.form()
        for key in "abcd":
            shipped(cluster, put(cluster, key))
        for node in cluster.nodes:
            node.set_clock(120)
        # The writes may have fallen into two minutes.
        cluster.until(lambda: 0 < len(chunks_of(cluster)) <= 2)
        restore_from_nothing(cluster)
        assert all(has(cluster, key) for key in "abcd")
