"""The other platforms through the plugin, under the real engine and against their simulators."""

import json

import boto3
import pytest

from pulumi_etcd.plugin.spelling import camel
from tests.support import plugin
from tests.support.aws.moto import REGION
from tests.support.aws.stack import aws_stack, moto_in_process
from tests.support.bridge.install import plugins
from tests.support.engine import Stack
from tests.support.gcp.simulator import Simulator
from tests.support.gcp.stack import gcp_stack
from tests.support.vcenter import simulator
from tests.support.vcenter.stack import PLACE, PROGRAM, vsphere_stack

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]
STATIC = """
cloud_init = pulumi.Output.secret("#cloud-config\\nhostname: hush-hush\\n")
cluster = Remote("static", "main", {**args, "machines": None, "cloudInit": cloud_init})
pulumi.export("machines", cluster.machines)
"""
VSPHERE = """
import pulumi_vsphere

own = pulumi_vsphere.Provider("own", user=args.pop("user"), password=args.pop("password"))
Remote("vsphere", "main", args, pulumi.ResourceOptions(providers=[own]))
"""


def planned(stack, args):
    """What a preview would make, by type, and all that it says."""
    run = plugin.add_plugin(stack).preview({"size": 1, **args}, "--json")
    states = (step["newState"] for step in json.loads(run.stdout)["steps"])
    return {state["type"].rpartition(":")[2]: state for state in states}, run.text


def test_static_gives_each_machine_its_files_as_a_secret(tmp_path):
    path = [plugins(tmp_path / "plugins", "tls")]
    stack = plugin.add_plugin(Stack(tmp_path / "stack", plugin.PROGRAM + STATIC, path=path))
    refused = stack.preview({"members": {"a": "10.0.0.11"}}, check=False)
    assert refused.code != 0 and 'EtcdCluster "main": store is required' in refused.text
    # The calling program prints a traceback of its own, but the plugin adds none.
    assert "self_hosted.py" not in refused.text
    stack.up({"members": {"a": "10.0.0.11"}, "store": False})
    files = stack.outputs()["machines"]["a"]
    assert set(files) == {"userData", "script", "secrets"} and "hush-hush" in files["userData"]
    state = json.dumps(stack.resources())
    assert "hush-hush" not in state and "PRIVATE KEY" not in state


def test_a_warning_on_aws_spells_the_setting_as_the_caller_does(tmp_path):
    with moto_in_process() as url:
        program = plugin.PROGRAM + 'Remote("aws", "main", args)'
        stack = aws_stack(tmp_path, url, program)
        ec2 = boto3.Session("test", "test", region_name=REGION).client("ec2", endpoint_url=url)
        vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
        _, text = planned(stack, {"size": 3, "subnetIds": [subnet]})
    assert "Give subnetIds in three zones" in text


def test_gcp_previews(tmp_path):
    with Simulator() as cloud:
        stack = gcp_stack(tmp_path, cloud, plugin.PROGRAM + 'Remote("gcp", "main", args)')
        made, _ = planned(stack, {"diskSize": 30})
    assert made["Disk"]["inputs"]["size"] == 30 and "Gate" in made


def test_vsphere_takes_its_login_from_the_callers_provider(tmp_path):
    with simulator.VCenter() as vcenter:
        stack = vsphere_stack(tmp_path, vcenter)
        program = stack.folder / "__main__.py"
        program.write_text(program.read_text().replace(PROGRAM, plugin.PROGRAM + VSPHERE))
        args = {camel(key): value for key, value in PLACE.items()}
        args |= {"addresses": ["10.0.0.11/24"], "store": False}
        made, _ = planned(stack, {**args, "user": simulator.USER, "password": simulator.PASSWORD})
    assert "::own::" in made["VirtualMachine"]["provider"]
    address = made["Guard"]["inputs"]["address"]
    assert (address["user"], address["password"]) == (simulator.USER, "[secret]")
