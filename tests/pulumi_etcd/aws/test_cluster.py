import base64
import functools
import gzip
import json

import pulumi
import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Keys, Settings
from pulumi_etcd import aws
from tests.support.aws.mocks import (
    CLUSTER_ID,
    KEY,
    REGION,
    TARGET_GROUP,
    THREE_ZONES,
    Provider,
    cluster,
)
from tests.support.declarations import assert_pinned, declare
from tests.support.etcd import snapshot_file

SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me"
EVERYTHING = {
    "subnet_ids": THREE_ZONES,
    "clients": ["app", "ops"],
    "client_secrets": ["app"],
    "client_cidrs": ["10.1.0.0/16"],
    "client_security_group_ids": ["sg-app"],
    "scraper_cidrs": ["10.2.0.0/16"],
    "ssh_cidrs": ["10.3.0.0/16"],
    "ssh_keys": [SSH_KEY],
    "session_manager": True,
    "kms_key_arn": KEY,
    "bucket": "theirs",
    "mirror": "s3://mirror/etcd",
    "dns": {"zone_id": "ZTHEIRS"},
    "client_domain": "etcd.example.com",
    "load_balancer": {"zone_id": "ZTHEIRS"},
    "tags": {"team": "storage"},
}
SHAPES = {"stable": {}, "elastic": {"topology": "elastic"}, "everything": EVERYTHING}


@functools.cache
def shape(name):
    return cluster(**SHAPES[name])


def plain(value):
    return value["value"] if isinstance(value, dict) else value


def settings(program):
    published = program.one("BucketObjectv2", "main-settings")
    return documents.load(Settings, plain(published.inputs["content"]))


def user_data(template):
    return gzip.decompress(base64.b64decode(template.inputs["userData"])).decode()


def rules(program, group="sg-main-members"):
    return {
        (one.get("cidrIpv4") or one["referencedSecurityGroupId"], one["fromPort"], one["toPort"])
        for one in (rule.inputs for rule in program.all("SecurityGroupIngressRule"))
        if one["securityGroupId"] == group
    }


@pytest.mark.parametrize("name", SHAPES)
def test_no_resource_is_renamed(name):
    assert_pinned([resource.path for resource in shape(name)], __file__, name)


def test_an_upgrade_of_this_package_replaces_no_machine():
    assert settings(shape("stable")).template == "af9ccebbdc3e7c9c"
    assert settings(shape("elastic")).template == "fa5d4d239694f4f5"


def test_a_stable_member_is_declared_with_its_own_name_address_disk_and_zone():
    program = shape("stable")
    assert [(m.host, m.address, m.storage_id, m.zone) for m in settings(program).members] == [
        (f"main-{i}.main.prod.etcd.internal", f"10.0.0.1{i}", f"vol-main-{i}", REGION + zone)
        for i, zone in enumerate("acd")
    ]
    for index in range(3):
        group = program.one("Group", f"main-{index}").inputs
        assert (group["minSize"], group["maxSize"]) == (1, 1)
        assert group["vpcZoneIdentifiers"] == [f"subnet-main-subnet-{index}"]
    assert program.outputs["endpoints"] == [m.client_url for m in settings(program).members]
    assert program.outputs["metrics_targets"][:2] == ["10.0.0.10:2381", "10.0.0.10:2383"]


@pytest.mark.parametrize("topology", ["stable", "elastic"])
def test_a_group_outlives_its_instances_which_hold_the_interfaces(topology):
    groups = shape(topology).all("Group")
    assert {group.inputs["forceDelete"] for group in groups} == {False}


def test_an_elastic_group_never_picks_its_own_victims():
    program = shape("elastic")
    group = program.one("Group").inputs
    assert group["protectFromScaleIn"] and group["desiredCapacity"] == 3
    assert group["healthCheckType"] == "EC2" and "AZRebalance" in group["suspendedProcesses"]
    assert "instanceRefresh" not in group
    assert settings(program).members == ()
    assert program.outputs["endpoints"] == ["https://main.prod.etcd.internal:2379"]
    peer = program.one("CertRequest", "main-peer-group").inputs
    assert peer["dnsNames"] == [f"*.{REGION}.compute.internal"]


