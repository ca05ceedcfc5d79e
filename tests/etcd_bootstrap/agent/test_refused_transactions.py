"""A transaction that one member refuses and the others apply, with real agents and real etcd."""

import pytest

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import bolt
from tests.support import transactions
from tests.support.accidents import restore_from_nothing, shipped, told
from tests.support.cluster import QUICK, SHIPPED, Cluster
from tools.etcd import MAIN

OLD = "3.6" if MAIN == "3.7" else MAIN
long = pytest.mark.long


def prepared(cluster):
    with cluster.form().leader.client() as client:
        transactions.prepare(client)
        shipped(cluster)
        return client.status().revision


def value_on(node):
    with node.client() as client:
        return client.get("k").value


def swap_until_stopped(node):
    """The values that the member acknowledged, of at most ten."""
    acknowledged = []
    with node.client() as client:
        try:
            for number in range(10):
                value = b"swap %d" % number
                assert client.swap("k", value, client.get("k").revision)
                acknowledged.append(value)
        except EtcdError:
            pass
    return acknowledged


@pytest.mark.own_versions
def test_on_the_default_etcd_nothing_diverges(tmp_path):
    with Cluster(tmp_path, version=str(versions.DEFAULT), backups=SHIPPED) as cluster:
        prepared(cluster)
        members, (follower, _) = cluster.record.members, cluster.followers
        for shape in transactions.SHAPES:
            transactions.refuse(follower, shape)
        assert [value_on(node) for node in cluster.nodes] == [b"old"] * 3
        assert len(swap_until_stopped(follower)) == 10
        shipped(cluster)
        assert [value_on(node) for node in cluster.nodes] == [b"swap 9"] * 3
        assert cluster.record.members == members
        restore_from_nothing(cluster)
        assert value_on(follower) == b"swap 9"


@pytest.mark.parametrize(
    ("shape", "leads", "swapping"),
    [
        ("compacted", False, True),
        pytest.param("future", True, True, marks=long),
        pytest.param("forbidden", False, False, marks=long),
    ],
)
def test_the_odd_member_stops_and_the_history_says_what_only_it_had(
    tmp_path, shape, leads, swapping
):
    with Cluster(tmp_path, version=OLD, backups=SHIPPED, timeouts=QUICK) as cluster:
        agreed = prepared(cluster)
        differing = cluster.leader if leads else cluster.followers[0]
        member_id = differing.status.member_id
        transactions.refuse(differing, shape)
        swaps = swap_until_stopped(differing) if swapping else []

        event = told(cluster, f"{differing.name} stopped serving")
        assert not swaps or f"to {agreed + len(swaps)} may hold writes that no other" in event
        copy = cluster.root / "copy.db"
        copy.write_bytes(b"".join(cluster.archive.read(event.partition("the store, as ")[2])))
        kept = b"".join(value for _, value in bolt.items(copy, b"key"))
        assert all(value in kept for value in swaps) and b"refused" not in kept

        cluster.until(lambda: differing.status.member_id not in (0, member_id))
        cluster.settle()
        (value,) = {value_on(node) for node in cluster.nodes}
        with differing.client() as client:
            shipped(cluster, client.put("later", b"x"))
        restore_from_nothing(cluster)
        assert value_on(differing) == value and not cluster.record.restored.omission


@pytest.mark.parametrize(
    "shape",
    ["compacted", pytest.param("future", marks=long), pytest.param("forbidden", marks=long)],
)
def test_a_lone_member_is_restored_to_what_it_served(tmp_path, shape):
    with Cluster(tmp_path, size=1, version=OLD, backups=SHIPPED) as cluster:
        prepared(cluster)
        (node,) = cluster.nodes
        transactions.refuse(node, shape)
        with node.client() as client:
            shipped(cluster, client.put("later", b"x"))
        assert "may have refused a transaction" in told(cluster, "could not restore everything")
        restore_from_nothing(cluster)
        with node.client() as client:
            assert (client.get("k").value, client.get("later").value) == (b"old", b"x")


def test_reads_that_succeed_cost_no_snapshot(tmp_path):
    with Cluster(tmp_path, size=1, version=OLD, backups=SHIPPED) as cluster:
        revision = prepared(cluster)
        (node,) = cluster.nodes
        before = cluster.until(lambda: not node.status.log.trouble and node.status.last_backup)
        put = {"request_put": {"key": "k", "value": b"new"}}
        with node.client("app") as client:
            for read in ({"key": "k"}, {"key": "k", "revision": revision}):
                client.call("KV/Txn", {"success": [put, {"request_range": read}]})
        shipped(cluster)
        assert node.status.last_backup == before and len(cluster.store.entries("backups/")) == 1
