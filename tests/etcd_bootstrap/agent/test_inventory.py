import json

from etcd_bootstrap.agent.jobs import inventory
from etcd_bootstrap.formats.machine import Machine
from tests.support.etcd import running

A = Machine("main-0", "main-0.example", address="10.0.0.1", zone="a")
B = Machine("main-1", "10.0.0.2")


def test_the_inventory_is_versioned_and_written_only_when_it_changes(tmp_path):
    with running(tmp_path) as (etcd,):
        inventory.publish(etcd.client, "/inventory", "main", [B, A])
        first = etcd.client.get("/inventory")
        inventory.publish(etcd.client, "/inventory", "main", [A, B])
        assert etcd.client.get("/inventory") == first
        inventory.publish(etcd.client, "/inventory", "main", [A])
        assert json.loads(etcd.client.get("/inventory").value) == {
            "format": 1,
            "cluster": "main",
            "members": [
                {
                    "name": "main-0",
                    "host": "main-0.example",
                    "address": "10.0.0.1",
                    "zone": "a",
                    "client_url": "https://main-0.example:2379",
                    "peer_url": "https://main-0.example:2380",
                }
            ],
        }
