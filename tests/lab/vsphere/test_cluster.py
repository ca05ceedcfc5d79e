"""What `pulumi up` declared on vSphere, booted against VMware's simulator."""

import base64
import contextlib
import http.client
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from pulumi_etcd.vsphere.statuses import GuestinfoReader
from tests.lab import mirror
from tests.lab.network import SERVICES
from tests.lab.vsphere import stores
from tests.lab.vsphere.hypervisor import Hypervisor
from tests.lab.writer import Writer
from tests.support.aws import gateway
from tests.support.vcenter import simulator
from tests.support.vcenter.stack import PLACE, vsphere_stack
from tests.support.waiting import wait_for
from tools.etcd import etcd

pytestmark = [pytest.mark.long, pytest.mark.timeout(2400)]

STATIC = {"addresses": [f"10.0.0.{11 + n}/24" for n in range(5)], "gateway": "10.0.0.1"}


class Site:
    def __init__(self, lab, vcenter, hypervisor, stack):
        self.lab, self.vcenter, self.hypervisor, self.stack = lab, vcenter, hypervisor, stack
        self.cleanup = contextlib.ExitStack()
        version = etcd().name
        self.args = {
            **PLACE,
            "version": version,
            "mirror": mirror.URL,
            "checksums": mirror.checksums(version),
            "timeout": "5m",
            "deletion_protection": False,
        }
        self.client = lab.client("client", "10.0.0.200")

    def up(self, *options, **changes):
        self.args.update(changes)
        self.stack.declare(self.args)
        run = self.stack.run("up", "--yes", "--skip-preview", *options, timeout=1200)
        print(*options, *changes, *run.stdout.rpartition("Resources:")[2].split(), flush=True)
        self.outputs = self.stack.outputs()

    def writer(self):
        keys = self.outputs["clients"]["client"]
        ca_cert = self.outputs["ca_cert"]
        return Writer(self.client, lambda: self.outputs["endpoints"], ca_cert, **keys)

    def statuses(self):
        address = {
            **self.vcenter.address(self.vcenter.datacenter),
            "folder": self.outputs["folder_id"],
        }
        return {status.name: status for status in GuestinfoReader().read(address)}

    def leader(self):
        return wait_for(lambda: [s.name for s in self.statuses().values() if s.leader])[0]

    def assert_voters(self, size):
        names = tuple(f"main-{number}" for number in range(size))
        assert {s.name: s.voters for s in self.statuses().values()} == dict.fromkeys(names, names)
        assert sorted(self.hypervisor.vms()) == list(names)

    @contextlib.contextmanager
    def counting_servers(self):
        """Yields a list that gains the number of members that serve, twice a second."""
        counts, done = [], threading.Event()

        def count():
            while not done.wait(0.5):
                machines = self.hypervisor.machines().values()
                counts.append(sum(_serves(machine) for machine in machines))

        thread = threading.Thread(target=self.client.call, args=[count])
        thread.start()
        try:
            yield counts
        finally:
            done.set()
            thread.join()


def _serves(machine):
    with contextlib.closing(http.client.HTTPConnection(machine.address, 2381, timeout=10)) as call:
        try:
            call.request("GET", "/health?serializable=true")
            return call.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


@pytest.fixture
def site(lab, tmp_path):
    with simulator.VCenter([SERVICES]) as vcenter, Hypervisor(lab, vcenter) as hypervisor:
        site = Site(lab, vcenter, hypervisor, vsphere_stack(tmp_path, vcenter))
        with site.cleanup:
            yield site


def stable(site):
    return {**STATIC, **stores.bucket(site.lab, site.cleanup)}


def elastic(site):
    account = {"user": simulator.AGENT, "password": simulator.PASSWORD, "ca_cert": site.vcenter.ca}
    discovery = {**account, "server": site.lab.forward(site.vcenter.port)}
    return {"topology": "elastic", "discovery": discovery, **stores.share(site.lab)}


@pytest.mark.parametrize("topology", [stable, elastic])
def test_a_cluster_forms_outlives_its_leaders_vm_and_scales(site, topology):
    site.up(**topology(site))
    site.assert_voters(3)
    for vm in site.hypervisor.vms().values():
        for value in simulator.extra_config(vm).values():
            with contextlib.suppress(ValueError):
                value += base64.b64decode(value).decode("latin-1")
            for secret in ("PRIVATE KEY", simulator.PASSWORD, gateway.SECRET):
                assert secret not in value

    with site.writer() as writer:
        writer.wait()
        site.hypervisor.destroy(site.leader())
        writer.wait()
        site.up("--refresh", size=5)
        site.assert_voters(5)
        site.up(size=3)
        site.assert_voters(3)
        writer.wait()
    writer.assert_nothing_lost()


@pytest.mark.parametrize("topology", [stable, elastic])
def test_a_cluster_that_loses_every_vm_and_disk_returns_from_its_backup(site, topology):
    site.up(**topology(site), backups={"interval": "10s"})
    with site.writer() as writer:
        writer.wait(10)

    def backed_up():
        backups = [s.last_backup for s in site.statuses().values() if s.last_backup]
        return any(backup.revision >= max(writer.acknowledged.values()) for backup in backups)

    wait_for(backed_up, 300)
    for name in site.hypervisor.vms():
        site.hypervisor.destroy(name, with_disk=True)
    site.up("--refresh")
    site.assert_voters(3)
    assert {status.generation for status in site.statuses().values()} == {2}
    writer.assert_nothing_lost()


@pytest.mark.parametrize("topology", [stable, elastic])
def test_a_new_template_and_a_first_store_take_down_one_member_at_a_time(site, topology):
    args = topology(site)
    site.up(**{**args, "store": False}, disk_type="lazy")
    before = {vm._moId for vm in site.hypervisor.vms().values()}
    status = [Path(sys.executable).with_name("pulumi-etcd"), "status", "--from-store"]
    shown = subprocess.run(status, cwd=site.stack.folder, env=site.stack.env, capture_output=True)
    site.vcenter.add_template("debian-2", size=4)
    leader, made = site.leader(), len(site.lab.machines)
    with site.writer() as writer, site.counting_servers() as counts:
        writer.wait()
        site.up(template="debian-2", store=args["store"], etcd_settings={"snapshot-count": 5000})
        writer.wait()
    writer.assert_nothing_lost()
    site.assert_voters(3)
    assert not before & {vm._moId for vm in site.hypervisor.vms().values()}
    assert min(counts) == 2
    assert [machine.name for machine in site.lab.machines[made:]][2:] == [leader]
    assert site.stack.changes() == {}
    site.stack.destroy()
    assert site.hypervisor.vms() == {}
    assert b"main-2" in shown.stdout and b"leader" in shown.stdout, shown
