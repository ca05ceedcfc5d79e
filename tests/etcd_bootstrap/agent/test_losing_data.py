"""Losing processes, disks and the quorum, with real agents and real etcd."""

import subprocess
import time

import pytest

from etcd_bootstrap.agent import order
from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.formats.orders import NOTHING, RestoreOrder
from etcd_bootstrap.formats.settings import BackupPolicy, RecoveryPolicy, Topology
from etcd_bootstrap.rules.recovery.start_plans import REVISION_STEP
from tests.support import staged_agent
from tests.support.accidents import flip_a_bit, has, lose_disks, put
from tests.support.cluster import Cluster


def test_with_disks_intact_the_same_cluster_returns_with_every_write(tmp_path):
    with Cluster(tmp_path) as cluster, cluster.form().writer() as writer:
        before = cluster.record.members
        for victims in ([cluster.leader], cluster.followers[:1], cluster.nodes[:2], cluster.nodes):
            writer.wait()
            for node in victims:
                node.kill_etcd()
            cluster.settle()
        for node in cluster.nodes:
            node.power_off()
        for node in cluster.nodes:
            node.start()
        cluster.settle()
        writer.wait()
        writer.assert_nothing_lost()
        assert cluster.record.members == before


def test_etcd_outlives_its_agents_and_the_next_ones_adopt_it(tmp_path):
    with Cluster(tmp_path) as cluster, cluster.form().writer() as writer:
        pids = [node.etcd_pid for node in cluster.nodes]
        for node in cluster.nodes:
            node.kill_agent()
        writer.wait()
        for node in cluster.nodes:
            node.start()
        cluster.settle()
        assert [node.etcd_pid for node in cluster.nodes] == pids


def test_an_agent_that_cannot_see_its_disk_leaves_a_running_etcd_alone(tmp_path):
    with Cluster(tmp_path, size=1) as cluster:
        (node,) = cluster.form().nodes
        pid, hidden = node.etcd_pid, node.disk.with_name("hidden")
        node.kill_agent()
        node.disk.rename(hidden)
        node.start().says("my disk is not mounted")
        hidden.rename(node.disk)
        cluster.settle()
        assert node.etcd_pid == pid


