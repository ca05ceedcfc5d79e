"""Restores that the first release's agent plans, beside today's agents."""

import pytest

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.formats.backup import REPLACED
from etcd_bootstrap.formats.orders import RestoreOrder
from tests.support.accidents import has, lose_disks, put
from tests.support.cluster import Cluster
from tools import release


@pytest.mark.long
def test_a_released_agent_restores_what_todays_agents_keep(tmp_path):
    with Cluster(tmp_path, version=release.ETCD) as cluster:
        planner, *others = (cluster.add() for _ in range(3))
        for node in cluster.nodes:
            node.start()
        cluster.settle()
        put(cluster, "old")
        backup = cluster.back_up()
        cluster.order(backup=0)
        assert backup.lineage
        planner.kill_agent()
        planner.released = True
        planner.start()
        cluster.settle()

        put(cluster, "new")
        cluster.order(restore=RestoreOrder(1, backup.key))
        cluster.settle(generation=2)
        assert "will start generation 2" in planner.log and not has(cluster, "new")
        (replaced,) = [b for b in list_backups(cluster.store) if b.label == REPLACED]
        cluster.order(restore=RestoreOrder(2, replaced.key))
        cluster.settle(generation=3)
        assert has(cluster, "new")

        survivor = others[1]
        with cluster.writer() as writer:
            writer.wait()
        put(cluster, "last")
        survivor.power_off()
        lose_disks([planner, others[0]])
        survivor.start()
        cluster.settle(generation=4)
        assert planner.status.restored.source == f"member {survivor.name}"
        assert has(cluster, "last")
        writer.assert_nothing_lost()
