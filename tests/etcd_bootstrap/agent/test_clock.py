"""A real agent whose machine has a wrong clock, before it can ask its peers for the time."""

import socket
import time

import pytest

from tests.support.cluster import Cluster

DAY = 86400


def is_dated_right(status):
    return all(abs(at - time.time()) < DAY / 2 for at in (status.time, status.heartbeat))


def started_with_clock(cluster, seconds):
    node = cluster.add()
    node.home.mkdir(parents=True, exist_ok=True)
    node.set_clock(seconds)
    return node


@pytest.mark.parametrize("error", [-DAY, DAY])
def test_an_agent_with_no_keys_goes_by_the_store_and_doubts_the_time(tmp_path, error):
    with Cluster(tmp_path) as cluster:
        (tmp_path / "keys.json").unlink()
        node = started_with_clock(cluster, error).start()
        node.says("I have no settings or keys")
        assert is_dated_right(node.status)
        assert "24 h" in node.status.clock_doubt


def test_so_does_an_agent_whose_port_is_taken(tmp_path):
    with Cluster(tmp_path) as cluster:
        node = started_with_clock(cluster, DAY)
        with socket.create_server(("127.0.0.1", node.machine.ports.agent)):
            node.start().says(str(node.machine.ports.agent))
            assert is_dated_right(node.status)
            assert "24 h" in node.status.clock_doubt


def test_the_time_spent_in_a_state_does_not_grow_when_the_time_is_corrected(tmp_path):
    with Cluster(tmp_path, store=False) as cluster:
        (tmp_path / "keys.json").unlink()
        node = started_with_clock(cluster, -DAY).start()
        node.says("I have no settings or keys")
        node.set_clock(0)
        cluster.until(lambda: is_dated_right(node.status))
        assert 0 <= node.status.time - node.status.since < DAY / 2


def test_a_right_clock_is_not_doubted_while_there_are_no_keys(tmp_path):
    with Cluster(tmp_path) as cluster:
        (tmp_path / "keys.json").unlink()
        node = cluster.add().start()
        node.says("I have no settings or keys")
        assert is_dated_right(node.status) and not node.status.clock_doubt
