"""What the command tells an operator of real agents and etcd."""

import json
import os
import re
import signal
import subprocess
from dataclasses import replace

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.settings import BackupPolicy
from pulumi_etcd.cli import asking
from pulumi_etcd.cli.target import Target
from tests.pulumi_etcd.cli.test_on_a_stack import entered
from tests.support.accidents import lose_disks, put
from tests.support.cluster import Cluster
from tests.support.local import LocalCluster
from tools.etcd import etcd

pytestmark = pytest.mark.long


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path, backups=BackupPolicy(continuous=False)).form() as cluster:
        yield cluster


@pytest.fixture
def run(cli, cluster):
    return lambda *words, **more: cli(*words, "--store", cluster.store.path.as_uri(), **more)


def test_members_that_can_be_reached_are_believed_over_the_store(cluster, run):
    def says(code, words):
        assert run("status", "--check", code=code).out.startswith(f"etcd: {words}")

    says(0, "whole: 3 of 3 members serve, and it survives 1 more failure\n")
    first, second = cluster.followers
    first.kill_agent()
    says(1, "degraded: 3 of 3")
    assert "etcd answers, and its agent does not answer" in run("status").out
    frozen = first.etcd_pid
    os.kill(frozen, signal.SIGSTOP)
    says(1, "degraded: 2 of 3")
    first.kill_etcd()
    first.wipe()
    says(1, "degraded: 2 of 3 members serve, and it survives no more failures")
    second.power_off()
    says(2, "no quorum: 0 of 3")
    for node in cluster.nodes:
        node.power_off()
    says(2, "no quorum: 0 of 3")


def test_history_alone_tells_of_a_wipe_a_roll_and_the_loss_of_every_disk(cluster, run):
    def told(words):
        cluster.until(lambda: words in run("history").out)

    wiped = cluster.followers[0]
    lose_disks([wiped])
    told(f"{wiped.name} became a voting member")
    cluster.settle()
    cluster.publish(etcd=replace(cluster.settings.etcd, flags={"snapshot-count": "5000"}))
    cluster.until(lambda: run("history").out.count("restarts with new settings") == 3)
    cluster.settle()
    cluster.until(lambda: run("history").out.count("Every member serves") == 2)
    run("backup")
    with cluster.leader.client() as client:
        for _ in range(7):
            revision = client.put("a key", b"a secret value")
    run("resume")  # Any order makes the agents publish.
    cluster.until(lambda: any(node.status.revision == revision for node in cluster.nodes))
    cluster.until(lambda: "agent" in run("logs", wiped.name).out)
    lose_disks(cluster.nodes)
    cluster.settle(generation=2)
    told("Restored from")
    cluster.until(lambda: "leader" in run("history").out.partition("Restored from")[2])

    story = run("history").out
    print(story)
    chapters = [
        "formed the cluster",
        "became the leader",
        rf"{wiped.name} \(\w+\) is to be removed: [^\n]*disk",
        f"{wiped.name} was removed",
        f"{wiped.name} was added as a learner",
        f"{wiped.name} became a voting member",
        "New settings ask for 3 members",
        *["restarts with new settings"] * 3,
        "Every member serves with the new settings",
        r"\S+@\S+ ordered a backup",
        "agent started, with an empty disk",
        "The cluster is down until it is restored",
        r"Restored from \S+manual-1.db.gz at \S+ Lost: 7 revisions",
        "became the leader",
    ]
    assert re.search(".*".join(chapters), story, re.S), story
    assert story.count("Restored from") == story.count("formed the cluster") == 1

    cluster.until(lambda: "etcd     info: " in run("logs", wiped.name).out)
    wiped.power_off()
    log = run("logs", wiped.name).out
    assert "agent    joining: " in log and "secret value" not in log and "PRIVATE" not in log


def test_a_cluster_that_took_no_writes_since_its_backup_is_said_to_have_lost_none(cluster, run):
    put(cluster, "kept")
    name = run("backup").out.strip()
    assert "It has every revision that is known" in run("restore", name, "--yes").out
    restored = json.loads(run("status", "--json").out)["clusters"][0]["restored"]
    assert (restored["lost_revisions"], restored["lost_seconds"]) == (0, 0)


def test_with_auth_on_the_administrator_gets_in_and_can_ask_through_the_client_port(
    tmp_path, cli, monkeypatch
):
    with LocalCluster(tmp_path, auth={"app": {"write": ["/app/"]}}) as cluster:
        calm = cluster.up().text + cluster.up(etcd_settings={"snapshot-count": 5000}).text
        assert not re.search("waiting|does not|no quorum|fail|error|cannot", calm), calm
        assert re.findall(r"\d of 3 members \w+", calm)[-1:] in ([], ["3 of 3 members serve"])
        entered(cluster, monkeypatch)

        def lists_users(*who):
            script = f"{cli('env', *who, '--format=etcdctl').out}\n{etcd()}/etcdctl user list"
            return subprocess.run(["sh", "-c", script], capture_output=True).returncode == 0

        assert lists_users("--admin") and not lists_users("app")
        assert "admin" not in cluster.outputs

        knock, base = asking._knock, cluster.args["base_port"]
        monkeypatch.setattr(asking, "_knock", lambda h, p: None if (p - base) % 5 else knock(h, p))
        (shown,) = json.loads(cli("status", "--json", "--check").out)["clusters"]
        assert [member["live"] for member in shown["members"]] == [True] * 3
        assert "this platform has none" in cli("doctor").out

        def refuse(_):
            raise PlatformError("access denied")

        monkeypatch.setattr(Target, "statuses", refuse)
        (shown,) = json.loads(cli("status", "--json", "--check", code=1).out)["clusters"]
        assert [each["kind"] for each in shown["conditions"]] == ["store-unreadable"]
