"""Machines that Pulumi did not make, booted from what the component gave them."""

import json

import pytest

from tests.lab import mirror
from tests.lab.static.machines import ADDRESSES, install
from tests.lab.writer import Writer
from tests.support.static import static_stack
from tests.support.waiting import wait_for
from tools.etcd import etcd

pytestmark = pytest.mark.long


def test_they_form_a_cluster_keep_an_inventory_and_take_back_a_reinstalled_one(lab, tmp_path):
    lab.dns.add_host("c.example.test", ADDRESSES["c"], ptr=False)
    version = etcd().name
    stack = static_stack(tmp_path)
    download = {"version": version, "mirror": mirror.URL, "checksums": mirror.checksums(version)}
    members = {**ADDRESSES, "c": "c.example.test"}
    args = {"members": members, "device": "/dev/sdb", "store": False, "inventory": True}
    stack.up({**args, **download})
    outputs = stack.outputs()
    machines = {name: install(lab, name, outputs, name != "a") for name in ADDRESSES}

    client, keys = lab.client("client", "10.0.0.200"), outputs["clients"]["client"]
    with Writer(client, outputs["endpoints"], outputs["ca_cert"], **keys) as writer:

        def ask(*command):
            answer = writer.etcdctl(f"--endpoints={outputs['endpoints'][0]}", *command, check=False)
            return json.loads(answer.stdout.strip() or "{}").get("members", [])

        def voters():
            listed = ask("member", "list", "--write-out=json")
            return {one["ID"] for one in listed if "name" in one and not one.get("isLearner")}

        writer.wait(timeout=300)
        listed = wait_for(lambda: ask("get", "--print-value-only", "/pulumi-etcd/inventory"))
        assert {one["name"]: one["host"] for one in listed} == members
        before = wait_for(lambda: len(found := voters()) == 3 and found)
        machines["b"].terminate()
        install(lab, "b", outputs, True)
        wait_for(lambda: len(now := voters()) == 3 and len(now & before) == 2, 300)
        writer.wait()
    writer.assert_nothing_lost()
