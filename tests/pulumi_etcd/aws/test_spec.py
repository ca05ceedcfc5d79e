"""The arguments that are refused or warned of. Those of both clouds are in test_cloud.py."""

import os

import pytest

from pulumi_etcd.arguments.reader import ArgumentError
from tests.support.aws.mocks import THREE_ZONES, cluster


@pytest.mark.parametrize(
    ("args", "warning"),
    [
        ({"subnet_ids": ["subnet-a"]}, "3 of 3 members are in eu-west-1a"),
        ({"subnet_ids": ["subnet-b", "subnet-a"]}, "2 of 3 members are in eu-west-1b"),
        ({"instance_type": "t3.small"}, "t3.small is burstable"),
        ({"subnet_ids": THREE_ZONES}, None),
    ],
)
def test_a_risky_choice_is_warned_of(args, warning, caplog):
    cluster(topology="elastic", **args)
    assert (warning in caplog.text) if warning else not caplog.text


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"zones": ["eu-west-1z"]}, 'zones has "eu-west-1z", which eu-west-1 lacks'),
        ({"zones": ["eu-west-1b"]}, "does not offer m6i.large. Choose from: eu-west-1a, eu"),
        ({"zones": ["eu-west-1a"], "subnet_ids": THREE_ZONES}, "zones has no use"),
        ({"dns": {"zone_id": "ZNONE"}}, "zone_id ZNONE is not a Route 53 zone"),
        ({"subnet_ids": []}, "subnet_ids is empty"),
        ({"subnet_ids": ["vpc-1"]}, r"subnet_ids\[0\] must be a subnet's ID"),
        ({"subnet_ids": ["subnet-x"]}, "subnet-x, which is not in eu-west-1"),
        ({"subnet_ids": ["subnet-a", "subnet-far"]}, "give subnets of one VPC"),
        ({"size": 1, "addresses": ["10.7.0.5"]}, "in none of the subnets"),
        ({"image_id": "ami-missing"}, "image ami-missing cannot be found"),
        ({"image_id": "ami-arm"}, "is for arm64, and instance_type m6i.large is x86_64"),
        ({"disk_type": "st1"}, "disk_type must be one of gp3"),
        ({"disk_type": "io2"}, "disk_iops is required"),
        ({"disk_iops": 16000}, "raise disk_size"),
        ({"disk_throughput": 1000}, "needs disk_iops of 4000"),
        ({"quota": "8GiB"}, "disk_size of 20 GiB cannot hold"),
        ({"kms_key_arn": "alias/etcd"}, "must be a key's ARN"),
        ({"bucket": "theirs", "bucket_prefix": "etcd/*"}, "bucket_prefix must be a folder"),
        ({"backups": {"copy_to": "gs://second"}}, "backups.copy_to must start with s3://"),
        ({"mirror": "gs://mirror"}, "https:// or s3://"),
        ({"tags": {"pulumi-etcd:cluster": "other"}}, "reserved prefix"),
        ({"cloud_init": "#!/bin/sh\n# " + os.urandom(16_000).hex()}, "AWS allows 16,384"),
        (
            {"tls": {"issued": {"sever": {"cert": "x", "key": "y"}}}},
            "tls.issued.sever matches no member or client",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_by_name(args, message):
    with pytest.raises(ArgumentError, match=f'^(EtcdCluster|Certificates) "main": .*{message}'):
        cluster(**args)