@pytest.mark.parametrize("name", SHAPES)
def test_machines_take_only_imdsv2_and_every_disk_is_encrypted(name):
    program = shape(name)
    disks = [volume.inputs for volume in program.all("Volume")]
    for template in program.all("LaunchTemplate"):
        assert template.inputs["metadataOptions"]["httpTokens"] == "required"
        disks += [device["ebs"] for device in template.inputs["blockDeviceMappings"]]
    assert len(disks) == (2 if name == "elastic" else 6)
    assert {(str(d["encrypted"]).lower(), d.get("kmsKeyId")) for d in disks} == {
        ("true", SHAPES[name].get("kms_key_arn"))
    }


def test_only_members_and_those_named_are_let_in():
    assert rules(shape("stable")) == {("sg-main-members", 2379, 2383)}
    assert rules(shape("everything")) == {
        ("sg-main-members", 2379, 2383),
        *((source, 2379, 2379) for source in ("10.1.0.0/16", "sg-app", "sg-main-balancer")),
        ("10.2.0.0/16", 2381, 2381),
        ("10.2.0.0/16", 2383, 2383),
        ("sg-main-balancer", 2383, 2383),
        ("10.3.0.0/16", 22, 22),
    }
    assert rules(shape("everything"), "sg-main-balancer") == {
        ("10.1.0.0/16", 2379, 2379),
        ("sg-app", 2379, 2379),
    }


def test_dns_names_each_member_and_lists_them_all():
    records = {
        (one["name"].removesuffix(".main.example.com"), one["type"]): one.get("records")
        for one in (record.inputs for record in shape("everything").all("Record"))
    }
    assert records["main-1", "A"] == ["10.0.0.11"]
    assert records["main-1", "TXT"] == ["name=main-1"]
    for service, port in (("bootstrap", 2379), ("server-ssl", 2380), ("client-ssl", 2379)):
        targets = [f"0 0 {port} main-{i}.main.example.com." for i in range(3)]
        assert records[f"_etcd-{service}._tcp", "SRV"] == targets


def test_records_that_the_user_keeps_are_used_and_left_alone():
    hosts, addresses = ["a.corp", "b.corp", "c.corp"], ["10.0.3.5", "10.0.4.5", "10.0.2.5"]
    program = cluster(
        subnet_ids=[*THREE_ZONES, "subnet-a2"], addresses=addresses, dns={"hosts": hosts}
    )
    assert not program.all("Record") and not program.all("Zone")
    assert [(m.host, m.address) for m in settings(program).members] == list(
        zip(hosts, addresses, strict=True)
    )
    assert program.one("NetworkInterface", "main-1").inputs["subnetId"] == "subnet-a2"


def test_the_client_domain_points_at_the_balancer_and_is_certified_and_advertised():
    program = shape("everything")
    assert program.one("Record", "main").inputs["aliases"][0]["zoneId"] == "ZELB"
    names = program.one("CertRequest", "main-server-main-0").inputs["dnsNames"]
    assert {"etcd.example.com", "balancer.elb.amazonaws.com", "main.example.com"} < set(names)
    assert settings(program).etcd.client_url == "https://etcd.example.com:2379"
    assert program.outputs["endpoints"] == ["https://etcd.example.com:2379"]
    assert "targetgroup/ours" in settings(program).options["target_group"]


def test_the_users_target_group_is_filled_and_its_balancer_can_check_health():
    program = cluster(
        size=1, load_balancer={"target_group_arn": TARGET_GROUP}, client_security_group_ids="sg-lb"
    )
    assert not program.all("LoadBalancer")
    assert settings(program).options["target_group"] == TARGET_GROUP
    assert ("sg-lb", 2383, 2383) in rules(program)


