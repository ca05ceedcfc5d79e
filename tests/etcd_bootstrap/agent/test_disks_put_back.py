"""Disks that are put back from snapshots, with real agents and real etcd."""

import pytest

from etcd_bootstrap.formats.orders import NEWEST, RestoreOrder
from tests.support.cluster import Cluster
from tests.support.tampering import outgrow_snapshots, roll_back, snapshot, write


def age(cluster, nodes):
    """Take a snapshot of each, and then move on from it."""
    for node in nodes:
        snapshot(node)
        cluster.settle()
    write(cluster, ["later"])
    outgrow_snapshots(cluster, nodes)


def power_cut(cluster, put_back_meanwhile=()):
    for node in cluster.nodes:
        node.power_off()
    for node in put_back_meanwhile:
        roll_back(node)
        (node.home / "etcd.log").unlink()


def never_ran(node):
    return not (node.home / "etcd.log").exists()


def all_have_the_later_write(cluster):
    for node in cluster.nodes:
        with node.client() as client:
            assert client.get("later")


def test_it_does_not_vote_even_to_make_a_quorum_and_rejoins_once_the_others_serve(tmp_path):
    with Cluster(tmp_path) as cluster:
        node, early, late = cluster.form().nodes
        age(cluster, [node])
        kept, member = [other.status.member_id for other in (early, late)], node.status.member_id
        power_cut(cluster, [node])
        early.start()
        node.start().says("my disk was rolled back to an earlier state, so I do not vote")
        assert never_ran(node) and not (node.disk / "set-aside").exists()
        late.start()
        cluster.settle()
        assert node.status.member_id != member and list(node.disk.glob("set-aside/*/member/wal"))
        assert [other.status.member_id for other in (early, late)] == kept
        all_have_the_later_write(cluster)


@pytest.mark.long
def test_peers_tell_while_the_store_is_down(tmp_path):
    with Cluster(tmp_path) as cluster:
        node = cluster.form().followers[0]
        age(cluster, [node])
        cluster.store.path.rename(tmp_path / "away")
        node.power_off()
        roll_back(node)
        (node.home / "etcd.log").unlink()
        node.start()
        cluster.until(lambda: list(node.disk.glob("set-aside/*")))
        assert never_ran(node) and "my disk was rolled back" in node.log
        (tmp_path / "away").rename(cluster.store.path)
        cluster.settle()


@pytest.mark.long
@pytest.mark.parametrize("count", [2, 3])
def test_when_most_are_put_back_none_is_given_up_and_a_restore_takes_the_newest(tmp_path, count):
    with Cluster(tmp_path) as cluster:
        nodes = cluster.form().nodes[:count]
        age(cluster, nodes)
        if count == 3:
            cluster.back_up()
        power_cut(cluster, nodes)
        for node in cluster.nodes:
            node.start()
        for node in nodes:
            node.says("too few members are whole for a quorum: run `pulumi-etcd restore`")
            assert never_ran(node) and not (node.disk / "set-aside").exists()
        cluster.order(restore=RestoreOrder(1, NEWEST))
        cluster.settle(generation=2)
        all_have_the_later_write(cluster)


@pytest.mark.long
def test_power_cuts_under_a_writer_raise_no_alarm_and_etcd_starts_with_the_store_down(tmp_path):
    with Cluster(tmp_path) as cluster, cluster.form().writer(interval=0.005) as writer:
        members = cluster.record.members
        for last in (False, False, True):
            writer.wait(400)
            power_cut(cluster)
            if last:
                cluster.store.path.rename(tmp_path / "away")
            for node in cluster.nodes:
                node.start()
            cluster.until(lambda: all(node.etcd_pid for node in cluster.nodes))
            writer.wait()
        (tmp_path / "away").rename(cluster.store.path)
        cluster.settle()
        assert cluster.record.members == members and "put back" not in cluster.log
        writer.assert_nothing_lost()
