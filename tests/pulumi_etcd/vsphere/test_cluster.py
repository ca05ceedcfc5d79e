"""What the component declares, under the real SDKs."""

import base64
import functools
import gzip
import json

import dns.zone
import pulumi
import pulumi_vsphere
import pytest
import yaml

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.platforms.self_hosted import Secrets
from etcd_bootstrap.platforms.vsphere import guestinfo
from pulumi_etcd import vsphere
from pulumi_etcd.arguments.reader import ArgumentError
from pulumi_etcd.userdata import bundle
from pulumi_etcd.vsphere.vcenter import MACHINE
from tests.support.declarations import assert_pinned, declare
from tests.support.vcenter.mocks import LEAF, LOGIN, Provider
from tools.folder import ROOT

PLACE = {
    "datacenter": "dc",
    "compute_cluster": "compute",
    "datastores": ["fast-a", "fast-b"],
    "network": "lan",
    "template": "ubuntu",
}
BUCKET = {"bucket": "backups", "access_key_id": "id", "secret_access_key": "buckets-secret"}
STABLE = {
    **PLACE,
    "addresses": [f"10.0.0.{11 + n}/24" for n in range(5)],
    "gateway": "10.0.0.1",
    "dns_servers": ["10.0.0.2"],
    "dns": {"domain": "etcd.example.com"},
    "store": {**BUCKET, "endpoint": "https://s3.example.com"},
}
ELASTIC = {
    **PLACE,
    "topology": "elastic",
    "discovery": {"user": "etcd@vsphere.local", "password": "agents-password"},
    "store": {"directory": "/mnt/etcd"},
}
SHAPES = {"stable": STABLE, "elastic": ELASTIC}


def cluster(args, config=LOGIN):
    return declare(lambda: vsphere.EtcdCluster("main", args), Provider(), config)


@functools.cache
def shape(name):
    return cluster(SHAPES[name])


def plain(value):
    return value["value"] if isinstance(value, dict) and "value" in value else value


def settings(program):
    return documents.load(Settings, program.one("Publication").inputs["settings"])


def digests(program):
    return [vm.inputs["extraConfig"][MACHINE] for vm in program.all("VirtualMachine")]


@pytest.mark.parametrize("name", SHAPES)
def test_no_resource_is_renamed(name):
    assert_pinned([resource.path for resource in shape(name)], __file__, name)


def test_an_upgrade_of_this_package_replaces_no_vm():
    assert [digests(shape(name))[0] for name in SHAPES] == ["5848bfa4de482202", "808b15d7a0b72d87"]


def test_only_what_a_running_vm_cannot_take_replaces_it(monkeypatch):
    before = digests(shape("stable"))
    assert not set(before) & set(digests(cluster({**STABLE, "num_cpus": 4})))
    monkeypatch.setattr(bundle.Bundle, "sha256", property(lambda _: "0" * 64))
    live = {"size": 5, "disk_size": 50, "version": "3.5.30", "clients": ["a"], "quota": "4GiB"}
    assert digests(cluster({**STABLE, **live}))[:3] == before


@pytest.mark.parametrize("name", SHAPES)
def test_each_vm_waits_for_a_turn_that_follows_the_vm_before(name):
    program = shape(name)
    for number in (1, 2):
        vm, turn = program.one("VirtualMachine", f"main-{number}"), f"main-{number}-turn"
        assert program.one("Turn", turn).path in vm.after
        assert (
            program.one("VirtualMachine", f"main-{number - 1}").path
            in program.one("Turn", turn).after
        )
        assert vm.options.deleteBeforeReplace
        assert list(vm.options.replaceOnChanges) == [f"extraConfig.{MACHINE}"]
        assert vm.inputs["extraConfigRebootRequired"] is False
    # Or the first successor could never serve, and the second VM's turn would never come.
    first = program.waits_for(program.one("Delivery", "main-0-secrets"))
    assert program.one("VirtualMachine", "main-1").path not in first
    gated = program.waits_for(program.one("Gate"))
    assert {one.path for one in (*program.all("Delivery"), program.one("Publication"))} <= gated


