import base64
import bz2
import dataclasses

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Existence, Machine, Phase
from etcd_bootstrap.formats.settings import Boot, EtcdConfig, Keys, Pair, Settings, Topology
from etcd_bootstrap.platforms import base, disk
from etcd_bootstrap.platforms.gcp import options
from tests.support.gcp import compute, dns, groups, secrets, storage
from tests.support.gcp.compute import HOME
from tests.support.gcp.world import PROJECT, REGION, ZONES, Raw, Refusal

ID = "main-0a1b2c3d"
LABELS = {options.CLUSTER_LABEL: ID}
ELASTIC = Settings(
    "main", 3, EtcdConfig("3.5.30"), Topology.ELASTIC, options={options.ZONES: ",".join(ZONES[:3])}
)


def connect(project=PROJECT):
    given = {options.PROJECT: project, options.REGION: REGION, options.CLUSTER_ID: ID}
    return base.connect(Boot("main", "gcp", store="gs://bucket/main", options=given))


@pytest.fixture
def platform(gcp):
    storage.add_bucket(gcp, "bucket")
    return connect()


@pytest.fixture
def mounts(monkeypatch):
    mounted = []
    monkeypatch.setattr(disk, "mount", lambda devices, target: mounted.append((*devices, target)))
    return mounted


@pytest.fixture
def group(gcp):
    """An elastic group of three, whose first instance is the caller."""
    region = f"{HOME}/regions/{REGION}"
    subnet = compute.add(gcp, f"{region}/subnetworks", {"name": "s", "ipCidrRange": "10.0.0.0/24"})
    properties = {
        "labels": LABELS,
        "machineType": "n2-standard-2",
        "serviceAccounts": [{}],
        "disks": [],
        "metadata": {"items": []},
        "networkInterfaces": [{"subnetwork": subnet["selfLink"]}],
    }
    template = compute.add(
        gcp, f"{region}/instanceTemplates", {"name": ID, "properties": properties}
    )
    fields = {
        "name": ID,
        "baseInstanceName": ID,
        "targetSize": 3,
        "versions": [{"instanceTemplate": template["selfLink"]}],
        "distributionPolicy": {"zones": [{"zone": zone} for zone in ZONES[:3]]},
    }
    made = compute.add(gcp, f"{region}/instanceGroupManagers", fields)
    groups.converge(gcp)
    gcp.caller = next(iter(gcp.all("instances").values()))
    return made


@pytest.fixture
def stable(gcp):
    """The settings of a stable cluster, whose member main-0 is the caller."""
    members = []
    for index, zone in reversed(list(enumerate(ZONES[:3]))):
        made = compute.add(gcp, f"{HOME}/zones/{zone}/disks", {"name": "data", "status": "READY"})
        name, storage_id = f"main-{index}", options.storage_id(zone, made["id"])
        member = Machine(
            name, f"{name}.etcd.test", storage_id, address=f"10.0.0.{index + 1}", zone=zone
        )
        items = {options.MEMBER_KEY: name, options.STORAGE_ID_KEY: storage_id}
        metadata = {"items": [{"key": key, "value": value} for key, value in items.items()]}
        gcp.caller = compute.add_instance(
            gcp, f"{ID}-{index}", zone, [member.address], labels=LABELS, metadata=metadata
        )
        members.insert(0, member)
    return dataclasses.replace(ELASTIC, topology=Topology.STABLE, members=tuple(members))


def with_options(settings, more):
    return dataclasses.replace(settings, options={**settings.options, **more})


def test_an_elastic_machine_sees_itself_as_discovery_does(platform, group, gcp):
    me = platform.me(ELASTIC)
    assert me in platform.machines(ELASTIC)
    assert me.host == f"{gcp.caller['name']}.us-central1-a.c.test-project.internal"
    assert me.storage_id == f"us-central1-a/{gcp.caller['id']}"


def test_a_domain_scoped_project_has_its_name_turned_round_in_dns():
    assert options.internal_domain("example.com:app", "z") == "z.c.app.example.com.internal"


def test_a_stable_machine_is_its_declared_member(platform, stable, gcp):
    assert platform.me(stable) == dataclasses.replace(stable.members[0], id=gcp.caller["id"])
    assert [dataclasses.replace(m, id="") for m in platform.machines(stable)] == [*stable.members]


def test_a_leaver_still_knows_its_name_and_disk(platform, stable):
    me = platform.me(dataclasses.replace(stable, members=stable.members[1:]))
    assert (me.name, me.storage_id) == ("main-0", stable.members[0].storage_id)


def test_a_disk_other_than_the_declared_one_is_not_mounted(platform, stable, mounts):
    other = dataclasses.replace(stable.members[0], storage_id="us-central1-a/1")
    with pytest.raises(PlatformError, match="settings give main-0 disk us-central1-a/1"):
        platform.prepare(dataclasses.replace(stable, members=(other,)))
    assert mounts == []


def test_a_stable_machine_mounts_its_disk_while_the_apis_are_down(platform, stable, mounts, gcp):
    gcp.outage = Refusal(503, "down")
    platform.prepare(stable)
    assert mounts == [("/dev/disk/by-id/google-etcd-data", "/var/lib/etcd")]


@pytest.mark.parametrize("status", ["STOPPING", "TERMINATED", "SUSPENDED", "REPAIRING"])
def test_an_instance_that_is_off_may_come_back(platform, group, gcp, status):
    me = platform.me(ELASTIC)
    gcp.caller["status"], gcp.repairs = status, False
    assert dataclasses.replace(me, phase=Phase.STOPPED) in platform.machines(ELASTIC)
    assert platform.look_up(ELASTIC, [me.storage_id]) == {me.storage_id: Existence.EXISTS}


