"""A Pulumi stack whose vCenter is the simulator, under the real engine."""

from __future__ import annotations

import importlib.metadata
import shlex
import sys
from pathlib import Path

from tests.support.bridge.install import plugins
from tests.support.engine import Stack
from tests.support.vcenter import simulator
from tools.folder import ROOT

PROGRAM = """
from pulumi_etcd import vsphere

for name, output in vsphere.EtcdCluster("main", args).outputs.items():
    pulumi.export(name, output)
"""
PLACE = {
    "datacenter": simulator.DATACENTER,
    "compute_cluster": simulator.CLUSTER,
    "datastores": simulator.DATASTORES,
    "network": simulator.NETWORK,
    "template": "debian-1",
}


def vsphere_stack(folder, vcenter, transports="iso"):
    """By default the template takes its vApp options as Ubuntu's OVA does."""
    path = plugins(Path(folder, "plugins"), "tls")
    module = [sys.executable, "-m", "tests.support.vcenter.provider"]
    command = ["env", f"PYTHONPATH={ROOT}", *module, importlib.metadata.version("pulumi-vsphere")]
    (path / "pulumi-resource-vsphere").write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    (path / "pulumi-resource-vsphere").chmod(0o755)
    (path / "trusted.pem").write_text(vcenter.ca)
    vcenter.add_template(PLACE["template"], transports)
    environment = {
        "SSL_CERT_FILE": str(path / "trusted.pem"),
        "VSPHERE_SERVER": vcenter.server,
        "VSPHERE_USER": simulator.USER,
    }
    stack = Stack(folder, PROGRAM, env=environment, path=[path])
    stack.run("config", "set", "--secret", "vsphere:password", simulator.PASSWORD)
    return stack
