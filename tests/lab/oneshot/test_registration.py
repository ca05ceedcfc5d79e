"""`dns` and `lb`, with only the actions of sky-uk's documented policies."""

import pytest

from tests.lab.oneshot.providers import Asg

GROUP = ["ec2:DescribeInstances", "autoscaling:DescribeAutoScaling*"]
DNS = ["route53:ChangeResourceRecordSets", "route53:GetHostedZone"]
LB = ["elasticloadbalancing:RegisterTargets", "elasticloadbalancing:DescribeTargetGroups"]
DEREGISTER = ["elasticloadbalancing:DeregisterTargets", "elasticloadbalancing:DescribeTargetHealth"]


def three(lab, fleet_on, lookup, actions):
    fleet = fleet_on(lookup)
    me, *_ = fleet.add(3)
    me.pretend_data()
    aws = fleet.provider
    if lookup == "srv":
        aws = Asg(lab, None)
        aws.gateway.add_instance("i-0123", me.address, caller=me.address)
        fleet.provider.environment = aws.environment
    aws.gateway.allowed = actions + (GROUP if lookup == "asg" else [])
    return fleet, me, aws


@pytest.mark.parametrize(("lookup", "spelling"), [("asg", "route53"), ("srv", "dns")])
@pytest.mark.long
def test_the_record_holds_every_machines_address(lab, fleet_on, lookup, spelling):
    fleet, me, aws = three(lab, fleet_on, lookup, DNS)
    flags = ["-r", spelling, "--r53-zone-id", aws.account.zone, "--dns-hostname", "etcd"]
    for _ in range(2):
        me.bootstrap(*flags)
        addresses = {node.address for node in fleet.nodes}
        assert aws.account.records() == {"etcd.example.test.": (300, addresses)}
        fleet.terminate(fleet.nodes[-1])
    assert aws.gateway.denied == []


@pytest.mark.parametrize("lookup", ["asg", "srv"])
def test_targets_are_registered_and_deregistered_where_that_is_allowed(lab, fleet_on, lookup):
    fleet, me, aws = three(lab, fleet_on, lookup, LB)
    arn, flags = aws.account.target_group(), ["-r=lb", "--lb-target-group-name", aws.account.name]
    assert "warning: old targets stay" in me.bootstrap(*flags).stderr
    assert aws.account.targets(arn) == {(node.address, 2379) for node in fleet.nodes}

    fleet.terminate(fleet.nodes[-1])
    aws.gateway.allowed += DEREGISTER
    assert "warning" not in me.bootstrap(*flags).stderr
    assert aws.account.targets(arn) == {(node.address, 2379) for node in fleet.nodes}


def test_a_target_group_of_instances_gets_ids_on_its_own_port(lab, fleet_on):
    fleet, me, aws = three(lab, fleet_on, "asg", LB)
    arn = aws.account.target_group("instance", 4001)
    me.bootstrap("-rlb", "--lb-target-group-name", aws.account.name, "--dry-run")
    assert aws.account.targets(arn) == set()
    me.bootstrap("-rlb", "--lb-target-group-name", aws.account.name)
    assert aws.account.targets(arn) == {(node.name, 4001) for node in fleet.nodes}
