"""Orders, while members are dead whose last statuses still say that they serve."""

import math

from pulumi_etcd.cli import orders
from tests.support.cluster import Cluster


def test_no_order_waits_for_a_dead_member(cli, tmp_path, monkeypatch):
    def run(command):
        # Sooner than a status goes stale.
        return cli(command, "--timeout=100s", "--store", cluster.store.path.as_uri())

    monkeypatch.setattr(orders, "READ_TIMEOUT", math.inf)
    with Cluster(tmp_path) as cluster:
        dead = cluster.form().followers[0]
        dead.power_off()
        ran = run("pause")
        assert "is paused" in ran.out and f"{dead.name} is silent" in ran.err
        cluster.until(lambda: all(n.status.paused for n in cluster.nodes if n is not dead))
        assert "no longer paused" in run("resume").out
        assert "manual-" in run("backup").out

        for node in cluster.nodes:
            node.power_off()
        monkeypatch.setattr(orders, "READ_TIMEOUT", 0.5)
        ran = run("pause")
        assert "obey when they next read" in ran.err and "is paused" not in ran.out