@pytest.mark.parametrize("name", SHAPES)
def test_settings_follow_what_they_name_and_machines_and_lists_follow_them(name):
    program = shape(name)
    published, gate = program.one("BucketObjectv2", "main-settings"), program.one("Gate")
    named = ("LaunchTemplate", "SecretVersion", "RolePolicy", "Volume", "Guard", "BucketPolicy")
    hosts = [record for record in program.all("Record") if record.name.startswith("main-a-")]
    first = [*hosts, program.one("BucketObjectv2", "main-agent")]
    first += [resource for kind in named for resource in program.all(kind)]
    assert {resource.path for resource in first} <= program.waits_for(published)
    for group in program.all("Group"):
        assert published.path in group.after and group.path in gate.after
    for record in program.all("Record"):
        assert (gate.path in record.after) == (record.inputs["type"] == "SRV")
    for resource in (*program.all("Volume"), *program.all("NetworkInterface")):
        assert program.one("Guard").path in resource.after


def test_a_seed_is_uploaded_before_the_settings_that_name_it(tmp_path):
    snapshot = snapshot_file(tmp_path, "3.4")
    program = cluster(size=1, seed=str(snapshot), bucket="theirs", bucket_prefix="/etcd/main/")
    seed = program.one("BucketObjectv2", "main-seed")
    assert seed.inputs["key"] == f"etcd/main/{settings(program).recovery.seed}"
    assert seed.path in program.one("BucketObjectv2", "main-settings").after
    assert program.outputs["store_url"] == f"s3://theirs/etcd/main?region={REGION}"


