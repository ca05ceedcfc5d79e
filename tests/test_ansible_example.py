"""Ansible itself reads the example, which reads what the agent's own code wrote to etcd."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from etcd_bootstrap.agent.jobs import inventory
from etcd_bootstrap.formats.machine import Machine
from tests.support import etcd
from tools.folder import ROOT

SCRIPT = ROOT / "examples/ansible/inventory.py"
MACHINES = [
    Machine("events-0", "events-0.example.test", address="10.0.0.11", zone="a"),
    Machine("events-1", "events-1.example.test", zone="{{ 6 * 7 }}"),
]


@pytest.fixture(scope="module")
def member(tmp_path_factory):
    with etcd.running(tmp_path_factory.mktemp("etcd")) as (member,):
        inventory.publish(member.client, "/pulumi-etcd/inventory", "k8s-events", MACHINES)
        yield member


def run(member, *command, **variables):
    tls = Path(member.boot.home, "tls")
    environment = {
        "PATH": os.pathsep.join([str(member.tools), str(Path(sys.executable).parent), os.defpath]),
        "HOME": member.boot.home,
        "LC_ALL": "C.UTF-8",
        "ETCDCTL_ENDPOINTS": member.machine.client_url,
        "ETCDCTL_CACERT": tls / "client-ca.pem",
        "ETCDCTL_CERT": tls / "admin.pem",
        "ETCDCTL_KEY": tls / "admin-key.pem",
        "ETCDCTL_DIAL_TIMEOUT": "60s",
        "ETCDCTL_COMMAND_TIMEOUT": "60s",
        **variables,
    }
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def test_ansible_finds_the_members_and_runs_no_template_in_their_values(member):
    # `debug` runs on this machine, and connects to none.
    message = json.dumps({"msg": "at {{ ansible_host }} in {{ etcd_zone }}."})
    done = run(
        member, "ansible", "-i", SCRIPT, "etcd:&etcd_k8s_events", "-m", "debug", "-a", message
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "at 10.0.0.11 in a." in done.stdout
    assert "at events-1.example.test in {{ 6 * 7 }}." in done.stdout


def test_a_cluster_that_keeps_no_inventory_is_an_error_and_not_an_empty_list(member):
    done = run(member, SCRIPT, "--list", INVENTORY_KEY="/elsewhere")
    assert done.returncode == 1 and 'give the cluster "inventory": True' in done.stderr
