"""What a restore will not believe or give up, with real agents and real etcd."""

import socket
import time
from dataclasses import replace

import pytest

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.orders import NOTHING, RestoreOrder
from etcd_bootstrap.formats.record import Ending
from etcd_bootstrap.formats.settings import BackupPolicy, RecoveryPolicy, Timeouts, Topology
from etcd_bootstrap.formats.store_keys import RECORD
from etcd_bootstrap.stores.statuses import read_statuses
from tests.support.accidents import has, lose_disks, put
from tests.support.cluster import Cluster

HOUR = 3600
UNSCHEDULED = BackupPolicy(interval=0)


def formed(cluster):
    cluster.options["heartbeat"] = "0.1"
    return cluster.form()


def published(cluster, revision, names=None):
    def all_have():
        return all(s.revision >= revision for s in read_statuses(cluster.store, names))

    cluster.until(all_have)


def renamed(cluster, backup, keep=False, **changes):
    other = replace(backup, **changes)
    cluster.store.write(other.key, cluster.store.read(backup.key).data)
    if not keep:
        cluster.store.delete(backup.key)
    return other


@pytest.mark.long
@pytest.mark.unaided
def test_members_that_the_platform_denies_are_alive_while_their_statuses_advance(tmp_path):
    patience = Timeouts(not_found=15.0, gather=1.0)
    with Cluster(tmp_path, topology=Topology.ELASTIC, timeouts=patience) as cluster:
        put(formed(cluster), "key")
        cut_off, leader, other = cluster.followers[0], cluster.leader, cluster.followers[1]
        cluster.world = replace(
            cluster.world, denied=(leader.machine.storage_id, other.machine.storage_id)
        )
        cluster.publish()
        # Its etcd is as good as cut off too: it cannot start.
        cut_off.power_off()
        (cut_off.home / "cut").touch()
        with socket.create_server(("127.0.0.1", cut_off.machine.ports.peer)):
            cut_off.start()
            until = time.monotonic() + 3 * patience.not_found
            while time.monotonic() < until:
                assert cluster.record.live
                time.sleep(0.2)
            with leader.client() as client:
                client.put("meanwhile", b"x")
            # The same word from the platform is believed once they fall silent.
            leader.power_off()
            other.power_off()
            cluster.until(lambda: not cluster.record.live or cluster.record.generation == 2)


@pytest.mark.unaided
def test_an_old_backup_is_restored_unasked_only_if_it_lacks_nothing(tmp_path):
    with Cluster(tmp_path, size=1, backups=UNSCHEDULED) as cluster:
        published(cluster, put(formed(cluster), "old"))
        backup = cluster.back_up()
        cluster.order(backup=0)
        renamed(cluster, backup, time=backup.time - 23 * HOUR)
        lose_disks(cluster.nodes)
        cluster.settle(generation=2)

        put(cluster, "restored")
        backup = cluster.back_up()
        cluster.order(backup=0)
        renamed(cluster, backup, time=backup.time - 23 * HOUR)
        put(cluster, "new")
        published(cluster, put(cluster, "newer"))
        for _ in range(2):  # The evidence outlasts the statuses of the agents that come after.
            lose_disks(cluster.nodes)
            cluster.nodes[0].says("which lacks 2 revisions in 23 h, and what was written after")
            cluster.until(lambda: "lacks" in read_statuses(cluster.store)[0].sentence)
        failure = cluster.nodes[0].status.failure
        assert "recovery.max_loss is 30 min: run `pulumi-etcd restore` to accept" in failure
        cluster.order(restore=RestoreOrder(2))
        cluster.settle(generation=3)
        assert (has(cluster, "old"), has(cluster, "new")) == (True, False)


