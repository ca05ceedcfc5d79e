"""What the GCP component and the agent agree on: options, labels and permissions.

A holder is `ZONE/ID`: the numeric ID of the data disk in `stable`, of the instance in `elastic`.
Names will not do, since a group gives a machine's name to its successor.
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
"""Followed by a member's name or by `SHARED`: the number of the version that has its `Keys`."""
DISK_SIZE = "disk_size"
"""Never read: a change of the settings is what makes an agent grow its filesystem at once."""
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
"""`stable`: the instance metadata that names its disk. The group sets both in one step."""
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
"""The agent's custom roles. The store, secrets and a mirror are read under Google's own."""


def storage_id(zone: str, number: str) -> str:
    return f"{zone}/{number}"


def bundle_key(sha256: str) -> str:
    """The agent, as bzip2 in base64: the provider uploads text or files, but not bytes."""
    return f"{AGENTS}{sha256}.pyz.bz2.b64"


def member_resource(cluster_id: str, member: str) -> str:
    """The name of a member's secret and, in `stable`, of its instance."""
    return f"{cluster_id}-{member.rpartition('-')[2]}"


def internal_domain(project: str, zone: str) -> str:
    """Where Compute Engine's own A and PTR records put the instances of a zone."""
    # A domain-scoped project, `example.com:name`, appears as `name.example.com`.
    return f"{zone}.c.{'.'.join(reversed(project.split(':')))}.internal"
