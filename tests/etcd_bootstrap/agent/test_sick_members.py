"""Members that run, and yet are frozen, slow, wrong or short of room. Real agents and real etcd."""

import contextlib
import json
import os
import signal
import threading
import urllib.request

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.history import History
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import Timeouts
from etcd_bootstrap.formats.store_keys import HISTORY
from etcd_bootstrap.host import files
from tests.support.cluster import Cluster
from tests.support.tampering import flip_bit_in_use, write

VALUE = b"a value that is found only here: 0"
CORRUPT = {"action": 1, "alarm": 2}
MIB = 1 << 20


def history(cluster):
    return "\n".join(
        e.text for e in documents.load(History, cluster.store.read(HISTORY).data).events
    )


@pytest.mark.parametrize("size", [1, pytest.param(3, marks=pytest.mark.long)])
def test_a_frozen_etcd_is_restarted_and_the_history_says_why(tmp_path, size):
    with Cluster(tmp_path, size=size, timeouts=Timeouts(frozen=6.0)) as cluster:
        node = cluster.form().nodes[-1]
        pid, member = node.etcd_pid, node.status.member_id
        os.kill(pid, signal.SIGSTOP)
        cluster.until(lambda: node.etcd_pid not in (0, pid))
        cluster.settle()
        assert node.status.member_id == member
        cluster.until(lambda: "made progress for 6 s (it last logged: " in history(cluster))


@pytest.mark.long
def test_an_etcd_that_only_lacks_a_quorum_is_not_restarted(tmp_path):
    with Cluster(tmp_path, timeouts=Timeouts(frozen=6.0, trial=12.0)) as cluster:
        node, *_ = cluster.form().nodes
        for each in cluster.nodes:
            each.power_off()
        node.start().says("there is no quorum yet")
        pid = cluster.until(lambda: node.etcd_pid)
        cluster.until(lambda: node.status.time - node.status.since > 15)
        assert node.etcd_pid == pid and "restarting" not in node.log


@contextlib.contextmanager
def slowed(pid):
    """It runs for 10 ms in every 410."""
    done = threading.Event()

    def throttle():
        while not done.wait(0.01):
            os.kill(pid, signal.SIGSTOP)
            done.wait(0.4)
            os.kill(pid, signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.long
def test_a_slow_leader_hands_over_and_says_that_it_is_slow(tmp_path):
    # So long a timeout that etcd does not elect another by itself.
    with Cluster(tmp_path, flags={"election-timeout": "5000"}) as cluster:
        node = cluster.form().leader
        with slowed(node.etcd_pid):
            cluster.until(lambda: "was slow, and gave the leadership to" in history(cluster))
            cluster.until(lambda: cluster.leader is not node)
            node.says("my etcd is slow")


@pytest.mark.long
def test_a_wrong_member_that_is_left_to_a_person_gets_no_clients(tmp_path):
    with Cluster(tmp_path, size=5) as cluster:
        first, second, sound, _ = cluster.form().followers
        write(cluster, ["key"], VALUE)
        cluster.back_up()
        for node in (first, second):
            flip_bit_in_use(node, VALUE)
        cluster.back_up()
        for node in (first, second):
            node.says("clients are sent elsewhere")
            with pytest.raises(urllib.error.HTTPError, match="503"):
                urllib.request.urlopen(f"http://127.0.0.1:{node.machine.ports.health}/health")
        urllib.request.urlopen(f"http://127.0.0.1:{sound.machine.ports.health}/health").close()
        rest = sorted(node.name for node in cluster.nodes if node not in (first, second))
        cluster.until(lambda: json.loads((tmp_path / "registered").read_text() or "[]") == rest)
        assert "more than one member" in cluster.progress().reason


@pytest.mark.parametrize("wrong_leader", [False, pytest.param(True, marks=pytest.mark.long)])
def test_an_alarm_against_a_sound_member_ends_once_every_member_agrees(tmp_path, wrong_leader):
    with Cluster(tmp_path) as cluster:
        leader, sound = cluster.form().leader, cluster.followers[0]
        write(cluster, ["key"], VALUE)
        member, wrong = sound.status.member_id, leader.status.member_id
        if wrong_leader:
            cluster.back_up()
            flip_bit_in_use(leader, VALUE)
        with leader.client() as client:
            client.call("Maintenance/Alarm", {**CORRUPT, "memberID": member})
        cluster.until(lambda: "so CORRUPT ends" in cluster.log)
        cluster.until(lambda: (wrong in cluster.record.removed) == wrong_leader)
        cluster.settle()
        write(cluster, ["writes are taken again"])
        assert sound.status.member_id == member


@pytest.mark.long
def test_a_restore_brings_no_alarm_back(tmp_path):
    with Cluster(tmp_path, size=1) as cluster:
        (node,) = cluster.form().nodes
        with node.client() as client:
            client.call("Maintenance/Alarm", {**CORRUPT, "memberID": node.status.member_id})
        node.says("no other member can be compared")
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        cluster.until(lambda: not node.status.alarms)
        write(cluster, ["writes are taken again"])


@pytest.mark.long
def test_a_voter_that_was_added_by_hand_is_named_and_a_restore_ends_it(tmp_path):
    with Cluster(tmp_path, size=1) as cluster:
        (node,) = cluster.form().nodes
        write(cluster, ["key"], VALUE)
        with node.client() as client:
            client.add("https://127.0.0.1:1", learner=False)
        node.says("added by hand has never started (https://127.0.0.1:1)")
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        with node.client() as client:
            assert client.get("key").value == VALUE


def fill_with_history(node, share, quota):
    with node.client() as client:
        while client.status().db_in_use < share * quota:
            revision = client.put("one key", os.urandom(20_000))
    return revision


def test_a_burst_of_writes_is_compacted_before_it_fills_the_quota(tmp_path):
    flags = {"quota-backend-bytes": str(16 * MIB), "auto-compaction-retention": "1h"}
    with Cluster(tmp_path, size=1, flags=flags) as cluster:
        (node,) = cluster.form().nodes
        revision = fill_with_history(node, 0.72, 16 * MIB)
        with node.client() as client:
            cluster.until(lambda: client.is_compacted(1))
            assert not client.is_compacted(revision - 50) and not client.status().alarms


@pytest.mark.long
def test_defragmenting_waits_for_room_and_says_so(tmp_path):
    with Cluster(tmp_path, size=1, flags={"quota-backend-bytes": str(16 * MIB)}) as cluster:
        (node,) = cluster.form().nodes
        files.write(node.home / "free", str(2 * MIB).encode())
        revision = fill_with_history(node, 0.82, 16 * MIB)
        with node.client() as client:
            client.compact(revision)
            cluster.until(lambda: client.put("x", b"") and "no room to" in node.status.sentence)
        assert "defragmenting:" not in node.log
        (node.home / "free").unlink()
        cluster.until(lambda: 0 < node.status.db_size < 4 * MIB)