@pytest.mark.unaided
@pytest.mark.long
def test_a_survivor_that_was_down_for_too_long_is_not_restored_unasked(tmp_path):
    with Cluster(tmp_path, backups=UNSCHEDULED) as cluster:
        published(cluster, put(formed(cluster), "old"))
        survivor = cluster.followers[0]
        others = [node for node in cluster.nodes if node is not survivor]
        survivor.power_off()
        (last,) = read_statuses(cluster.store, [survivor.name])
        month = 30 * 24 * HOUR
        long_ago = replace(last.reached, time=last.time - month, seen=last.time - month)
        aged = replace(last, time=last.time - month, reached=long_ago)
        cluster.store.write(f"status/{survivor.name}.json", documents.dump(aged))
        with cluster.leader.client() as client:
            published(cluster, client.put("new", b"x"), [node.name for node in others])
        lose_disks(others)
        survivor.start().says(f"member {survivor.name}, which lacks 1 revision")
        assert "in 30 days" in survivor.status.failure
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        restored = survivor.status.restored
        assert has(cluster, "old") and restored.time - restored.data_time > month - HOUR


@pytest.mark.unaided
def test_an_order_that_nobody_gave_and_stray_backups_are_ignored_and_reported(tmp_path):
    with Cluster(tmp_path, size=1, backups=UNSCHEDULED) as cluster:
        (node,) = formed(cluster).nodes
        empty = cluster.back_up()
        put(cluster, "key")
        pid = node.etcd_pid
        ending = Ending("an operator ordered a restore", RestoreOrder(1, NOTHING, force=True))
        cluster.store.write(RECORD, documents.dump(replace(cluster.record, ending=ending)))
        node.says("the record cited an order to restore that nobody gave")
        cluster.until(lambda: cluster.record.live)
        assert node.etcd_pid == pid

        foreign = renamed(cluster, empty, keep=True, revision=1000, lineage=tag("another"))
        stray = renamed(cluster, empty, generation=9)
        good = cluster.back_up()
        lose_disks(cluster.nodes)
        cluster.settle(generation=2)
        assert node.status.restored.source == good.key and has(cluster, "key")
        node.says(f"{stray.key} is restored only by name, as the cluster has reached only gen")
        cluster.order(restore=RestoreOrder(2, foreign.key))
        cluster.settle(generation=3)
        assert not has(cluster, "key")


@pytest.mark.unaided
@pytest.mark.long
def test_successors_that_boot_far_apart_restore_together_and_once(tmp_path):
    patience = Timeouts(gather=5.0)
    with Cluster(tmp_path, topology=Topology.ELASTIC, timeouts=patience) as cluster:
        put(cluster.form(), "key")
        cluster.back_up()
        for node in list(cluster.nodes):
            cluster.terminate(node)
        successors = [cluster.add() for _ in range(3)]
        for count, node in enumerate(successors[:2], 1):
            node.start().says(f"{count} of 3 machines are here")
            time.sleep(1.2 * patience.gather)
            assert cluster.record.start_plan is None
        successors[2].start()
        cluster.settle(generation=2)
        assert all(member.founder for member in cluster.record.members) and has(cluster, "key")
        assert cluster.log.count("will start the cluster from") == 1


@pytest.mark.unaided
@pytest.mark.parametrize("max_loss", [HOUR, pytest.param(0.0, marks=pytest.mark.long)])
def test_when_every_database_is_damaged_no_timer_is_waited_for(tmp_path, max_loss):
    patience = Timeouts(trial=HOUR, gather=HOUR)
    options = {"backups": UNSCHEDULED, "recovery": RecoveryPolicy(max_loss=max_loss)}
    with Cluster(tmp_path, timeouts=patience, **options) as cluster:
        put(formed(cluster), "old")
        cluster.back_up()
        published(cluster, put(cluster, "new"))
        for node in cluster.nodes:
            node.power_off()
        for node in cluster.nodes:
            with open(node.disk / "etcd/member/snap/db", "r+b") as file:
                file.write(bytes(16384))
            node.start()
        if not max_loss:
            cluster.nodes[0].says("run `pulumi-etcd restore` to accept that")
            cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        assert has(cluster, "old")


def test_a_restore_goes_on_when_what_it_replaces_cannot_be_copied(tmp_path):
    with Cluster(tmp_path, size=1, backups=UNSCHEDULED) as cluster:
        (node,) = cluster.form().nodes
        put(cluster, "key")
        (tmp_path / "store/backups").symlink_to(tmp_path / "nowhere")
        cluster.order(restore=RestoreOrder(1, NOTHING))
        cluster.settle(generation=2)
        assert "to the store (last try: " in node.log and not list_backups(cluster.store)
        assert list(node.disk.glob("set-aside/*/member/snap/db"))
