"""An account that cannot have the cluster is named by `doctor`, and ends `up` with the cause."""

import time

import pytest

from tests.lab import first_up
from tests.lab.aws.cluster import cluster_in_lab
from tests.lab.aws.simulator import REGION

pytestmark = [pytest.mark.long, pytest.mark.timeout(2700)]


@pytest.fixture
def cluster(tmp_path):
    with cluster_in_lab(tmp_path) as cluster:
        yield cluster


def quota(simulator):
    simulator.account.vcpus = 0
    return {}, "vCPU quota", "your current vCPU limit of 0"


def route(simulator):
    ec2 = simulator.client("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.42.0.0/16")["Vpc"]["VpcId"]
    made = ec2.create_subnet(VpcId=vpc, CidrBlock="10.42.0.0/24", AvailabilityZone=f"{REGION}a")
    args = {"subnet_ids": [made["Subnet"]["SubnetId"]]}
    return args, "routes", "needs a route or an endpoint to S3"


def key(simulator):
    simulator.account.be_a_companys()
    simulator.account.may_grant = False
    return {}, "disk key", "Client.InvalidKMSKey.InvalidState"


@pytest.mark.parametrize("trouble", [quota, route, key])
def test_doctor_names_it_and_up_ends_with_it(cluster, trouble):
    simulator = cluster.cloud.simulator
    args, check, cause = trouble(simulator)
    args |= {**cluster.args, "size": 1}
    assert list(first_up.doctor(cluster.stack, args)) == [check]
    assert not simulator.autoscaling.autoscaling_groups and not simulator.account.grants()
    assert cause in first_up.refusal(cluster.stack, args)
    print(
        f"up ended {time.monotonic() - simulator.account.first_launch:.0f} s after the first launch"
    )


def test_make_accept_passes_and_leaves_nothing(cluster):
    simulator = cluster.cloud.simulator
    simulator.account.be_a_companys()
    networks = set(simulator.ec2.vpcs)
    first_up.accept(cluster.stack, "aws", {})
    assert {one.state for one in simulator.ec2.all_instances()} == {"terminated"}
    assert set(simulator.ec2.vpcs) == networks and not cluster.s3.list_buckets()["Buckets"]
    assert not (simulator.ec2.volumes or simulator.route53.zones or simulator.iam.roles)
    assert not simulator.account.grants()
    assert not simulator.client("secretsmanager").list_secrets()["SecretList"]
