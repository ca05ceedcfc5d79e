"""The real engine and the real providers' code, against moto. No machine boots: see tests/lab."""

import json
import time

import boto3
import pytest
from moto.core.base_backend import BackendDict
from moto.server import ThreadedMotoServer
from moto.sts.models import sts_backends

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.stores.s3 import Location
from tests.support.aws.moto import REGION
from tests.support.aws.stack import aws_stack
from tools.folder import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


class Cloud:
    def __init__(self, url):
        self.url = url
        self._session = boto3.Session("test", "test", region_name=REGION)

    def __getattr__(self, service):
        return self._session.client(service, endpoint_url=self.url)

    def capacity(self):
        groups = self.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"]
        return sum(group["DesiredCapacity"] for group in groups)

    def volumes(self):
        listed = self.ec2.describe_volumes()["Volumes"]
        return sorted(volume["VolumeId"] for volume in listed if not volume["Attachments"])

    def servers(self):
        [zone] = self.route53.list_hosted_zones()["HostedZones"]
        records = self.route53.list_resource_record_sets(HostedZoneId=zone["Id"])
        [srv] = [r for r in records["ResourceRecordSets"] if r["Name"].startswith("_etcd-server")]
        return len(srv["ResourceRecords"])

    def report(self, store_url, size):
        """What agents would publish once they had caught up."""
        bucket, names = Location.parse(store_url).bucket, tuple(f"main-{i}" for i in range(size))
        text = self.s3.get_object(Bucket=bucket, Key="settings.json")["Body"].read()
        assert json.loads(text)["size"] == size
        done = {"serving": True, "current": True, "settings": documents.fingerprint(text)}
        for name in names:
            status = Status(name, time.time() + 120, "serving", "", voters=names, **done)
            self.s3.put_object(
                Bucket=bucket, Key=f"status/{name}.json", Body=documents.dump(status)
            )


@pytest.fixture
def cloud():
    BackendDict.reset()
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield Cloud(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    server.stop()


def refusal(stack, args):
    run = stack.preview(args, check=False)
    assert run.code != 0
    return run.text


def test_a_stable_cluster_is_made_resized_and_torn_down_only_when_asked(tmp_path, cloud):
    stack = aws_stack(tmp_path, cloud.url)
    args = {"wait": False, "timeout": "1s", "client_cidrs": ["10.42.0.0/16"]}
    stack.up(args)
    three = cloud.volumes()
    assert (cloud.capacity(), cloud.servers(), len(three)) == (3, 3, 3)
    assert stack.changes() == {}

    args["size"] = 1
    assert "has not caught up" in stack.up(args, check=False).text
    assert (cloud.capacity(), cloud.servers()) == (3, 3)
    cloud.report(stack.outputs()["store_url"], 1)
    stack.up(args)
    assert (cloud.capacity(), cloud.servers(), cloud.volumes()) == (1, 1, three)

    assert "protect" in stack.run("destroy", "--yes", check=False).text
    assert cloud.capacity() == 1
    stack.up({**args, "deletion_protection": False})
    stack.destroy()
    assert cloud.capacity() == 0 and not cloud.s3.list_buckets()["Buckets"]
    assert len(cloud.volumes()) == 2


def test_a_lost_volume_is_made_again_by_a_refresh_and_none_shrinks(tmp_path, cloud):
    stack = aws_stack(tmp_path, cloud.url)
    args = {"wait": False, "size": 1, "disk_size": 30}
    stack.up(args)
    [lost] = cloud.volumes()
    cloud.ec2.delete_volume(VolumeId=lost)
    stack.up(args, "--refresh")
    [new] = cloud.volumes()
    assert new != lost
    assert "disk_size cannot shrink from 30 to 20" in refusal(stack, {**args, "disk_size": 20})


def test_an_elastic_cluster_in_the_users_network_is_made_resized_and_torn_down(tmp_path, cloud):
    vpc = cloud.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        cloud.ec2.create_subnet(
            VpcId=vpc, CidrBlock=f"10.0.{index}.0/24", AvailabilityZone=REGION + zone
        )["Subnet"]["SubnetId"]
        for index, zone in enumerate("abc")
    ]
    zone = cloud.route53.create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"]
    cloud.s3.create_bucket(
        Bucket="theirs", CreateBucketConfiguration={"LocationConstraint": REGION}
    )
    stack = aws_stack(tmp_path, cloud.url)
    args = {
        "topology": "elastic",
        "instance_type": "m7g.large",
        "wait": False,
        "deletion_protection": False,
        "subnet_ids": subnets,
        "bucket": "theirs",
        "kms_key_arn": cloud.kms.create_key()["KeyMetadata"]["Arn"],
        "client_secrets": ["client"],
        "client_domain": "etcd.example.com",
        "load_balancer": {"zone_id": zone["Id"]},
    }
    unknown = {**args, "subnet_ids": [*subnets, "subnet-0bad"]}
    assert "subnet_ids has subnet-0bad, which is not in eu-west-1" in refusal(stack, unknown)
    stack.up(args)
    assert stack.outputs()["endpoints"] == ["https://etcd.example.com:2379"]
    assert stack.changes() == {}
    stack.up({**args, "size": 5})
    assert cloud.capacity() == 5
    assert "kms_key_arn cannot change" in refusal(stack, {**args, "kms_key_arn": None})
    stack.destroy()
    assert cloud.capacity() == 0 and not cloud.elbv2.describe_load_balancers()["LoadBalancers"]
    assert [bucket["Name"] for bucket in cloud.s3.list_buckets()["Buckets"]] == ["theirs"]