@pytest.mark.parametrize("name", SHAPES)
def test_no_secret_is_in_extra_config_the_settings_or_a_plain_input(name):
    program = shape(name)
    seen = json.dumps([vars(settings(program).etcd), program.one("Publication").inputs["settings"]])
    for vm in program.all("VirtualMachine"):
        entries = vm.inputs["extraConfig"]
        seen += str(entries) + base64.b64decode(entries["guestinfo.metadata"]).decode()
        seen += gzip.decompress(base64.b64decode(entries["guestinfo.userdata"])).decode()
        assert max(map(len, entries.values())) <= 64 * 1024
        assert guestinfo.AGENT.format(0) in entries
    for resource in program:
        for value in resource.inputs.values():
            seen += "" if plain(value) is not value else str(value)
    for secret in (
        LEAF.key.splitlines()[1],
        "buckets-secret",
        "agents-password",
        "pulumis-password",
    ):
        assert secret not in seen


def test_a_stable_member_has_its_own_address_and_a_disk_that_outlives_it():
    program = shape("stable")
    disk, vm = program.one("DataDisk", "main-1-data"), program.one("VirtualMachine", "main-1")
    assert (disk.inputs["datastore"], disk.options.retainOnDelete) == ("fast-b", True)
    assert vm.inputs["disks"][1] == {
        "label": "data",
        "unitNumber": 1,
        "attach": True,
        "path": "folder/main-1-data.vmdk",
        "datastoreId": "id-of-fast-b",
        "diskMode": "independent_persistent",
    }
    member = settings(program).members[1]
    assert (member.name, member.host, member.storage_id) == (
        "main-1",
        "10.0.0.12",
        "uuid-of-main-1-data",
    )
    metadata = json.loads(base64.b64decode(vm.inputs["extraConfig"]["guestinfo.metadata"]))
    interface = metadata["network"]["ethernets"]["eth0"]
    assert interface["addresses"] == ["10.0.0.12/24"]
    assert interface["match"]["macaddress"] == vm.inputs["networkInterfaces"][0]["macAddress"]
    assert interface["match"]["macaddress"] == "00:50:56:00:00:0c"
    delivered = plain(program.one("Delivery", "main-1-secrets").inputs["secrets"])
    assert documents.load(Secrets, delivered).secret_access_key == "buckets-secret"
    assert not program.all("Role")


def test_the_example_stack_at_size_one_and_unprotected_keeps_no_disk_and_needs_no_rule():
    config = yaml.safe_load((ROOT / "stacks/Pulumi.vsphere.yaml").read_text())["config"]
    args = {key.removeprefix("pulumi-etcd:"): value for key, value in config.items()}
    program = cluster({**args, "size": 1, "deletion_protection": False})
    assert not program.one("DataDisk").options.retainOnDelete
    assert not program.all("ComputeClusterVmAntiAffinityRule")


def test_elastic_members_are_tagged_kept_apart_and_may_read_only_their_own_folder():
    program = shape("elastic")
    vms = program.all("VirtualMachine")
    entries = vms[0].inputs["extraConfig"]
    assert (entries["tags_environment"], entries["tags_role"]) == ("prod", "etcd-main")
    rule = program.one("ComputeClusterVmAntiAffinityRule")
    assert rule.inputs["virtualMachineIds"] == [f"id-of-{vm.name}" for vm in vms]
    assert program.one("Role").inputs["rolePrivileges"] == []
    permission = program.one("EntityPermissions").inputs
    assert permission["entityId"] == program.outputs["folder_id"]
    assert permission["permissions"][0]["userOrGroup"] == "VSPHERE.LOCAL\\etcd"
    assert [(m.name, m.host, m.storage_id) for m in settings(program).members] == [
        (vm.name, "", "") for vm in vms
    ]
    assert program.outputs["endpoints"] == [f"https://10.9.0.1{n}:2379" for n in range(3)]
    assert program.outputs["store_url"] == "file:///mnt/etcd/app-prod-main"


