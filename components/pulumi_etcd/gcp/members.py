"""What a `stable` member keeps: its address and its disk."""

from __future__ import annotations

import pulumi
import pulumi_gcp as gcp

from etcd_bootstrap.platforms.gcp import options
from pulumi_etcd.cluster import cloud
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.gcp.network import Network
from pulumi_etcd.gcp.spec import GcpSpec
from pulumi_etcd.resources.guard import Fixed


class Member(cloud.Member):
    def __init__(self, scope: Scope, spec: GcpSpec, network: Network, name: str) -> None:
        index = spec.members.index(name)
        zone = network.zones[index % len(network.zones)]
        key = spec.kms_key
        self.reservation = gcp.compute.Address(
            name,
            region=network.region,
            address_type="INTERNAL",
            address=spec.addresses[index] if spec.addresses else None,
            subnetwork=network.subnetwork,
            opts=scope.child(),
        )
        # Pulumi adds a random suffix to the disk's name, so a cluster that grows again never picks
        # up the disk of a member that left.
        self.disk = gcp.compute.Disk(
            name,
            zone=zone,
            size=spec.machines.disk_size,
            type=spec.disk_type,
            provisioned_iops=spec.disk_iops,
            provisioned_throughput=spec.disk_throughput,
            disk_encryption_key=None if key is None else {"kms_key_self_link": key},
            labels=scope.tags,
            opts=scope.child(retain_on_delete=spec.machines.deletion_protection),
        )
        storage_id = pulumi.Output.all(zone, self.disk.disk_id).apply(
            lambda a: options.storage_id(*a)
        )
        super().__init__(name, self.reservation.address, zone, storage_id)


def fixed_disks(spec: GcpSpec) -> dict[str, Fixed]:
    """Return the disk settings that cannot change. In `elastic`, all of them can."""
    fixed = {"disk_type": Fixed(spec.disk_type)}
    if not spec.disk_type.startswith("hyperdisk"):
        fixed["disk_iops"] = Fixed(spec.disk_iops)
    return fixed if spec.stable else {}
