import importlib.metadata
import json
import re

import pytest

from pulumi_etcd.plugin.fields import PLATFORMS, platform
from pulumi_etcd.plugin.schema import schema
from pulumi_etcd.plugin.spelling import camel, respell
from tools.folder import ROOT

SCHEMA = schema()


def cluster(name):
    return SCHEMA["resources"][f"pulumi-etcd:{name}:EtcdCluster"]


@pytest.mark.parametrize("name", PLATFORMS)
def test_every_argument_and_output_is_there_with_its_meaning(name):
    inputs, outputs = cluster(name)["inputProperties"], cluster(name)["properties"]
    assert set(inputs) == set(map(camel, platform(name).EtcdClusterArgs.__annotations__))
    assert {"endpoints", *map(camel, platform(name).EtcdCluster.__annotations__)} <= set(outputs)
    assert all(one["description"] for one in (cluster(name), *inputs.values(), *outputs.values()))


def test_the_types_are_exactly_those_that_are_referred_to():
    assert set(re.findall(r'"#/types/([^"]+)"', json.dumps(SCHEMA))) == set(SCHEMA["types"])


def test_only_an_input_may_be_an_output():
    inputs = cluster("aws")["inputProperties"]
    assert inputs["size"]["plain"] and inputs["clientCidrs"]["plain"]
    assert inputs["clientCidrs"]["items"] == inputs["subnetIds"]["items"] == {"type": "string"}
    assert "plain" not in inputs["subnetIds"]


def test_each_platform_keeps_its_own_choices():
    def choices(name):
        token = cluster(name)["inputProperties"]["diskType"]["$ref"].removeprefix("#/types/")
        return [choice["value"] for choice in SCHEMA["types"][token]["enum"]]

    assert "gp3" in choices("aws") and "thin" in choices("vsphere")


def test_the_outputs_that_hold_keys_are_secret():
    outputs = cluster("static")["properties"]
    assert {key for key, one in outputs.items() if one.get("secret")} == {"clients", "machines"}


def test_a_setting_is_respelled_but_not_a_path_or_a_maps_key():
    assert respell("Set tls.renew_before, not my_app, in /srv/data_dir.") == (
        "Set tls.renewBefore, not my_app, in /srv/data_dir."
    )
    assert "`clientDomain`" in cluster("aws")["properties"]["loadBalancerDnsName"]["description"]
    assert "`data_dir`" in cluster("local")["properties"]["members"]["description"]


def test_the_plugin_installs_the_sdk_that_these_tests_run():
    required = (ROOT / "plugin" / "requirements.txt").read_text().splitlines()
    assert f"pulumi=={importlib.metadata.version('pulumi')}" in required


@pytest.mark.parametrize("name", ["vsphere", "static"])
def test_a_store_may_be_false_in_every_language(name):
    store = cluster(name)["inputProperties"]["store"]
    assert [one.get("$ref") or one["type"] for one in store["oneOf"]] == [
        "#/types/pulumi-etcd:index:Store",
        "boolean",
    ]
    assert "Required" in store["description"]
