"""What the AWS component and the agent agree on: options, tags and permissions.

`Boot.store` is `s3://BUCKET[/PREFIX]?region=REGION[&kms_key=ARN]`: see `stores.s3.Location`.

In `stable`, each of `Settings.members` has its volume's ID as `storage_id`, its network interface's
private address as `address`, and a name for that address as `host`. In `elastic`, a machine's
name and storage ID are its instance ID, and its host is its private DNS name.
"""

from __future__ import annotations

# Keys of `Boot.options`.
REGION = "region"
SECRET = "secret"
"""The name or ARN of the secret whose string is this machine's `Keys` document."""
INTERFACE = "interface"
"""`stable`: the ID of this member's network interface."""
CLUSTER_ID = "cluster_id"
"""The value of `CLUSTER_TAG`. No other cluster in the account and region has it."""

# Keys of `Settings.options`. Each is optional.
ZONE_ID = "zone_id"
RECORD = "record"
"""The full name of the A record, in the zone `ZONE_ID`, that lists the live members."""
TARGET_GROUP = "target_group"
"""The ARN of a target group of type `ip` that lists the live members, on the client port."""

RECORD_TTL = 30

CLUSTER_TAG = "pulumi-etcd:cluster"
"""On every group, instance, interface and volume of a cluster."""
MEMBER_TAG = "pulumi-etcd:member"
"""`stable`: on each instance, the name of its member."""

DATA_DEVICE = "/dev/sdf"
"""Where the data volume is attached: by the agent in `stable`, by the template in `elastic`."""
INTERFACE_INDEX = 1

PERMISSIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "always": {
        "*": ("ec2:DescribeInstances",),
        "groups": ("autoscaling:TerminateInstanceInAutoScalingGroup",),
        "secrets": ("secretsmanager:GetSecretValue",),
        "bucket": ("s3:ListBucket",),
        "objects": ("s3:GetObject",),
        "members' objects": ("s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"),
    },
    "stable": {
        "*": ("ec2:DescribeVolumes",),
        "instances and volumes": ("ec2:AttachVolume",),
        "instances and interfaces": ("ec2:AttachNetworkInterface",),
    },
    "elastic": {
        "*": ("autoscaling:DescribeAutoScalingInstances", "autoscaling:DescribeAutoScalingGroups"),
        "groups": ("autoscaling:SetInstanceProtection",),
    },
    # The policy allows only an UPSERT of the A record with that name.
    RECORD: {"zone": ("route53:ChangeResourceRecordSets",)},
    TARGET_GROUP: {
        "*": ("elasticloadbalancing:DescribeTargetHealth",),
        "target group": (
            "elasticloadbalancing:RegisterTargets",
            "elasticloadbalancing:DeregisterTargets",
        ),
    },
    "mirror": {"mirror's objects": ("s3:GetObject",)},
}
"""Every call that the agent makes, by feature and resource: `*` where AWS allows nothing narrower.

With a KMS key of the user's, AWS also checks on the agent's behalf: kms:GenerateDataKey and
kms:Decrypt for S3, kms:Decrypt for Secrets Manager, and kms:CreateGrant to attach a volume.
"""
