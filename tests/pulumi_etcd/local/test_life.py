"""A local cluster through real `pulumi up`s, with a client that writes throughout."""

import os
import signal
import subprocess

import pytest

from etcd_bootstrap.archive import listing, restoring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Goal
from etcd_bootstrap.etcd.versions import minor
from etcd_bootstrap.formats.settings import Downloads
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.store import binaries
from tests.support.local import LocalCluster, power_off
from tools.etcd import etcd


def member_ids(cluster):
    with cluster.client() as client:
        return {member.name: member.id for member in client.members()}


def serves_everywhere(cluster):
    for index in range(len(cluster.outputs["members"])):
        with cluster.client(index=index) as client:
            if not client.has_quorum(2):
                return False
    return True


def heal(cluster, writer):
    cluster.wait(lambda: serves_everywhere(cluster))
    writer.wait()
    writer.assert_nothing_lost()


def test_it_heals_unaided_scales_and_comes_back_after_a_reboot(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        cluster.up()
        founders = member_ids(cluster)
        assert sorted(founders) == ["main-0", "main-1", "main-2"]
        with cluster.writer() as writer:
            heal(cluster, writer)

            leader = cluster.wait(lambda: [n for n, s in cluster.statuses().items() if s.leader])[0]
            os.kill(cluster.pids()[leader], signal.SIGKILL)
            heal(cluster, writer)

            for pid in cluster.pids().values():
                os.kill(pid, signal.SIGKILL)
            heal(cluster, writer)
            assert member_ids(cluster) == founders

            # In one step, since etcd and the agent go on making files in it.
            os.rename(cluster.outputs["members"][1]["data_dir"], tmp_path / "wiped")
            cluster.wait(
                lambda: member_ids(cluster).get("main-1") not in (None, founders["main-1"])
            )
            heal(cluster, writer)

            for size in (5, 1, 3):
                cluster.up(size=size)
                names = [f"main-{index}" for index in range(size)]
                assert sorted(member_ids(cluster)) == sorted(cluster.pids()) == names
                heal(cluster, writer)
            assert len(list(cluster.root.glob("retired/main-*/disk"))) == 4
            assert member_ids(cluster)["main-2"] != founders["main-2"]

            power_off(cluster.root)
            cluster.up()
            assert sorted(member_ids(cluster)) == names
            heal(cluster, writer)


def replays_across_the_roll(cluster, version, folder):
    """To the newest backup from the one before, and from the newest to the log's end."""

    store = DirectoryStore(cluster.root / "store")

    def ended():
        catalog = listing.read(store, None)
        origin, end = catalog.ranges[-1].origins[-1], catalog.ranges[-1].end
        return (
            minor(origin.version) == minor(version) and end.index > origin.point.index and catalog
        )

    catalog, tools = cluster.wait(ended), binaries.replayers(Downloads())
    (unbroken,) = catalog.ranges
    for revision in (unbroken.origins[-1].point.revision, unbroken.end.revision - 1):
        made = restoring.make(
            catalog, Goal(revision=revision), Archive(store), tools, folder / "db"
        )
        assert made.done.point.revision == revision


def runs(cluster, version):
    for index in range(3):
        with cluster.client(index=index) as client:
            assert client.status().version == version


@pytest.mark.own_versions
@pytest.mark.long
def test_a_downgrade_and_an_upgrade_lose_no_write(tmp_path):
    old, new = etcd("3.5").name, etcd("3.6").name
    with LocalCluster(tmp_path, version=new) as cluster:
        cluster.up()
        with cluster.writer() as writer:
            for version in (old, new):
                writer.wait()
                cluster.up(version=f"v{version}")
                runs(cluster, version)
                replays_across_the_roll(cluster, version, tmp_path)
                heal(cluster, writer)
        assert list(cluster.root.glob(f"store/backups/*_etcd{old}_*.before-{new}.db.gz"))


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.own_versions
def test_the_whole_path_from_3_4_to_3_7_and_back_to_3_5_loses_no_write(tmp_path):
    first, *path = (etcd(series).name for series in ("3.4", "3.5", "3.6", "3.7", "3.6", "3.5"))
    with LocalCluster(tmp_path, version=first) as cluster:
        cluster.up()
        members = member_ids(cluster)
        assert "one minor version at a time" in cluster.refusal(version=path[1])
        with cluster.writer() as writer:
            for version in path:
                writer.wait()
                cluster.up(version=version)
                runs(cluster, version)
                replays_across_the_roll(cluster, version, tmp_path)
                heal(cluster, writer)
                if version == path[2]:
                    assert "back one minor version at a time" in cluster.refusal(version=path[0])
        assert member_ids(cluster) == members
        assert "cannot go back a minor version in place" in cluster.refusal(version=first)


@pytest.mark.long
def test_a_setting_that_will_not_start_fails_up_at_one_member_and_reverting_clears_it(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        cluster.up()
        with cluster.writer() as writer:
            before = cluster.pids()
            failed = cluster.up(check=False, etcd_settings={"election-timeout": 1})
            assert failed.code != 0
            assert "--election-timeout[1ms] should be at least" in failed.text
            heal(cluster, writer)
            assert sum(pid != before[name] for name, pid in cluster.pids().items()) == 1

            cluster.up(etcd_settings=None)
            assert not any(status.failure for status in cluster.statuses().values())
            before = cluster.pids()
            cluster.up(etcd_settings={"snapshot-count": 5000})
            assert not set(before.values()) & set(cluster.pids().values())
            heal(cluster, writer)


@pytest.mark.long
@pytest.mark.own_versions
def test_destroy_keeps_the_data_and_its_version_even_for_a_smaller_cluster(tmp_path):
    old = etcd("3.4").name
    with LocalCluster(tmp_path, version=old) as cluster:
        cluster.up()
        with cluster.client() as client:
            client.put("kept", b"yes")
        cluster.stack.destroy()
        with cluster.client() as client:
            assert not client.has_quorum()
        assert "base_port cannot change" in cluster.refusal(base_port=cluster.args["base_port"] + 5)
        cluster.up(version=None, size=1)
        assert cluster.outputs["version"] == old
        with cluster.client() as client:
            assert client.get("kept").value == b"yes"
        assert list(cluster.pids()) == ["main-0"]


@pytest.mark.long
def test_a_snapshot_of_another_cluster_seeds_a_new_one_once(tmp_path):
    seed = tmp_path / "old.db"
    with LocalCluster(tmp_path / "old", size=1, version=etcd("3.4").name) as old:
        old.up()
        with old.writer() as writer:
            writer.wait(20)
        subprocess.run([*old.etcdctl(tmp_path), "snapshot", "save", seed], check=True)
        with LocalCluster(tmp_path / "new", seed=str(seed)) as new:
            new.up()
            writer.endpoints, writer.context = new.outputs["endpoints"], new.context()
            writer.assert_nothing_lost()
            with new.client() as client:
                assert client.put("later", b"kept") > max(writer.acknowledged.values())
                new.up(seed=None)
                assert client.get("later").value == b"kept"