@pytest.mark.unaided
def test_a_survivor_is_preferred_to_an_older_backup_and_a_watcher_sees_a_compaction(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.form().back_up()
        revision, (survivor, *others) = put(cluster, "after the backup"), cluster.nodes
        put(cluster, "last")  # etcd's log says that a write is committed only along with the next.
        survivor.power_off()  # Killed, so that its last writes are only in its log.
        lose_disks(others)
        others[0].says(f"{survivor.name} does not answer")
        survivor.start()
        cluster.settle(generation=2)
        assert has(cluster, "after the backup")
        assert survivor.status.restored.source == f"member {survivor.name}"
        assert list(survivor.disk.glob("set-aside/*/member/snap/db"))
        assert put(cluster, "next") > REVISION_STEP > revision

        tls = survivor.home / "tls"
        watch = subprocess.run(
            [
                cluster.binaries / cluster.settings.etcd.version / "etcdctl",
                *(f"--endpoints={survivor.machine.client_url}", f"--cacert={tls}/client-ca.pem"),
                *(f"--cert={tls}/admin.pem", f"--key={tls}/admin-key.pem"),
                *("watch", "after the backup", f"--rev={revision + 1}"),
            ],
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert "required revision has been compacted" in watch.stderr


def test_successors_that_are_still_attaching_their_disks_are_waited_for(tmp_path):
    with Cluster(tmp_path) as cluster:
        first, *others = cluster.form().nodes
        put(cluster, "key")
        for node in others:
            node.power_off()
            node.disk.rename(node.disk.with_name("detached"))
            node.start()
        for node in others:
            first.says(f"{node.name} does not have its disk yet")
        assert cluster.record.live
        for node in others:
            node.disk.with_name("detached").rename(node.disk)
        cluster.settle(generation=1)
        assert has(cluster, "key")


def test_a_member_that_missed_both_peers_being_replaced_does_not_restore(tmp_path):
    with Cluster(tmp_path, topology=Topology.ELASTIC) as cluster:
        absent, *peers = cluster.form().nodes
        stale = (absent.disk / "record.json").read_bytes()
        for peer in peers:
            cluster.terminate(peer)
            successor = cluster.add().start()
            cluster.until(lambda node=successor: node.status.serving)
            cluster.settle()
        # It knows only its old peers, whose machines are gone, and it can reach nobody.
        absent.power_off()
        (absent.disk / "record.json").write_bytes(stale)
        for node in cluster.nodes:
            node.power_off()
        absent.start().says("there is no quorum yet")
        assert cluster.record.live
        for node in cluster.nodes[1:]:
            node.start()
        cluster.settle(generation=1)


@pytest.mark.unaided
def test_when_all_disks_are_lost_the_newest_good_backup_returns_each_time_higher(tmp_path):
    with Cluster(tmp_path) as cluster:
        put(cluster.form(), "old")
        good = cluster.back_up()
        put(cluster, "new")
        damaged = cluster.back_up()
        # An agent that is still reading the file back would find the damage, and delete it.
        for node in cluster.nodes:
            node.power_off()
        flip_a_bit(cluster.store.path / damaged.key)
        lose_disks(cluster.nodes)
        cluster.settle(generation=2)
        status = cluster.leader.status
        assert (status.restored.source, status.damaged_backups) == (good.key, (damaged.key,))
        assert (has(cluster, "old"), has(cluster, "new")) == (True, False)

        revision = put(cluster, "second life")
        cluster.order(restore=RestoreOrder(2, good.key))
        cluster.settle(generation=3)
        assert not has(cluster, "second life")
        assert put(cluster, "third life") > revision


@pytest.mark.unaided
@pytest.mark.long
def test_the_successors_of_a_restorer_that_dies_halfway_finish_the_job(tmp_path):
    with Cluster(tmp_path, topology=Topology.ELASTIC) as cluster:
        put(cluster.form(), "key")
        cluster.back_up()
        for node in list(cluster.nodes):
            cluster.terminate(node)
        doomed = cluster.add().start(die="before Prepare")
        others = [cluster.add().start() for _ in range(2)]
        cluster.until(lambda: doomed.agent.poll() is not None)
        assert not any(node.etcd_pid for node in others)
        cluster.terminate(doomed)
        cluster.add().start()
        cluster.settle(generation=2)
        assert has(cluster, "key")


def test_with_no_backup_it_waits_for_an_operator_and_does_not_start_empty(tmp_path):
    with Cluster(tmp_path, backups=BackupPolicy(interval=0)) as cluster:
        put(cluster.form(), "key")
        lose_disks(cluster.nodes)
        cluster.until(lambda: "I will not start empty" in cluster.progress().reason)
        assert cluster.progress().failed
        assert not any(node.etcd_pid for node in cluster.nodes)
        cluster.order(restore=RestoreOrder(1, NOTHING))
        cluster.settle(generation=2)
        assert not has(cluster, "key")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"recovery": RecoveryPolicy(automatic=False)}, "the quorum is lost for good"),
        ({"recovery": RecoveryPolicy(max_backup_age=0.0)}, "old: run `pulumi-etcd restore`"),
        ({"version": "3.4"}, "cannot keep revisions from going back"),
    ],
    ids=["manual", "old backup", "no bump"],
)
def test_some_restores_need_an_operators_word(tmp_path, options, reason):
    with Cluster(tmp_path, size=1, **options) as cluster:
        put(cluster.form(), "key")
        cluster.back_up()
        lose_disks(cluster.nodes)
        cluster.nodes[0].says(reason)
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        assert has(cluster, "key")


def test_with_no_store_the_order_to_restore_is_given_on_any_machine(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(order, "connect", staged_agent.Staged)
    with Cluster(tmp_path, store=False) as cluster:
        put(cluster.form(), "key")
        survivor, *others = cluster.nodes
        lose_disks(others)
        others[1].says("run `etcd-bootstrap order restore`")
        command = ["--boot", str(others[1].home / "boot.json"), "restore"]
        assert order.main(command) == 1
        assert "add --yes" in capsys.readouterr().err
        assert order.main([*command, "--yes"]) == 0
        cluster.settle(generation=2)
        assert has(cluster, "key")
        assert survivor.status.restored.source == f"member {survivor.name}"


def test_backups_come_at_their_interval(tmp_path):
    with Cluster(tmp_path, size=1, backups=BackupPolicy(interval=1.0)) as cluster:
        started = time.time()
        cluster.form().until(lambda: len(list_backups(cluster.store)) >= 2)
        last = cluster.until(lambda: cluster.nodes[0].status.last_backup)
        assert (last.label, last.generation) == ("scheduled", 1)
        assert last.time >= int(started)
