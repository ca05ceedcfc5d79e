"""The release's own programs and stack files, unchanged, against today's package."""

import json
import runpy
import shutil

import pulumi
import pytest
import yaml

from tests.support.aws import mocks as aws
from tests.support.declarations import declare
from tests.support.engine import Stack
from tests.support.gcp import mocks as gcp
from tests.support.gcp.world import PROJECT
from tests.support.local import power_off
from tests.support.pki import Authority
from tests.support.ports import free_ports
from tests.support.vcenter import mocks as vsphere
from tools import release
from tools.etcd import link_for_tests
from tools.folder import ROOT

STATIC = {"members": {"a": "10.0.0.1", "b": "10.0.0.2", "c": "10.0.0.3"}, "store": False}
PLATFORMS = {
    "aws": (aws.Provider, {}),
    "gcp": (gcp.Provider, {"gcp:project": PROJECT}),
    "vsphere": (vsphere.Provider, {**vsphere.LOGIN, "store": False}),
    "static": (vsphere.Provider, STATIC),
}
EXAMPLES = {
    "existing_network": (
        "EtcdCluster",
        {"subnet_ids": aws.THREE_ZONES, "app_security_group_id": "sg-app"},
    ),
    "parts": (
        "MemberRole",
        {
            "vpc_id": "vpc-1",
            "subnet_ids": aws.THREE_ZONES,
            "members": {"etcd-0": "10.0.1.5"},
            "bucket": "b-1",
        },
    ),
    "github_roles": ("RolePolicy", {"repository": "us/infra"}),
}


def declared(program, provider, config):
    """What it declares under mocks, and the names that it exports."""
    given = {
        key if ":" in key else f"app:{key}": value if isinstance(value, str) else json.dumps(value)
        for key, value in config.items()
    }
    exported = set()

    def run():
        runpy.run_path(str(program))
        exported.update(pulumi.runtime.get_root_resource().outputs)

    return declare(run, provider(), given), exported


def stack_file(platform):
    path = release.source(release.LATEST) / "stacks" / f"Pulumi.{platform}.yaml"
    config = yaml.safe_load(path.read_text())["config"] if path.exists() else {}
    return {key.removeprefix("pulumi-etcd:"): value for key, value in config.items()}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_released_config_keys_work_with_the_released_program_and_with_todays(platform):
    provider, more = PLATFORMS[platform]
    clusters = {"main": {}, "events": {"clients": ["kube"]}}
    config = {**stack_file(platform), **more, "platform": platform, "clusters": clusters}
    old, exported = declared(release.source(release.LATEST) / "__main__.py", provider, config)
    new, still_exported = declared(ROOT / "__main__.py", provider, config)
    assert sorted(one.name for one in old.all("EtcdCluster")) == ["events", "main"]
    assert {one.path for one in old} == {one.path for one in new}
    assert {"endpoints", "clusters"} <= exported <= still_exported


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_released_example_for_aws_declares_its_resources(example):
    kind, config = EXAMPLES[example]
    path = release.source(release.LATEST) / "examples" / example / "__main__.py"
    assert declared(path, aws.Provider, config)[0].all(kind)


def real(program, folder, **config):
    link_for_tests()
    stack = Stack(folder, "", config={f"test:{key}": value for key, value in config.items()})
    shutil.copy(release.source(release.LATEST) / program / "__main__.py", folder)
    return stack


@pytest.mark.long
def test_the_released_program_brings_up_its_local_stack(tmp_path):
    config = {**stack_file("local"), "platform": "local", "base_port": free_ports(15)[0]}
    stack = real(".", tmp_path, **config)
    try:
        stack.up()
        outputs = stack.outputs()
        assert (len(outputs["endpoints"]), list(outputs["clients"])) == (3, ["app"])
        assert stack.changes() == {}
    finally:
        power_off(tmp_path)


@pytest.mark.long
def test_the_released_consumer_reads_the_released_kubernetes_example(tmp_path):
    ports = {"main_port": free_ports(5)[0], "events_port": free_ports(5)[0]}
    authority = Authority()
    ca = {"ca_cert": authority.cert, "ca_key": authority.key}
    owner = real("examples/kubernetes", tmp_path / "a", size=1, **ports, **ca)
    consumer = real("examples/consumer", tmp_path / "b")
    consumer.env["PULUMI_BACKEND_URL"] = owner.env["PULUMI_BACKEND_URL"]
    consumer.run("stack", "init", "app")
    given = ("--config=etcd_stack=organization/test/test", "--config=client=kube-apiserver")
    try:
        owner.up()
        consumer.up(None, *given)
        assert consumer.outputs()["servers"] == f"https://127.0.0.1:{ports['main_port']}"
    finally:
        power_off(tmp_path)
