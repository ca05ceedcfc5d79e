"""What `pulumi-etcd doctor` asks of an AWS account."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.platforms.aws.options import CLUSTER_TAG
from pulumi_etcd.aws.keys import OPERATIONS
from pulumi_etcd.cluster.examination import Facts, Problem, Unchecked, known
from pulumi_etcd.store.aws_credentials import Refused, calling, client

_STANDARD = re.compile(r"(?!dl|hpc|inf|mac|trn)[acdhimrtz]")
"""The instance types that share one quota."""
_VCPUS, _VPCS = ("ec2", "L-1216C47A"), ("vpc", "L-F678F1CE")
_ROLE = "AWSServiceRoleForAutoScaling"
_WAYS_OUT = ("NatGatewayId", "TransitGatewayId", "NetworkInterfaceId", "CoreNetworkArn")


def _ask(facts: Facts, service: str, action: str, **given: Any) -> Any:
    known(facts, "region")
    with calling():
        caller = client(facts, service)
        if caller.can_paginate(action):
            return caller.get_paginator(action).paginate(**given).build_full_result()
        return getattr(caller, action)(**given)


def _where(**filters: list[str]) -> dict[str, Any]:
    return {"Filters": [{"Name": k.replace("_", "-"), "Values": v} for k, v in filters.items()]}


def _credentials(facts: Facts) -> str:
    try:
        return f"{_ask(facts, 'sts', 'get_caller_identity')['Arn']}, in {facts['region']}"
    except PlatformError as error:
        raise Problem(f"{error}. Log in again, or mend the provider's settings") from None


def _limit(facts: Facts, quota: tuple[str, str]) -> int:
    which = {"ServiceCode": quota[0], "QuotaCode": quota[1]}
    return int(_ask(facts, "service-quotas", "get_service_quota", **which)["Quota"]["Value"])


def _is_ours(facts: Facts, resource: Any) -> bool:
    return {"Key": CLUSTER_TAG, "Value": facts["cluster_id"]} in resource.get("Tags", ())


def _vcpus(facts: Facts) -> str:
    wanted = facts["instance_type"]
    if not _STANDARD.match(wanted):
        raise Unchecked(f"{wanted} has a quota of its own")
    states = _where(instance_state_name=["pending", "running"])
    types = [
        instance["InstanceType"]
        for reservation in _ask(facts, "ec2", "describe_instances", **states)["Reservations"]
        for instance in reservation["Instances"]
        if _STANDARD.match(instance["InstanceType"])
        and not (instance.get("InstanceLifecycle") or _is_ours(facts, instance))
    ]
    listed = _ask(facts, "ec2", "describe_instance_types", InstanceTypes=sorted({wanted, *types}))
    cores = {t["InstanceType"]: t["VCpuInfo"]["DefaultVCpus"] for t in listed["InstanceTypes"]}
    needed, free = (
        facts["size"] * cores[wanted],
        _limit(facts, _VCPUS) - sum(map(cores.__getitem__, types)),
    )
    found = f"the cluster needs {needed} On-Demand vCPUs, and {max(0, free)} are free"
    if needed > free:
        raise Problem(f"{found}: raise the quota {_VCPUS[1]} in Service Quotas")
    return found


def _vpcs(facts: Facts) -> str:
    if not facts["own_network"]:
        return "the VPC is yours"
    others = [
        vpc for vpc in _ask(facts, "ec2", "describe_vpcs")["Vpcs"] if not _is_ours(facts, vpc)
    ]
    if len(others) >= (limit := _limit(facts, _VPCS)):
        raise Problem(f"the region has all {limit} VPCs: give subnet_ids, or raise {_VPCS[1]}")
    return f"the region has {len(others)} other VPCs, and may have {limit}"


def _subnets(facts: Facts) -> list[Any]:
    """Those that members use: the first in each zone."""
    (ids,) = known(facts, "subnet_ids")
    found = _ask(facts, "ec2", "describe_subnets", SubnetIds=ids)["Subnets"]
    found.sort(key=lambda subnet: -ids.index(subnet["SubnetId"]))
    return list({subnet["AvailabilityZone"]: subnet for subnet in found}.values())[::-1]


def _machine_type(facts: Facts) -> str:
    wanted = facts["instance_type"]
    where = {"LocationType": "availability-zone", **_where(instance_type=[wanted])}
    listed = _ask(facts, "ec2", "describe_instance_type_offerings", **where)
    offered = {one["Location"] for one in listed["InstanceTypeOfferings"]}
    zones = offered if facts["own_network"] else {s["AvailabilityZone"] for s in _subnets(facts)}
    if not zones or zones - offered:
        lacking = ", ".join(sorted(zones - offered)) or facts["region"]
        raise Problem(f"{wanted} is not offered in {lacking}: change instance_type or subnet_ids")
    return f"{wanted} is offered in {', '.join(sorted(zones))}"


def _routes(facts: Facts) -> str:
    if facts["own_network"]:
        return "the cluster makes its own, through an internet gateway"
    subnets = _subnets(facts)
    in_vpc = _where(vpc_id=[subnets[0]["VpcId"]])
    tables = _ask(facts, "ec2", "describe_route_tables", **in_vpc)["RouteTables"]
    closed = [(s, t) for s in subnets for t in [_table_of(s, tables)] if not _leads_out(s, t)]
    if not closed:
        return "each subnet has a default route"
    endpoints = _ask(facts, "ec2", "describe_vpc_endpoints", **in_vpc)["VpcEndpoints"]
    for subnet, table in closed:
        if lacking := ", ".join(_lacking(facts, endpoints, table)):
            raise Problem(
                f"{subnet['SubnetId']} has no route out, and lacks {lacking}: add a NAT gateway, "
                "or those"
            )
    return "the subnets with no route out have the endpoints that members need"


def _table_of(subnet: Any, tables: list[Any]) -> Any:
    links = [(link, table) for table in tables for link in table["Associations"]]
    own = [table for link, table in links if link.get("SubnetId") == subnet["SubnetId"]]
    return (own or [table for link, table in links if link["Main"]])[0]


def _leads_out(subnet: Any, table: Any) -> bool:
    for route in table["Routes"]:
        if route.get("DestinationCidrBlock") == "0.0.0.0/0" and route["State"] == "active":
            if route.get("GatewayId", "").startswith("igw-"):
                return bool(subnet["MapPublicIpOnLaunch"])
            return any(route.get(key) for key in (*_WAYS_OUT, "GatewayId"))
    return False


def _lacking(facts: Facts, endpoints: list[Any], table: Any) -> Iterator[str]:
    served = {
        one["ServiceName"].rpartition(".")[2]
        for one in endpoints
        if one["State"].lower() == "available"
        and (one.get("PrivateDnsEnabled") or table["RouteTableId"] in one.get("RouteTableIds", ()))
    }
    registry = {"dns": ["route53"], "load_balancer": ["elasticloadbalancing"]}
    for service in (
        "s3",
        "ec2",
        "autoscaling",
        "secretsmanager",
        *registry.get(facts["registration"], ()),
    ):
        if service not in served:
            yield f"an endpoint for {service}"
    if facts["mirror"] == "":
        yield "a mirror of etcd's releases"


def _disk_key(facts: Facts) -> str:
    given = known(facts, "kms_key_arn")[0] if facts["has_key"] else ""
    name = given or _ask(facts, "ec2", "get_ebs_default_kms_key_id")["KmsKeyId"]
    if name.endswith("alias/aws/ebs"):
        return "AWS's own"
    key = _ask(facts, "kms", "describe_key", KeyId=name)["KeyMetadata"]
    if key["KeyState"] != "Enabled":
        raise Problem(
            f"{key['Arn']} is {key['KeyState']}: enable it, or set kms_key_arn to another"
        )
    if key["KeyManager"] == "AWS":
        return "AWS's own"
    _, partition, _, _, account, *_ = _ask(facts, "sts", "get_caller_identity")["Arn"].split(":")
    role = f"arn:{partition}:iam::{account}:role/aws-service-role/autoscaling.amazonaws.com/{_ROLE}"
    grant = {"KeyId": key["Arn"], "GranteePrincipal": role, "Operations": OPERATIONS}
    try:
        _ask(facts, "kms", "create_grant", **grant, DryRun=True)
    except Refused as refusal:
        if refusal.denied and (given or not _may_use(facts, key["Arn"], role)):
            raise Problem(
                f"Auto Scaling may not use {key['Arn']}, and you may not grant it that: allow "
                f"kms:CreateGrant in the key's policy{'' if given else f', or name {_ROLE} there'}"
            ) from None
        if not (refusal.denied or refusal.code == "DryRunOperationException"):
            raise
    return f"Auto Scaling can use {key['Arn']}"


def _may_use(facts: Facts, key: str, role: str) -> bool:
    if role in _ask(facts, "kms", "get_key_policy", KeyId=key, PolicyName="default")["Policy"]:
        return True
    grants = _ask(facts, "kms", "list_grants", KeyId=key)["Grants"]
    return any(grant.get("GranteePrincipal") == role for grant in grants)


CHECKS = {
    "credentials": _credentials,
    "vCPU quota": _vcpus,
    "VPC quota": _vpcs,
    "machine type": _machine_type,
    "routes": _routes,
    "disk key": _disk_key,
}
