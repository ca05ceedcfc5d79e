"""What a survivor has only in its log, with real agents and real etcd."""

import contextlib
import hashlib

import pytest

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.recovery.start_plans import REVISION_STEP
from tests.support.cluster import Cluster

LAGGING = {"backend-batch-interval": "1h"}
"""So that a kill always finds the database behind the log."""


def keys(node):
    with node.client() as client:
        assert client.has_quorum(20)
        return client.get_prefix(""), client.status().revision


def digests(folder):
    paths = [folder / "member/snap/db", *sorted(folder.glob("member/wal/*.wal"))]
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]


def strand(cluster, count):
    """Leave the leader with writes that no other member has, and turn every machine off."""
    leader, followers = cluster.leader, cluster.followers
    leader.kill_agent()
    with leader.client() as client:
        client.put("committed", b"1")
        for node in followers:
            node.power_off()
        for number in range(count):
            with contextlib.suppress(EtcdError):
                client.put(f"stranded/{number}", b"1", timeout=0.03)
    logs = list(leader.disk.glob("etcd/member/wal/*.wal"))
    cluster.until(lambda: any(b"stranded/" in log.read_bytes() for log in logs))
    leader.power_off()
    return leader, followers


def reads_its_log(node):
    disk_state = node.disk / "etcd/member/ledger.json"
    node.cluster.until(lambda: documents.load(DiskState, disk_state.read_bytes()).log)


def restore(cluster):
    """On an order, which the tests' etcd 3.4 needs."""
    cluster.order(restore=RestoreOrder(1))


@pytest.mark.unaided
def test_with_two_disks_lost_under_a_writer_every_acknowledged_write_returns(tmp_path):
    with Cluster(tmp_path, flags=LAGGING) as cluster, cluster.form().writer(interval=0) as writer:
        leader, (survivor, first) = cluster.leader, cluster.followers
        first.power_off()  # So every acknowledged write is on both of the others.
        writer.wait(100)
        for node in (survivor, leader):
            node.kill_agent()
        for node in (survivor, leader):
            node.kill_etcd()
        writer.stop()
        for node in (leader, first):
            node.wipe()
        for node in cluster.nodes:
            node.start()
        cluster.settle(generation=2)
        writer.assert_nothing_lost()
        restored = survivor.status.restored
        assert restored.source == f"member {survivor.name}"
        assert restored.uncommitted > 0 and not restored.omission
        assert keys(survivor) == keys(leader) == keys(first)
        assert keys(survivor)[1] == REVISION_STEP
        assert not list(survivor.disk.glob("*replayed*"))


@pytest.mark.long
def test_a_tail_is_taken_from_files_that_stay_as_they_were(tmp_path):
    with Cluster(tmp_path) as cluster:
        survivor, others = strand(cluster.form(), 3)
        restore(cluster)
        reads_its_log(survivor.start())
        before = digests(survivor.disk / "etcd")
        survivor.kill_agent()  # Between reading its log and replaying it.
        for node in others:
            node.wipe()
        for node in cluster.nodes:
            node.start()
        cluster.settle(generation=2)
        stranded = [kv for kv in keys(others[0])[0] if kv.key.startswith(b"stranded/")]
        assert len(stranded) == survivor.status.restored.uncommitted > 0
        assert [digests(folder) for folder in survivor.disk.glob("set-aside/*")] == [before]


def depose(cluster):
    """The leader is left with a long tail, and the others go on to one write of their own."""
    deposed, others = strand(cluster.form(), 10)
    for node in others:
        node.start()
    stored = cluster.store.path / f"status/{others[0].name}.json"
    cluster.until(lambda: all(node.status.serving for node in others))
    cluster.until(lambda: documents.load(Status, stored.read_bytes()).serving)
    with others[0].client() as client:
        client.put("acknowledged", b"1")
        client.put("next", b"1")
    for node in others:
        node.power_off()
    return deposed, others


def test_a_deposed_leaders_tail_does_not_outbid_its_successors_writes(tmp_path):
    with Cluster(tmp_path) as cluster:
        deposed, (successor, lost) = depose(cluster)
        for status in cluster.store.entries("status/"):  # So only the other survivor can tell.
            cluster.store.delete(status.key)
        lost.wipe()
        restore(cluster)
        reads_its_log(deposed.start())
        for node in (successor, lost):
            node.start()
        cluster.settle(generation=2)
        assert [kv.key for kv in keys(deposed)[0]][:2] == [b"acknowledged", b"committed"]
        assert "replaying only what is committed" in deposed.log


@pytest.mark.long
def test_a_status_shows_that_the_only_survivor_was_deposed(tmp_path):
    with Cluster(tmp_path) as cluster:
        deposed, others = depose(cluster)
        restore(cluster)
        for node in others:
            node.wipe()
        for node in cluster.nodes:
            node.start()
        cluster.settle(generation=2)
        assert [kv.key for kv in keys(deposed)[0]] == [b"committed"]
        assert "reached term" in deposed.status.restored.omission


@pytest.mark.long
def test_released_agents_plan_the_restore_and_stage_the_same_data(tmp_path):
    with Cluster(tmp_path) as cluster:
        first = cluster.form().nodes[0]
        if cluster.leader is first:  # The first by name plans.
            with first.client() as client:
                client.move_leader(cluster.nodes[1].status.member_id, 20)
            cluster.until(lambda: cluster.leader is not first)
        survivor, others = strand(cluster, 3)
        restore(cluster)
        for node in others:
            node.wipe()
            node.released = True
        for node in cluster.nodes:
            node.start()
        # Not `settle`: if a released agent leads, nothing tells the new one that there is a backup.
        cluster.until(
            lambda: all(n.status.serving and n.status.generation == 2 for n in cluster.nodes)
        )
        assert "will start generation 2" in first.log
        assert keys(survivor) == keys(others[0]) == keys(others[1])
        assert any(kv.key.startswith(b"stranded/") for kv in keys(first)[0])


@pytest.mark.long
def test_with_a_damaged_log_the_database_is_restored_and_the_report_says_so(tmp_path):
    with Cluster(tmp_path) as cluster:
        survivor, others = strand(cluster.form(), 3)
        restore(cluster)
        reads_its_log(survivor.start())
        (log,) = survivor.disk.glob("etcd/member/wal/*.wal")
        log.write_bytes(log.read_bytes().replace(b"stranded/", b"strandex/", 1))
        for node in others:
            node.wipe()
            node.start()
        cluster.settle(generation=2)
        assert [kv.key for kv in keys(survivor)[0]] == [b"committed"]
        assert "the log is damaged at byte" in survivor.status.restored.omission
