"""The upgrade from each release, on booted machines. tests/promises/scenario.py has the steps."""

import contextlib

import pytest

from etcd_bootstrap.formats.machine import Ports
from etcd_bootstrap.formats.settings import Boot
from tests.lab import mirror
from tests.lab.aws import cloud as aws
from tests.lab.aws.simulator import REGION
from tests.lab.gcp import cloud as gcp
from tests.lab.static.machines import ADDRESSES, install
from tests.lab.vsphere import stores
from tests.lab.vsphere.hypervisor import Hypervisor
from tests.lab.writer import Writer
from tests.promises import scenario
from tests.promises.agents import Agent
from tests.promises.project import Project
from tests.support.aws.stack import aws_stack
from tests.support.gcp.simulator import Simulator
from tests.support.gcp.stack import gcp_stack
from tests.support.static import static_stack
from tests.support.vcenter.simulator import VCenter
from tests.support.vcenter.stack import PLACE, vsphere_stack
from tools import release

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(3000),
    pytest.mark.parametrize("released", [release.LATEST, release.FIRST], ids=str),
]
MEMBERS_KEYS = tuple(f":SecretVersion::main-member-main-{index}" for index in range(3))
"""The upgrade reissues the certificates, and a secret's version cannot change in place."""


def upgrade(lab, client, project, args, **parts):
    def agent(machine):
        return Agent(machine.path(Boot.home), (machine.address, Ports.health), machine.call)

    def agents(_):
        return [agent(machine) for machine in lab.machines]

    def writer(outputs):
        keys = outputs["clients"]["client"]
        return Writer(client, outputs["endpoints"], outputs["ca_cert"], **keys)

    download = {"mirror": mirror.URL, "checksums": mirror.checksums(project.released.etcd)}
    args = {**download, "deletion_protection": False, "timeout": "10m", **args}
    scenario.upgrade(scenario.Site(project, args, agents, writer, **parts))
    assert len(lab.machines) == 3


def bucket_for(stack, lab, cleanup, *authorities):
    """The user's own bucket, which Pulumi and the command reach through a proxy into the lab."""
    store = stores.bucket(lab, cleanup)["store"]
    door = cleanup.enter_context(stores.proxy(lab, store["endpoint"]))
    (trusted := stack.folder / "trusted.pem").write_text(
        "".join([lab.mirror.ca_cert, *authorities])
    )
    stack.env.update(
        HTTPS_PROXY=door,
        NO_PROXY="127.0.0.1,localhost",
        SSL_CERT_FILE=str(trusted),
        AWS_ACCESS_KEY_ID=store["access_key_id"],
        AWS_SECRET_ACCESS_KEY=store["secret_access_key"],
    )
    return store


def test_aws(lab, tmp_path, released):
    with aws.Cloud(lab) as cloud:
        project = Project(aws_stack(tmp_path, cloud.simulator.url, region=REGION), released, "aws")
        client, args = lab.client("client", "10.99.0.5"), {"client_cidrs": ["10.99.0.0/24"]}
        upgrade(lab, client, project, args, disposable=("::main-agent", *MEMBERS_KEYS))
        assert cloud.endpoints.denied == []


def test_gcp(lab, tmp_path, released):
    with Simulator() as simulator, gcp.Cloud(lab, simulator):
        project = Project(gcp_stack(tmp_path, simulator), released, "gcp")
        client = lab.client("client", "10.42.15.5", "10.42.0.0/20")
        args = {"client_cidrs": ["10.42.15.0/24"], "quota": "256MiB", "disk_size": 3}
        # A template cannot be edited, and names the agent that a new machine starts with.
        disposable = ("::main-agent", ":RegionInstanceTemplate::main", *MEMBERS_KEYS)
        if released == release.FIRST:
            # The members' one wide grant on the store gives way to two narrow ones.
            disposable += ("IAMMember::main-store",)
        upgrade(lab, client, project, args, disposable=disposable)
        assert simulator.denied == []


def test_vsphere(lab, tmp_path, released):
    with VCenter() as vcenter, Hypervisor(lab, vcenter), contextlib.ExitStack() as cleanup:
        project = Project(vsphere_stack(tmp_path, vcenter, transports=""), released, "vsphere")
        args = {
            **PLACE,
            "addresses": [f"{address}/24" for address in ADDRESSES.values()],
            "gateway": "10.0.0.1",
            "store": bucket_for(project.stack, lab, cleanup, vcenter.ca),
        }
        upgrade(lab, lab.client("client", "10.0.0.200"), project, args)


def test_static(lab, tmp_path, released):
    def set_up(outputs):
        for name in ADDRESSES:
            install(lab, name, outputs, with_cloud_init=True)

    with contextlib.ExitStack() as cleanup:
        project = Project(static_stack(tmp_path), released, "static")
        store = bucket_for(project.stack, lab, cleanup)
        args = {"members": ADDRESSES, "device": "/dev/sdb", "store": store}
        client = lab.client("client", "10.0.0.200")
        upgrade(lab, client, project, args, install=set_up, changing=("machines", "settings"))