def test_the_store_is_private_versioned_encrypted_and_only_for_tls():
    program = cluster(size=1, kms_key_arn=KEY)
    assert program.one("BucketPublicAccessBlock").inputs["restrictPublicBuckets"]
    assert program.one("BucketVersioning").inputs["versioningConfiguration"]["status"] == "Enabled"
    assert KEY in str(program.one("BucketServerSideEncryptionConfiguration").inputs)
    [denial] = json.loads(program.one("BucketPolicy").inputs["policy"])["Statement"]
    assert denial["Effect"] == "Deny"
    assert denial["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
    assert program.outputs["store_url"].endswith(f"kms_key={KEY}")


@pytest.mark.parametrize("protected", [True, False])
def test_disks_the_store_and_the_ca_go_only_when_asked(protected):
    program = shape("stable") if protected else cluster(deletion_protection=False)
    buckets = [r for r in program if r.kind.startswith("Bucket") and r.kind != "BucketObjectv2"]
    assert {r.options.retainOnDelete for r in (*buckets, *program.all("Volume"))} == {protected}
    assert program.one("Bucket").inputs["forceDestroy"] != protected
    assert program.one("PrivateKey", "main-ca-default").options.protect == protected


def test_keys_travel_only_in_secrets_and_the_cas_key_nowhere():
    program = shape("everything")
    ca_key = plain(program.one("SelfSignedCert").inputs["privateKeyPem"]).splitlines()[1]
    for resource in program:
        if resource.kind == "Authority":  # It runs beside Pulumi, and keeps no key in the state.
            assert plain(resource.inputs["key"]) is not resource.inputs["key"]
        elif not resource.options.type.startswith("tls:"):
            text = user_data(resource) if resource.kind == "LaunchTemplate" else ""
            text += str(resource.inputs)
            assert ca_key not in text
            assert ("PRIVATE KEY" in text) == (resource.kind == "SecretVersion"), resource.path
    own = [program.one("SecretVersion", f"main-member-main-{i}") for i in range(3)]
    keys = [documents.load(Keys, version.inputs["secretString"]["value"]) for version in own]
    assert len({one.peer.key for one in keys}) == 3
    client = json.loads(
        plain(program.one("SecretVersion", "main-client-app").inputs["secretString"])
    )
    assert client == {"ca_cert": program.outputs["ca_cert"], **program.outputs["clients"]["app"]}


def test_user_data_fits_and_is_reproducible_at_the_largest_settings():
    hostile = '#cloud-config\nruncmd: ["echo $(id) `id` \'"]\n'
    largest = {
        **EVERYTHING,
        "size": 9,
        "bucket": "b" * 63,
        "bucket_prefix": "/".join(f"folder{index}" for index in range(40)),
        "etcd_settings": {"cipher-suites": ",".join(["TLS_AES_128_GCM_SHA256"] * 200)},
        "cloud_init": hostile,
    }
    name = "n" * 40
    first, second = (
        {t.name: t.inputs["userData"] for t in cluster(name, **largest).all("LaunchTemplate")}
        for _ in range(2)
    )
    assert len(first) == 9 and first == second
    assert max(len(base64.b64decode(data)) for data in first.values()) <= 16_384


@pytest.mark.parametrize(
    ("change", "stable_rolls", "elastic_rolls"),
    [
        ({"instance_type": "m7g.large"}, True, True),
        ({"image_id": "ami-ours"}, True, True),
        ({"ssh_keys": [SSH_KEY]}, True, True),
        ({"disk_size": 50}, False, True),
        ({"version": "3.5.16", "tags": {"a": "b"}, "clients": ["x"]}, False, False),
    ],
)
def test_machines_are_replaced_only_for_what_cannot_change_in_place(
    change, stable_rolls, elastic_rolls
):
    for topology, rolls in (("stable", stable_rolls), ("elastic", elastic_rolls)):
        program = cluster(**{"topology": topology, "size": 1, **change})
        new, old = settings(program), settings(shape(topology))
        assert (new.template != old.template) == rolls
        assert program.one("Change").inputs["template"] == new.template


def test_a_grown_disk_changes_the_settings_so_that_agents_grow_into_it():
    assert settings(cluster(size=1, disk_size=50)).options != settings(shape("stable")).options


def test_arm_machines_get_an_arm_image():
    program = cluster(size=1, instance_type="m7g.large")
    assert program.one("LaunchTemplate").inputs["imageId"] == "ami-latest-arm64"


def test_members_take_turns_by_zone_and_not_by_subnet():
    program = cluster(size=5, subnet_ids=["subnet-a", "subnet-a2", "subnet-b", "subnet-c"])
    assert [member.zone[-1] for member in settings(program).members] == list("abcab")


def test_values_may_come_from_other_resources():
    def make():
        later = pulumi.Output.from_input
        deferred = {key: later(EVERYTHING[key]) for key in ("subnet_ids", "kms_key_arn", "bucket")}
        deferred |= {
            "mirror": later("s3://mirror/etcd"),
            "image_id": later("ami-ours"),
            "cloud_init": later("#!/bin/sh\ntrue\n"),
            "client_security_group_ids": [later("sg-app")],
            "dns": {"zone_id": later("ZTHEIRS"), "domain": later("db.example.com")},
            "load_balancer": {"subnet_ids": later(THREE_ZONES)},
            "tags": {"team": later("storage")},
        }
        return aws.EtcdCluster("main", deferred)

    program = declare(make, Provider())
    assert program.outputs["store_url"].startswith(f"s3://theirs/{CLUSTER_ID}?")
    assert program.outputs["domain"] == "db.example.com"
    assert ("sg-app", 2379, 2379) in rules(program)


@pytest.mark.parametrize("name", ["a" * 40, "internal", "internal-etcd"])
def test_a_name_that_a_balancer_would_refuse_is_shortened(name):
    program = cluster(name, size=1, load_balancer={})
    for kind in ("aws:lb/loadBalancer:LoadBalancer", "aws:lb/targetGroup:TargetGroup"):
        [final] = [f"{r.name}-1234567" for r in program if r.options.type == kind]
        assert len(final) <= 32 and not final.startswith("internal-")
