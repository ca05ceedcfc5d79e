"""The members' IAM policy: the calls that the agent declares, on one cluster's resources only."""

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
"""These are listed here, because AWS's managed policy for Session Manager would also let a member
read every parameter in the account."""
_BUCKET_CHANGES = (
    "s3:DeleteBucketPolicy",
    "s3:PutBucketPolicy",
    "s3:PutBucketVersioning",
    "s3:PutLifecycleConfiguration",
)
"""Members are denied these, since each could make the bucket lose its old versions of objects."""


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
    store_key_arn: str = ""
    zone_id: str = ""
    record: str = ""
    target_group_arn: str = ""
    mirror: str = ""
    copy_to: str = ""
    session_manager: bool = False


def policy(needs: Needs) -> dict[str, Any]:
    """Return the policy document.

    It names no member, so members that are leaving keep their permissions until they are gone.
    """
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
        for target, names in options.PERMISSIONS[feature].items():
            actions.setdefault(target, []).extend(names)
    statements = [
        {"Action": sorted(set(names)), **targets[target]} for target, names in actions.items()
    ]
    if needs.kms_key_arn:
        services = [
            f"{service}.{needs.region}.amazonaws.com" for service in ("s3", "secretsmanager")
        ]
        statements.append(_key_use(needs.kms_key_arn, services))
    if needs.store_key_arn:
        statements.append(_key_use(needs.store_key_arn, [f"s3.{needs.region}.amazonaws.com"]))
    if needs.topology == "stable":
        statements.append(_key_for_attaching(needs))
    if needs.copy_to:
        statements += _copy_statements(needs, Location.parse(needs.copy_to))
    if needs.session_manager:
        statements.append({"Action": list(_SESSION_MANAGER), "Resource": "*"})
    allowed = [{"Effect": "Allow", **statement} for statement in statements]
    return {"Version": "2012-10-17", "Statement": [*allowed, *_denials(needs)]}


def _copy_statements(needs: Needs, location: Location) -> list[dict[str, Any]]:
    """Return the statements for the second store, `backups.copy_to`."""
    second_store = replace(needs, bucket=location.bucket, prefix=location.prefix)
    calls = options.PERMISSIONS["always"]
    actions = [*calls["objects"], *calls["members' objects"]]
    statements = [
        {"Action": list(calls["bucket"]), **_targets(second_store)["bucket"]},
        {"Action": sorted(actions), "Resource": _objects(second_store, COPIED)},
    ]
    if location.kms_key:
        service = f"s3.{location.kms_key.split(':')[3]}.amazonaws.com"
        statements.append(_key_use(location.kms_key, [service]))
    return statements


def _key_use(key: str, services: list[str]) -> dict[str, Any]:
    return {
        "Action": ["kms:Decrypt", "kms:GenerateDataKey"],
        "Resource": key,
        "Condition": {"StringEquals": {"kms:ViaService": services}},
    }


def _denials(needs: Needs) -> list[dict[str, Any]]:
    """Return the Deny statements.

    This policy does not allow these actions anyway. Denying them stops a policy that is attached
    later from allowing them.
    """
    denials = [
        (["s3:DeleteObject", "s3:PutObject"], _objects(needs, OPERATORS_WRITE)),
        (["s3:DeleteObjectVersion"], [_object(needs, "*")]),
        (list(_BUCKET_CHANGES), [f"arn:{needs.partition}:s3:::{needs.bucket}"]),
    ]
    return [{"Effect": "Deny", "Action": actions, "Resource": arns} for actions, arns in denials]


def _objects(needs: Needs, keys: Iterable[str]) -> list[str]:
    return [_object(needs, f"{key}*" if key.endswith("/") else key) for key in keys]


def _object(needs: Needs, key: str) -> str:
    return f"arn:{needs.partition}:s3:::" + "/".join(
        filter(None, (needs.bucket, needs.prefix, key))
    )


def _targets(needs: Needs) -> dict[str, dict[str, Any]]:
    """Return the `Resource` and `Condition` for each target that `options.PERMISSIONS` names."""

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
    """Return the statement that lets a member attach an encrypted volume.

    With no `kms_key_arn` it covers every key: a volume has the key that was the account's default
    when the volume was made, and that may be any customer-managed key.
    """
    return {
        "Action": ["kms:CreateGrant"],
        "Resource": needs.kms_key_arn or f"arn:{needs.partition}:kms:{needs.region}:*:key/*",
        "Condition": {
            "Bool": {"kms:GrantIsForAWSResource": "true"},
            "StringEquals": {"kms:ViaService": f"ec2.{needs.region}.amazonaws.com"},
        },
    }
