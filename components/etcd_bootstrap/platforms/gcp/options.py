"""What the GCP component and the agent agree on: options, labels and permissions.

A storage ID is `ZONE/ID`, with the numeric ID of the data disk in `stable`, and of the instance in
`elastic`. Names will not do, since a group gives a machine's name to its successor.
"""

from __future__ import annotations

from etcd_bootstrap.formats.store_keys import AGENTS

# Keys of `Boot.options`.
PROJECT = "project"
REGION = "region"
CLUSTER_ID = "cluster_id"
"""The value of `CLUSTER_LABEL`, the group's name, and the start of each secret's name."""

# Keys of `Settings.options`.
ZONES = "zones"
"""The group's zones, with commas between them."""
SECRET_VERSION = "secret_version."
"""A prefix, followed by a member's name or `SHARED`.

The value is the secret version of its keys.
"""
DISK_SIZE = "disk_size"
"""Never read. It makes the settings change with the size, so that agents grow the disk at once."""
DNS_ZONE = "dns_zone"
"""Optional: `projects/PROJECT/managedZones/ZONE`, the zone that holds `RECORD`."""
RECORD = "record"
"""Optional: the full name of the A record that lists the live members."""

RECORD_TTL = 30
SHARED = "members"
"""`elastic`: stands for a member's name where all members share a secret."""

CLUSTER_LABEL = "pulumi-etcd-cluster"
MEMBER_KEY = "pulumi-etcd-member"
"""`stable`: the instance metadata that names its member."""
STORAGE_ID_KEY = "pulumi-etcd-holder"
"""`stable`: the instance metadata that holds its storage ID.

The group sets this and `MEMBER_KEY` in one step.
"""
DATA_DEVICE = "etcd-data"

PERMISSIONS: dict[str, tuple[str, ...]] = {
    "stable": ("compute.disks.get", "compute.instances.get", "compute.instances.list"),
    "elastic": (
        "compute.instanceGroupManagers.get",
        "compute.instanceGroupManagers.update",
        "compute.instances.get",
        "compute.instances.list",
    ),
    "machines": ("compute.instances.delete",),
    "store": (
        "storage.objects.create",
        "storage.objects.delete",
        "storage.objects.get",
        "storage.objects.list",
    ),
    RECORD: (
        "dns.changes.create",
        "dns.resourceRecordSets.create",
        "dns.resourceRecordSets.get",
        "dns.resourceRecordSets.update",
    ),
}
"""The permissions of the agent's custom roles.

To read the store, its secrets and a mirror, it has Google's predefined roles.
"""


def storage_id(zone: str, number: str) -> str:
    return f"{zone}/{number}"


def bundle_key(sha256: str) -> str:
    """Return the store key of the agent bundle.

    The bundle is stored as bzip2 in base64, since the provider uploads text or files, but not
    bytes.
    """
    return f"{AGENTS}{sha256}.pyz.bz2.b64"


def member_resource(cluster_id: str, member: str) -> str:
    """Return the name of a member's secret and, in `stable`, of its instance."""
    return f"{cluster_id}-{member.rpartition('-')[2]}"


def internal_domain(project: str, zone: str) -> str:
    """Return the domain of Compute Engine's own A and PTR records for a zone's instances."""
    # A domain-scoped project, `example.com:name`, appears as `name.example.com`.
    return f"{zone}.c.{'.'.join(reversed(project.split(':')))}.internal"