def test_the_engine_enforces_the_policy_pack(tmp_path, cloud):
    vpc = cloud.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnet = cloud.ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
    stack, pack = aws_stack(tmp_path, cloud.url), f"--policy-pack={ROOT / 'policy'}"
    stack.preview({}, pack)
    for args, problem in (
        ({"client_cidrs": ["0.0.0.0/0"]}, "ports are open to 0.0.0.0/0"),
        ({"subnet_ids": [subnet]}, "Every member is in one zone"),
    ):
        run = stack.preview(args, pack, check=False)
        assert run.code and problem in run.text


EXPLICIT = """
import pulumi_aws
from pulumi_etcd import aws

provider = pulumi_aws.Provider("theirs", **args.pop("provider"))
cluster = aws.EtcdCluster("main", args, pulumi.ResourceOptions(providers=[provider]))
pulumi.export("store_url", cluster.store_url)
"""


def test_an_explicit_providers_keys_role_and_many_tags_are_followed(tmp_path, cloud):
    blank = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "")
    stack = aws_stack(tmp_path, cloud.url, EXPLICIT, env=blank)
    provider = {
        "region": REGION,
        "access_key": "theirs",
        "secret_key": "their-secret",
        "assume_roles": [{"roleArn": "arn:aws:iam::123456789012:role/deploy"}],
        "default_tags": {"tags": {f"tag{number}": "x" for number in range(12)}},
        # Go's AWS SDK now and then closes a connection under a quick reply, and tries again.
        "max_retries": 3,
        "s3_use_path_style": True,
        "skip_metadata_api_check": True,
        "http_proxy": cloud.url,
        "no_proxy": "127.0.0.1",
    }
    args = {"provider": provider, "size": 1, "topology": "elastic", "registration": "none"}
    waited = stack.up({**args, "timeout": "1s"}, check=False)
    assert "no agent has published its status yet" in waited.text, waited.text
    assert "pulumi-etcd" in {
        role.session_name for role in sts_backends["123456789012"]["aws"].assumed_roles
    }
    assert "their-secret" not in json.dumps(
        [r for r in stack.resources() if "dynamic" in r["type"]]
    )
    (bucket,) = cloud.s3.list_buckets()["Buckets"]
    assert cloud.s3.get_object_tagging(Bucket=bucket["Name"], Key="settings.json")["TagSet"] == []
