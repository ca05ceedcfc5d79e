"""Kubernetes on a local cluster with `auth` on, through what the agents do to it."""

import json
import os
import re
import shlex
import subprocess

import pytest

from etcd_bootstrap.etcd import versions
from tests.kubernetes.control_plane import ControlPlane
from tests.kubernetes.workload import MAPS, Workload
from tests.support.local import LocalCluster, power_off
from tests.support.waiting import wait_for
from tools.etcd import etcd

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

PODS = "/api/v1/namespaces/default/pods"
SETS = "/apis/apps/v1/namespaces/default/replicasets"


def command(cluster, *arguments):
    return cluster.command(*arguments).stdout


def control_plane(cluster, folder):
    flags = shlex.split(command(cluster, "env", "--format=kube-apiserver"))
    return ControlPlane(folder / "kubernetes", flags)


def term(cluster, folder):
    shown = subprocess.check_output([*cluster.etcdctl(folder), "endpoint", "status", "-wjson"])
    return json.loads(shown)[0]["Status"]["raftTerm"]


def scale(plane, replicas):
    """Until the controller has made that many pods."""
    labels = {"app": "web"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}
    wanted = {"metadata": {"name": "web"}, "spec": spec}
    if not plane.call("PUT", f"{SETS}/web", json=wanted).ok:
        plane.call("POST", SETS, json=wanted).raise_for_status()
    wait_for(lambda: len(plane.names(PODS) or ()) == replicas)


def wipe_the_leader(cluster, folder):
    def leader():
        return next((status for status in cluster.statuses().values() if status.leader), None)

    old = cluster.wait(leader)
    os.rename(cluster.root / "disks" / old.name, folder / "wiped")
    cluster.wait(
        lambda: (new := cluster.statuses()[old.name]).serving and new.member_id != old.member_id
    )


def lose_every_disk(cluster, folder):
    """Returns whether the restore has raised the revisions."""
    power_off(cluster.root)
    os.rename(cluster.root / "disks", folder / "lost")
    if versions.can_bump(cluster.outputs["version"]):
        cluster.up()
        return True
    cluster.up(wait=False)
    command(cluster, "restore", "--yes")
    return False


def test_it_goes_on_through_a_wiped_leader_a_scale_a_roll_and_the_loss_of_every_disk(tmp_path):
    # With no shipped log the restore loses writes, which is the hard case for Kubernetes.
    args = {"compaction": False, "auth": {"app": {"admin": True}}, "backups": {"continuous": False}}
    with LocalCluster(tmp_path, **args) as cluster:
        cluster.up()
        with control_plane(cluster, tmp_path) as plane, Workload(plane.start()) as work:
            work.check()
            with cluster.client() as client:
                cluster.wait(lambda: client.is_compacted(1))

            wipe_the_leader(cluster, tmp_path)
            work.check()
            for size in (5, 3):
                cluster.up(size=size)
                work.check()

            before, work.failures = term(cluster, tmp_path), []
            cluster.up(etcd_settings={"snapshot-count": 5000})
            work.check()
            assert term(cluster, tmp_path) == before + 1
            assert not [f for f in work.failures if not re.search("dropped|timed out", f)]
            assert "permission denied" not in plane.log

            with work.paused():
                scale(plane, 2)
                command(cluster, "backup")
                kept, lists = plane.names(MAPS), work.lists
                scale(plane, 4)
                plane.call("POST", MAPS, json={"metadata": {"name": "lost"}}).raise_for_status()
                wait_for(lambda: "lost" in work.cache)
                if not lose_every_disk(cluster, tmp_path):
                    plane.close()
                    plane.start()
                    wait_for(lambda: plane.names(MAPS) == kept)
                    return
                wait_for(lambda: work.cache == kept, explain=lambda: work.cache ^ kept)
                assert work.lists > lists
                # A list at version 0 comes from the API server's own cache.
                assert plane.names(MAPS, resourceVersion="0") == kept
                wait_for(lambda: len(plane.names(PODS, resourceVersion="0") or ()) == 2)
            work.check()
            scale(plane, 3)
            assert [process.poll() for process in plane.processes] == [None, None]


@pytest.mark.own_versions
def test_an_api_server_that_may_not_compact_is_warned_of_long_before_the_quota(tmp_path):
    args = {"size": 1, "quota": "128MiB", "compaction": False, "auth": {"app": {"write": [""]}}}
    # etcd 3.4.23 lets anyone compact.
    with LocalCluster(tmp_path, version=etcd("3.6").name, **args) as cluster:
        assert "only an admin may compact" in cluster.up().text
        with control_plane(cluster, tmp_path) as plane:
            plane.start().call("POST", MAPS, json={"metadata": {"name": "big"}}).raise_for_status()
            for number in range(40):
                big = {"metadata": {"name": "big"}, "data": {"text": f"{number:500000}"}}
                plane.call("PUT", f"{MAPS}/big", json=big).raise_for_status()
            cluster.wait(lambda: cluster.statuses()["main-0"].uncompacted)
            assert "nobody compacts" in " ".join(command(cluster, "status").split())

            cluster.up(auth={"app": {"admin": True}})
            cluster.wait(lambda: not cluster.statuses()["main-0"].uncompacted)