def test_in_stable_the_disk_has_the_fate_and_not_the_machine(platform, stable, gcp):
    for path in gcp.all("instances"):
        compute.remove_instance(gcp, path)
    gcp.get(f"{HOME}/zones/{ZONES[1]}/disks/data")["status"] = "DELETING"
    del gcp.resources[f"{HOME}/zones/{ZONES[2]}/disks/data"]
    compute.add(gcp, f"{HOME}/zones/{ZONES[2]}/disks", {"name": "data"})
    storage_ids = [member.storage_id for member in stable.members]
    expected = dict(zip(storage_ids, (Existence.EXISTS, Existence.DESTROYED, Existence.NOT_FOUND)))
    assert platform.look_up(stable, [*storage_ids, "vol-0123"]) == expected


@pytest.mark.parametrize("fault", [Raw(404, b"<html>Not Found"), Raw(200, b"{}"), Raw(200, b"[]")])
def test_a_reply_that_is_not_about_the_holder_is_no_fate(platform, stable, gcp, fault):
    gcp.outage = fault
    with pytest.raises(PlatformError):
        platform.look_up(stable, [stable.members[0].storage_id])


def test_a_missing_project_is_no_fate(stable):
    with pytest.raises(PlatformError, match="projects/another"):
        connect("another").look_up(stable, [stable.members[0].storage_id])


def test_replacing_twice_spares_the_successor_of_the_same_name(platform, group):
    old = platform.machines(ELASTIC)[1]
    platform.replace(ELASTIC, old)
    [successor] = [m for m in platform.machines(ELASTIC) if m.name == old.name]
    assert platform.look_up(ELASTIC, [old.storage_id]) == {old.storage_id: Existence.NOT_FOUND}
    platform.replace(ELASTIC, old)
    platform.release(ELASTIC, old)
    assert successor in platform.machines(ELASTIC)


def test_a_declared_member_is_replaced_without_its_instance_id(platform, stable):
    platform.replace(stable, stable.members[1])
    assert [m.name for m in platform.machines(stable)] == ["main-0", "main-2"]


def test_release_shrinks_the_group_by_exactly_that_machine(platform, group):
    first, leaver, last = platform.machines(ELASTIC)
    for _ in range(2):
        platform.release(ELASTIC, leaver)
    assert (platform.machines(ELASTIC), group["targetSize"]) == ([first, last], 2)


def test_an_operation_that_fails_is_reported(platform, group, gcp):
    me = platform.me(ELASTIC)
    gcp.faults = [None, Raw(200, b'{"error": {"errors": [{"message": "not ready"}]}}')]
    with pytest.raises(PlatformError, match="refused: not ready"):
        platform.release(ELASTIC, me)


@pytest.mark.parametrize(
    ("held", "published", "expected"), [(5, 5, 5), (1, 1, 3), (5, 3, 3)], ids=str
)
def test_the_group_only_grows_and_only_for_current_settings(
    platform, group, mounts, held, published, expected
):
    document = documents.dump(dataclasses.replace(ELASTIC, size=published))
    platform.store.write("settings.json", document)
    platform.prepare(dataclasses.replace(ELASTIC, size=held))
    assert group["targetSize"] == expected


def test_a_group_that_cannot_grow_is_reported_but_holds_up_no_boot(platform, group, mounts, gcp):
    gcp.outage = Refusal(403, "Quota exceeded")
    platform.prepare(ELASTIC)
    with pytest.raises(PlatformError, match="Quota exceeded"):
        platform.prepare(ELASTIC)


def test_keys_are_the_version_that_the_settings_name(platform, stable, gcp):
    for ca in ("first", "second"):
        keys = Keys(ca, ca, *[Pair("cert", "key")] * 3)
        secrets.add_version(gcp, f"{ID}-0", base64.b64encode(documents.dump(keys)).decode())
    pinned = with_options(stable, {f"{options.SECRET_VERSION}main-0": "1"})
    assert (platform.keys(pinned).client_ca, platform.keys(stable).client_ca) == ("first", "second")


def test_the_record_lists_the_live_members_and_is_written_only_to_change(platform, stable, gcp):
    dns.add_zone(gcp, "zone", "etcd.test.")
    zone = f"{HOME}/managedZones/zone"
    settings = with_options(stable, {options.DNS_ZONE: zone, options.RECORD: "etcd.test"})
    for live in (stable.members, stable.members[::-1], stable.members[1:]):
        platform.register(settings, live)
        [record] = dns.records(gcp)
        assert record["rrdatas"] == sorted(member.address for member in live)
    assert [call.rpartition(".")[2] for call in gcp.calls if "get" not in call] == [
        "create",
        "patch",
    ]


def test_a_mirror_and_a_new_agent_come_from_cloud_storage(platform):
    platform.store.write("v3/etcd.tar.gz", b"archive")
    platform.store.write(options.bundle_key("abc"), base64.b64encode(bz2.compress(b"agent")))
    platform.store.write(options.bundle_key("bad"), b"AAAA")
    assert b"".join(platform.download("gs://bucket/main/v3/etcd.tar.gz")) == b"archive"
    assert b"".join(platform.bundle("abc")) == b"agent"
    with pytest.raises(PlatformError, match="cannot be unpacked"):
        platform.bundle("bad")


@pytest.mark.parametrize(("lifetime", "tokens"), [(3600, 1), (30, 3)])
def test_a_token_is_kept_until_it_nears_its_end(platform, gcp, lifetime, tokens):
    gcp.token_lifetime = lifetime
    for _ in range(3):
        platform.store.read("key")
    assert len(gcp.tokens) - 1 == tokens
