"""A power cut just after a member has been sent the leader's database."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_bootstrap.etcd.files import bolt, received
from tests.support.cluster import Cluster

ENTRIES = 6000
"""etcd keeps 5,000 for a member that lags, and otherwise sends its database."""


def test_a_rename_that_a_power_cut_has_undone_loses_no_write(tmp_path):
    with Cluster(tmp_path, flags={"snapshot-count": "500"}) as cluster:
        node, leader = cluster.form().followers[0], cluster.leader
        member_id, database = node.status.member_id, node.disk / "etcd/member/snap/db"
        node.power_off()
        os.link(database, old := node.disk / "old.db")

        def write(_):
            with leader.client() as client:
                return max(client.put("key", b"value") for _ in range(ENTRIES // 8))

        with ThreadPoolExecutor(8) as pool:
            revision = max(pool.map(write, range(8)))
        node.start()
        cluster.until(lambda: not database.samefile(old))
        cluster.settle()
        for member in cluster.nodes:
            member.power_off()
        index = max(path.stem[-16:] for path in database.parent.glob("*.snap"))
        database.rename(database.with_name(f"{index}.snap.db"))
        old.rename(database)
        for member in cluster.nodes:
            member.start()
        cluster.settle()
        with node.client() as client:
            assert (node.status.member_id, client.get("key").revision) == (member_id, revision)


@pytest.mark.parametrize(
    ("snapshots", "applied"),
    [([7, 9], 20), ([5], 20), ([7], 6)],
    ids=["a later snapshot", "one that raft has ignored", "one that etcd will install"],
)
def test_any_other_received_database_is_left_alone(tmp_path, monkeypatch, snapshots, applied):
    monkeypatch.setattr(bolt, "consistent_index", lambda _: applied)
    for name in (f"{7:016x}.snap.db", *(f"{2:016x}-{index:016x}.snap" for index in snapshots)):
        (tmp_path / name).touch()
    (tmp_path / "db").write_text("in use")
    received.finish_installing(tmp_path / "db")
    assert (tmp_path / "db").read_text() == "in use"
