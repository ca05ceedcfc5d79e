"""Members that are slow, hung or unlucky, with real agents and real etcd."""

import contextlib
import itertools
import os
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import Timeouts, Topology
from tests.support.cluster import Cluster

ELASTIC = {"topology": Topology.ELASTIC, "can_replace": True}


def change_a_setting(cluster):
    cluster.publish(etcd=replace(cluster.settings.etcd, flags={"max-txn-ops": "256"}))


def on_trial(cluster, node):
    """It has stopped its etcd for new settings, and its agent is away before it starts it."""
    node.kill_agent()
    node.start(die="before Start")
    change_a_setting(cluster)
    cluster.until(lambda: node.agent.poll() is not None)
    node.kill_agent()


@contextlib.contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def assert_the_roll_ends(cluster, writer):
    cluster.until(lambda: cluster.progress().done or "halted" in cluster.log)
    assert "reverting" not in cluster.log
    cluster.settle()
    writer.wait()
    writer.assert_nothing_lost()


def test_a_roll_goes_on_when_the_member_on_trial_is_killed_twice(tmp_path):
    with Cluster(tmp_path) as cluster, cluster.form().writer() as writer:
        node = cluster.followers[0]
        on_trial(cluster, node)
        # With nobody to talk to, its etcd cannot pass the trial before it is killed.
        with frozen(*(other.etcd_pid for other in cluster.nodes if other is not node)):
            node.start()
            for _ in range(2):
                node.says("there is no quorum yet")
                cluster.until(lambda: node.etcd_pid)
                node.kill_etcd()
        assert_the_roll_ends(cluster, writer)


@contextlib.contextmanager
def small_disk(folder):
    options = "size=200m,nr_inodes=100"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """Of inodes too: etcd has set space aside, with which it may get by for a while."""
    with contextlib.suppress(OSError), open(folder / "junk", "wb", buffering=0) as junk:
        while True:
            junk.write(bytes(1 << 20))
    with contextlib.suppress(OSError):
        for number in itertools.count():
            (folder / f"junk-{number}").touch()


@pytest.mark.long
def test_a_disk_that_fills_on_trial_is_named_and_the_roll_goes_on_once_there_is_room(tmp_path):
    with Cluster(tmp_path) as cluster, contextlib.ExitStack() as disks:
        for node in [cluster.add() for _ in range(3)]:
            disks.enter_context(small_disk(node.disk))
            node.start()
        cluster.settle()
        with cluster.writer() as writer:
            node = cluster.followers[0]
            on_trial(cluster, node)
            fill(node.disk)
            node.start()
            cluster.until(lambda: cluster.progress().failed)
            reason = cluster.progress().reason
            assert "no space left" in reason.lower() and "settings" not in reason
            for junk in node.disk.glob("junk*"):
                junk.unlink()
            assert_the_roll_ends(cluster, writer)


def traffic(pid):
    counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counts["read_bytes"]) + int(counts["write_bytes"])


def slow_disk(cluster, node, seconds):
    """Its etcd waits after each few megabytes, until it has waited for so long in all."""
    pid, seen = cluster.until(lambda: node.etcd_pid), 0
    while seconds > 0:
        assert node.etcd_pid == pid and not node.status.serving, f"{seconds} s too soon"
        with frozen(pid):
            if traffic(pid) > seen + (5 << 20):
                seen, seconds = traffic(pid), seconds - 2
                time.sleep(2)
        time.sleep(0.001)


@pytest.mark.long
def test_members_that_load_or_copy_for_longer_than_the_timeouts_are_waited_for(tmp_path):
    with Cluster(tmp_path, can_replace=True) as cluster:
        with cluster.form().leader.client() as client:
            for number in range(250):
                client.put(f"key-{number}", os.urandom(1 << 20))
        node = cluster.followers[0]
        on_trial(cluster, node)
        for path in filter(Path.is_file, node.disk.rglob("*")):
            with open(path) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        node.start()
        cluster.publish(timeouts=Timeouts(trial=10.0, broken=15.0))
        slow_disk(cluster, node, 20)
        cluster.until(lambda: node.status.serving)
        cluster.publish(timeouts=Timeouts())
        cluster.settle()
        assert "reverting" not in cluster.log and not cluster.requests("replace")

        node.power_off()
        node.wipe()
        node.start().says("learner")
        cluster.publish(timeouts=Timeouts(broken=15.0))
        slow_disk(cluster, node, 20)
        cluster.settle()
        assert not cluster.requests("replace")


@pytest.mark.long
def test_a_learner_that_hangs_loses_its_machine(tmp_path):
    with Cluster(tmp_path, can_replace=True) as cluster:
        node = cluster.form().followers[0]
        node.power_off()
        node.wipe()
        node.start(die="before Start")
        cluster.until(lambda: node.agent.poll() is not None)
        with frozen(*(other.etcd_pid for other in cluster.nodes if other is not node)):
            node.start()
            os.kill(cluster.until(lambda: node.etcd_pid), signal.SIGSTOP)
        cluster.until(lambda: sum(other.status.serving for other in cluster.nodes) == 2)
        cluster.publish(timeouts=Timeouts(broken=8.0))
        assert cluster.until(lambda: cluster.requests("replace")) == [node.name]


@pytest.mark.long
def test_replacements_stop_after_three_new_machines_until_an_operator_resumes(tmp_path):
    with Cluster(tmp_path, **ELASTIC) as cluster:
        node = cluster.form().followers[0]
        node.power_off()
        cluster.publish(timeouts=Timeouts(broken=2.0))
        for _ in range(3):
            cluster.until(lambda node=node: node.name in cluster.requests("replace"))
            cluster.terminate(node)
            node = cluster.add()
            coordinator = cluster.leader
            coordinator.kill_agent()
            coordinator.start()
        cluster.until(lambda: cluster.progress().failed)
        assert "3 new ones in a row have not served" in cluster.progress().reason
        assert node.name not in cluster.requests("replace")

        cluster.order(paused=False)
        cluster.until(lambda: node.name in cluster.requests("replace"))
        cluster.publish(timeouts=Timeouts())
        cluster.terminate(node)
        cluster.add().start()
        cluster.settle()
        cluster.until(lambda: not cluster.record.replaced)


@pytest.mark.long
def test_only_an_elastic_disk_whose_writes_the_store_lacks_keeps_its_machine(tmp_path):
    with Cluster(tmp_path, **ELASTIC) as cluster:
        backup = cluster.form().back_up()
        with cluster.leader.client() as client:
            client.put("after the backup", b"copied to the store by the restore")
        cluster.order(restore=RestoreOrder(1, backup.key))
        cluster.settle(2)
        assert cluster.record.kept == ()

        with cluster.leader.client() as client:
            client.put("after the restore", b"on no disk but the silent member's")
        silent, *others = cluster.leader, *cluster.followers
        for node in cluster.nodes:
            node.power_off()
        for node in others:
            node.wipe()
            node.start()
        cluster.order(restore=RestoreOrder(2, backup.key, force=True))
        cluster.until(lambda: all(node.status.serving for node in others))
        cluster.publish(timeouts=Timeouts(broken=2.0))
        cluster.until(lambda: cluster.progress().failed or cluster.requests("replace"))
        assert not cluster.requests("replace")
        assert f"{silent.name} stays, as its disk may hold writes" in cluster.progress().reason
