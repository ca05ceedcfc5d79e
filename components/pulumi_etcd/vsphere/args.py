"""The arguments of `vsphere.EtcdCluster`. The reference is generated from these docstrings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

import pulumi

from pulumi_etcd.arguments.args import MachineArgs
from pulumi_etcd.store.self_hosted import StoreArgs


class DnsArgs(TypedDict, total=False):
    domain: pulumi.Input[str]
    """The members' certificates name them as `<member>.<domain>`, and the outputs hold the records
    for those names."""
    dynamic: bool
    """Whether your DHCP server registers the members' names in `domain`. Members then reach each
    other by name. Default false."""


class DiscoveryArgs(TypedDict, total=False):
    user: pulumi.Input[str]
    """An existing vCenter account for the agents, such as `etcd@vsphere.local`. It must not be the
    account that Pulumi uses."""
    password: pulumi.Input[str]
    """That account's password."""
    server: pulumi.Input[str]
    """vCenter's `host` or `host:port`, as the VMs reach it. Default: the provider's."""
    ca_cert: pulumi.Input[str]
    """The CA of vCenter's certificate, as PEM. Default: the CAs that the template trusts."""
    grant: bool
    """Whether to give the account a read-only role on the cluster's folder. Default true."""


class EtcdClusterArgs(MachineArgs, total=False):
    datacenter: pulumi.Input[str]
    """The datacenter's name. Required."""
    compute_cluster: pulumi.Input[str]
    """The name of the vSphere cluster that runs the VMs. Required."""
    datastores: Sequence[pulumi.Input[str]]
    """The datastores' names. Members are spread over them in order, so add new ones only at the
    end. Required."""
    network: pulumi.Input[str]
    """The port group's name. Required."""
    template: pulumi.Input[str]
    """The name or path of a template with one disk, cloud-init, open-vm-tools, openssl and Python
    3.9 or later. Changing it replaces the VMs, one at a time. Required."""
    resource_pool_id: pulumi.Input[str]
    """The ID of the VMs' resource pool. Default: the compute cluster's root pool."""
    folder: pulumi.Input[str]
    """The VM folder inside which the cluster makes its own folder. Default: the datacenter's
    root."""
    num_cpus: int
    """Each VM's number of vCPUs. Default 2."""
    memory: int
    """Each VM's memory in MiB. All of it is reserved, so that the host never swaps a member.
    Default 8192."""
    disk_type: Literal["thin", "lazy", "eagerZeroedThick"]
    """How the data disks are provisioned. Default `thin`."""
    storage_policy_id: pulumi.Input[str]
    """A storage policy for the VMs and their disks. That is how vSphere sets encryption and
    IOPS."""
    addresses: Sequence[pulumi.Input[str]]
    """One static address for each member, with its prefix length: `10.0.0.11/24`. Give more than
    `size` to leave room to grow. Default: DHCP."""
    gateway: pulumi.Input[str]
    """The VMs' default gateway. Only with `addresses`."""
    dns_servers: Sequence[pulumi.Input[str]]
    """The VMs' name servers. Only with `addresses`."""
    dns: DnsArgs
    """The members' names in your own DNS."""
    store: StoreArgs | Literal[False]
    """Where the cluster record and the backups are kept. Required: give false to run with no
    store, and so with no backups."""
    discovery: DiscoveryArgs
    """How the agents read vCenter. Required in `elastic`, and not used in `stable`."""
    environment: str
    """The VMs' `tags_environment`. Default: the stack's name."""
    role: str
    """The VMs' `tags_role`. Default `etcd-<name>`."""
    anti_affinity: bool
    """Whether a DRS rule keeps the VMs on different hosts. Default true."""
