"""A member that etcd leaves stuck behind a snapshot, in a cluster that nobody writes to."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.accidents import has, put, restore_from_nothing, shipped
from tests.support.cluster import SHIPPED, Cluster
from tests.support.waiting import wait_for

ENTRIES = 12000
"""Enough that a new member is sent a snapshot, which is over 5,000 entries ahead of it."""


def write_entries(node, writers=8):
    def write(_):
        with node.client() as client:
            for _ in range(ENTRIES // writers):
                client.put("key", b"value")

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, range(writers)))


def rejoin_slowly(cluster, node):
    """Start too slowly for the agent to restart etcd. Return how often etcd refused itself."""
    node.power_off()
    node.wipe()
    for log in node.home.glob("etcd.log*"):
        log.unlink()
    node.start()
    pid = wait_for(lambda: node.etcd_pid)
    os.kill(pid, signal.SIGSTOP)
    time.sleep(7)
    os.kill(pid, signal.SIGCONT)
    cluster.settle(timeout=40)
    return sum(log.read_text().count("too many requests") for log in node.home.glob("etcd.log*"))


@pytest.mark.long
@pytest.mark.own_versions
@pytest.mark.timeout(1200)
def test_a_member_that_is_stuck_behind_a_snapshot_serves_with_no_write(tmp_path):
    with Cluster(tmp_path, version="3.7") as cluster:
        write_entries(cluster.form().leader)
        node = cluster.followers[0]
        # Whether etcd gets stuck is a race inside it. Stuck, it logs thousands of refusals.
        stuck = (rejoin_slowly(cluster, node) > 1000 for _ in range(40))
        assert any(stuck) and any(stuck), "etcd did not get stuck twice"


@pytest.mark.long
def test_the_entry_that_frees_it_changes_no_revision_and_is_replayed(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        before = put(cluster.form(), "before")
        with cluster.leader.client() as client:
            index = client.status().applied
            client.add_idle_entry()
            assert client.status().applied > index
        assert put(cluster, "after") == before + 1
        shipped(cluster, before + 1)
        restore_from_nothing(cluster)
        assert has(cluster, "after") and not cluster.record.restored.omission
