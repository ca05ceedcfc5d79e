"""The arguments of `vsphere.EtcdCluster`. The reference is generated from these docstrings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

import pulumi

from pulumi_etcd.arguments.args import MachineArgs
from pulumi_etcd.store.self_hosted import StoreArgs


class DnsArgs(TypedDict, total=False):
    domain: pulumi.Input[str]
    """Members are certified as `<member>.<domain>`, and their records are exported."""
    dynamic: bool
    """Whether your DHCP server registers those names. Members then go by name. Default false."""


class DiscoveryArgs(TypedDict, total=False):
    user: pulumi.Input[str]
    """An existing vCenter account for the agents, such as `etcd@vsphere.local`. Not your own."""
    password: pulumi.Input[str]
    """Its password."""
    server: pulumi.Input[str]
    """vCenter's `host` or `host:port`, as the VMs reach it. Default: the provider's."""
    ca_cert: pulumi.Input[str]
    """PEM: the CA of vCenter's certificate. Default: those that the template trusts."""
    grant: bool
    """Whether to give the account a read-only role on the cluster's folder. Default true."""


class EtcdClusterArgs(MachineArgs, total=False):
    datacenter: pulumi.Input[str]
    """The datacenter's name. Required."""
    compute_cluster: pulumi.Input[str]
    """The name of the vSphere cluster that runs the VMs. Required."""
    datastores: Sequence[pulumi.Input[str]]
    """Names. Members are spread over them in order, so add only at the end. Required."""
    network: pulumi.Input[str]
    """The port group's name. Required."""
    template: pulumi.Input[str]
    """The name or path of a template with one disk, cloud-init, open-vm-tools, openssl and Python
    3.9 or later. Changing it replaces the VMs, one at a time. Required."""
    resource_pool_id: pulumi.Input[str]
    """Default: the compute cluster's root pool."""
    folder: pulumi.Input[str]
    """The VM folder in which the cluster makes one of its own. Default: the datacenter's root."""
    num_cpus: int
    """Default 2."""
    memory: int
    """In MiB, all of it reserved, so that the host never swaps a member. Default 8192."""
    disk_type: Literal["thin", "lazy", "eagerZeroedThick"]
    """How the data disks are provisioned. Default `thin`."""
    storage_policy_id: pulumi.Input[str]
    """A storage policy for the VMs and their disks, where vSphere sets encryption and IOPS."""
    addresses: Sequence[pulumi.Input[str]]
    """One static address for each member, with its prefix length: `10.0.0.11/24`. More than `size`
    leaves room to grow. Default: DHCP."""
    gateway: pulumi.Input[str]
    """The default route, with `addresses`."""
    dns_servers: Sequence[pulumi.Input[str]]
    """The name servers, with `addresses`."""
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