def test_the_zone_file_holds_the_records_and_a_name_server_can_read_it():
    outputs = shape("stable").outputs
    zone = dns.zone.from_text(
        outputs["zone_file"], "example.com", relativize=False, check_origin=False
    )
    read = {(str(name), rdata.rdtype.name, str(rdata)) for name, _, rdata in zone.iterate_rdatas()}
    assert len(read) == sum(len(record["values"]) for record in outputs["dns_records"]) == 15
    assert {
        ("main-2.etcd.example.com.", "A", "10.0.0.13"),
        ("main-2.etcd.example.com.", "TXT", '"name=main-2"'),
        ("_etcd-bootstrap._tcp.etcd.example.com.", "SRV", "0 0 2379 main-2.etcd.example.com."),
    } <= read


def test_with_dynamic_dns_members_go_by_name():
    program = cluster(
        {**PLACE, "size": 1, "store": False, "dns": {"domain": "a.test", "dynamic": True}}
    )
    assert program.outputs["endpoints"] == ["https://main-0.a.test:2379"]
    assert settings(program).members[0].host == "main-0.a.test"
    assert {record["type"] for record in program.outputs["dns_records"]} == {"TXT", "SRV"}


def test_an_explicit_provider_and_values_from_other_resources_are_used():
    def make():
        later = pulumi.Output.from_input
        provider = pulumi_vsphere.Provider(
            "other", vsphere_server="other.test", user="u", password="p"
        )
        args = {key: later(value) for key, value in STABLE.items() if isinstance(value, str)}
        args |= {"addresses": [later("10.0.0.11/24")], "dns": {"domain": later("a.test")}}
        options = pulumi.ResourceOptions(providers=[provider])
        return vsphere.EtcdCluster("main", {**STABLE, **args, "size": 1}, options)

    program = declare(make, Provider(), LOGIN)
    assert plain(program.one("Publication").inputs["address"])["server"] == "other.test"
    assert program.outputs["members"] == [
        {"name": "main-0", "client_url": "https://10.0.0.11:2379"}
    ]


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (STABLE, {"template": None}, "template is required"),
        (STABLE, {"template": "two-disks", "size": 1}, "has 2 disks"),
        (STABLE, {"datastores": []}, "datastores is empty"),
        (STABLE, {"size": 7}, "addresses has 5 for 7 members"),
        (STABLE, {"addresses": ["10.0.0.11"] * 3}, "with its prefix length"),
        (STABLE, {"addresses": ["10.0.0.11/24"] * 3}, "has 10.0.0.11 twice"),
        (STABLE, {"gateway": "10.1.0.1"}, "gateway must be another address in 10.0.0.0/24"),
        (STABLE, {"addresses": None}, "gateway has no effect with DHCP"),
        (PLACE, {}, "addresses is required in the stable topology"),
        (PLACE, {"dns": {"dynamic": True}}, "dns.domain is required"),
        (STABLE, {"memory": 8}, "memory is in MiB"),
        (STABLE, {"cloud_init": "packages: [a]"}, "would be ignored"),
        (STABLE, {"discovery": {"user": "a"}}, "discovery is not used"),
        (ELASTIC, {"discovery": None}, "discovery.user is required"),
        (ELASTIC, {"discovery": {"user": "a", "password": "b", "ca_cert": "ca.pem"}}, "PEM text"),
        (
            ELASTIC,
            {"size": 1, "discovery": {"user": "vsphere.local\\Pulumi", "password": "b"}},
            "the account that Pulumi itself uses",
        ),
        (STABLE, {"store": {**BUCKET, "endpoint": "http://s3"}}, "must not travel in the clear"),
        (STABLE, {"store": {**BUCKET, "directory": "/mnt"}}, "a cluster has one store"),
        (STABLE, {"store": None}, "store is required: without one the cluster takes no backups"),
        (ELASTIC, {"store": None}, "or set store to false to accept that"),
        (STABLE, {"store": {"bucket": "b"}}, "store.access_key_id is required"),
        (STABLE, {"store": {"directory": "mnt"}}, "absolute path of a mount point"),
        (STABLE, {"store": False, "backups": {"interval": "1h"}}, "backups needs a store"),
        (ELASTIC, {"mirror": "s3://mirror"}, "mirror must be https://"),
    ],
)
def test_bad_arguments_are_refused_with_the_fix(base, changes, message):
    with pytest.raises(ArgumentError, match='EtcdCluster "main": ') as refusal:
        cluster({**base, **changes})
    assert message in str(refusal.value)
