"""The members' IAM policy: the agent's own list of its calls, bound to one cluster's resources."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from etcd_bootstrap.platforms.aws import options
from etcd_bootstrap.stores.s3 import Location
from pulumi_etcd.cluster.store_rights import COPIED, MEMBERS_WRITE, OPERATORS_WRITE

_SESSION_MANAGER = (
    "ssm:UpdateInstanceInformation",
    "ssmmessages:CreateControlChannel",
    "ssmmessages:CreateDataChannel",
    "ssmmessages:OpenControlChannel",
    "ssmmessages:OpenDataChannel",
)
"""AWS's managed policy for this would also let a member read every parameter in the account."""
_SAFEGUARDS = (
    "s3:DeleteBucketPolicy",
    "s3:PutBucketPolicy",
    "s3:PutBucketVersioning",
    "s3:PutLifecycleConfiguration",
)
"""Each is a way to make the bucket forget what was deleted."""


def secret_name(cluster_id: str, kind: str, name: str) -> str:
    return f"pulumi-etcd/{cluster_id}/{kind}/{name}"


@dataclass(frozen=True)
class Needs:
    partition: str
    region: str
    account: str
    cluster_id: str
    topology: str
    bucket: str
    prefix: str = ""
    kms_key_arn: str = ""
    zone_id: str = ""
    record: str = ""
    target_group_arn: str = ""
    mirror: str = ""
    copy_to: str = ""
    session_manager: bool = False


def policy(needs: Needs) -> dict[str, Any]:
    """It names no member, so those that are leaving keep their rights until they are gone."""
    features = {
        "always": True,
        needs.topology: True,
        options.RECORD: bool(needs.record),
        options.TARGET_GROUP: bool(needs.target_group_arn),
        "mirror": needs.mirror.startswith("s3://"),
    }
    targets = _targets(needs)
    actions: dict[str, list[str]] = {}
    for feature in filter(features.get, features):
        for on, some in options.PERMISSIONS[feature].items():
            actions.setdefault(on, []).extend(some)
    statements = [{"Action": sorted(set(some)), **targets[on]} for on, some in actions.items()]
    if needs.kms_key_arn:
        services = [f"{one}.{needs.region}.amazonaws.com" for one in ("s3", "secretsmanager")]
        statements.append(_key_use(needs.kms_key_arn, services))
    if needs.topology == "stable":
        statements.append(_key_for_attaching(needs))
    if needs.copy_to:
        statements += _copy_statements(needs, Location.parse(needs.copy_to))
    if needs.session_manager:
        statements.append({"Action": list(_SESSION_MANAGER), "Resource": "*"})
    allowed = [{"Effect": "Allow", **statement} for statement in statements]
    return {"Version": "2012-10-17", "Statement": [*allowed, *_denials(needs)]}


def _copy_statements(needs: Needs, at: Location) -> list[dict[str, Any]]:
    there, calls = replace(needs, bucket=at.bucket, prefix=at.prefix), options.PERMISSIONS["always"]
    actions = [*calls["objects"], *calls["members' objects"]]
    statements = [
        {"Action": list(calls["bucket"]), **_targets(there)["bucket"]},
        {"Action": sorted(actions), "Resource": _objects(there, COPIED)},
    ]
    if at.kms_key:
        service = f"s3.{at.kms_key.split(':')[3]}.amazonaws.com"
        statements.append(_key_use(at.kms_key, [service]))
    return statements


def _key_use(key: str, services: list[str]) -> dict[str, Any]:
    return {
        "Action": ["kms:Decrypt", "kms:GenerateDataKey"],
        "Resource": key,
        "Condition": {"StringEquals": {"kms:ViaService": services}},
    }


def _denials(needs: Needs) -> list[dict[str, Any]]:
    """Nothing above allows these. Denied, no policy that is attached later can allow them."""
    denials = [
        (["s3:DeleteObject", "s3:PutObject"], _objects(needs, OPERATORS_WRITE)),
        (["s3:DeleteObjectVersion"], [_object(needs, "*")]),
        (list(_SAFEGUARDS), [f"arn:{needs.partition}:s3:::{needs.bucket}"]),
    ]
    return [{"Effect": "Deny", "Action": some, "Resource": on} for some, on in denials]


def _objects(needs: Needs, keys: Iterable[str]) -> list[str]:
    return [_object(needs, f"{key}*" if key.endswith("/") else key) for key in keys]


def _object(needs: Needs, key: str) -> str:
    return f"arn:{needs.partition}:s3:::" + "/".join(
        filter(None, (needs.bucket, needs.prefix, key))
    )


def _targets(needs: Needs) -> dict[str, dict[str, Any]]:
    def arn(service: str, resource: str) -> str:
        return f"arn:{needs.partition}:{service}:{needs.region}:{needs.account}:{resource}"

    def tagged(*kinds: str) -> dict[str, Any]:
        tag = {f"aws:ResourceTag/{options.CLUSTER_TAG}": needs.cluster_id}
        return {
            "Resource": [arn("ec2", f"{k}/*") for k in kinds],
            "Condition": {"StringEquals": tag},
        }

    bucket: dict[str, Any] = {"Resource": f"arn:{needs.partition}:s3:::{needs.bucket}"}
    if needs.prefix:
        bucket["Condition"] = {"StringLike": {"s3:prefix": f"{needs.prefix}/*"}}
    change = "route53:ChangeResourceRecordSets"
    groups = f"autoScalingGroup:*:autoScalingGroupName/{needs.cluster_id}-*"
    secrets = f"secret:{secret_name(needs.cluster_id, 'member', '*')}"
    mirror = needs.mirror.removeprefix("s3://").rstrip("/")
    return {
        "*": {"Resource": "*"},
        "groups": {"Resource": arn("autoscaling", groups)},
        "secrets": {"Resource": arn("secretsmanager", secrets)},
        "bucket": bucket,
        "objects": {"Resource": _object(needs, "*")},
        "members' objects": {"Resource": _objects(needs, MEMBERS_WRITE)},
        "instances and volumes": tagged("instance", "volume"),
        "instances and interfaces": tagged("instance", "network-interface"),
        "zone": {
            "Resource": f"arn:{needs.partition}:route53:::hostedzone/{needs.zone_id}",
            "Condition": {
                "ForAllValues:StringEquals": {
                    f"{change}NormalizedRecordNames": [needs.record],
                    f"{change}RecordTypes": ["A"],
                    f"{change}Actions": ["UPSERT"],
                }
            },
        },
        "target group": {"Resource": needs.target_group_arn},
        "mirror's objects": {"Resource": f"arn:{needs.partition}:s3:::{mirror}/*"},
    }


def _key_for_attaching(needs: Needs) -> dict[str, Any]:
    """With no key given, a volume has the account's default of its day, which may be its own."""
    return {
        "Action": ["kms:CreateGrant"],
        "Resource": needs.kms_key_arn or f"arn:{needs.partition}:kms:{needs.region}:*:key/*",
        "Condition": {
            "Bool": {"kms:GrantIsForAWSResource": "true"},
            "StringEquals": {"kms:ViaService": f"ec2.{needs.region}.amazonaws.com"},
        },
    }
