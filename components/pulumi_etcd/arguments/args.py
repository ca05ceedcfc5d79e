"""The arguments that every platform shares. The reference is generated from these docstrings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

import pulumi

from pulumi_etcd.arguments.tls import TlsArgs


class BackupArgs(TypedDict, total=False):
    interval: str
    """How often a backup is taken. Default `15m`, or `6h` while the log is shipped and a restore
    has been proved. With `continuous` it is never longer than that."""
    continuous: bool
    """Ships etcd's log twice a second, so that any moment of the last 7 days, or of `retention` if
    that is shorter, can be restored. Default true."""
    copy_to: pulumi.Input[str]
    """The URL of a second store that is kept current, such as `s3://BUCKET/FOLDER?region=REGION`
    or `gs://BUCKET/FOLDER`. It may be in another region or account, and must exist."""
    retention: str
    """How long backups are kept, fewer with age. The last good one stays. Default `30d`."""


class RecoveryArgs(TypedDict, total=False):
    automatic: bool
    """Whether to restore unaided once quorum cannot come back. Default true."""
    max_backup_age: str
    """Data that was last known to be current longer ago, with no later news of the cluster, is
    restored only by `pulumi-etcd restore`. Default `24h`."""
    max_loss: str
    """The longest run of writes that a restore may be known to lose and still start unaided. Past
    it the agents wait for `pulumi-etcd restore`. It may be `0s`. Default: `1m` with
    `backups.continuous`, otherwise twice `backups.interval`, or `30m` with backups off."""


class GrantArgs(TypedDict, total=False):
    read: Sequence[str]
    """Key prefixes that the client may read. `""` is every key."""
    write: Sequence[str]
    """Key prefixes that the client may read and write."""
    admin: bool
    """Gives it etcd's role `root`: every key and every call. kube-apiserver needs it, since etcd
    lets nobody else compact. Default false."""


class ClusterArgs(TypedDict, total=False):
    size: int
    """The number of members: 1, 3, 5, 7 or 9. Changing it scales the live cluster. Default 3."""
    version: str
    """etcd's version. Changing it upgrades or downgrades in place. Unset, it is the newest
    release that this package knows and the settings allow, and a running cluster follows that one
    step in each `pulumi up`. To stay on a release, set it."""
    clients: Sequence[str]
    """Names, each of which gets a client certificate. Default `["client"]`."""
    client_domain: str
    """A domain that you point at the cluster's load balancer. It is put in the server
    certificates, and members advertise it in place of their own names."""
    auth: Mapping[str, GrantArgs] | bool
    """Turns on etcd's users and roles, and gives every client its rights. Unset, any client
    certificate may do anything. False says the same of a `seed` that has auth on."""
    tls: TlsArgs
    """Certificate authorities, lifetimes and extra server names."""
    quota: str
    """The most that the database may hold. Default `2GiB`."""
    compaction: str | bool
    """How much history to keep, or false to leave compaction to kube-apiserver. Default `1h`."""
    v2_api: bool
    """Serves the v2 API too, which etcd has before 3.6. Backups hold no v2 keys. Default false."""
    etcd_settings: Mapping[str, str | int | float | bool]
    """Any other etcd setting, by flag name, such as `{"snapshot-count": 10000}`. Members restart
    one at a time to take a change."""
    backups: BackupArgs | bool
    """Backups to the store, or false for none."""
    recovery: RecoveryArgs
    """What happens when a majority of the disks is lost."""
    seed: str
    """The path of an etcd snapshot from which a new cluster starts: plain, in a `.gz` or a `.zip`,
    or a stopped member's `member/snap/db`. Or a store's URL, whose newest point is taken. If
    that store holds the backups of several clusters, end the URL with `#` and the ID of one, which
    the error lists. A cluster that has already been created ignores it."""
    inventory: str | bool
    """An etcd key under which the agents keep the list of members as JSON. True means
    `/pulumi-etcd/inventory`. Default false."""
    mirror: pulumi.Input[str]
    """An `https://`, `s3://` or `gs://` folder laid out like etcd's releases, used in their
    place."""
    checksums: Mapping[str, str]
    """SHA-256 by archive name, for your own builds, for releases newer than this package, and for
    a `mirror` where etcd's own hosts cannot be reached."""
    wait: bool
    """Whether `pulumi up` waits until every member serves under the new settings. It always waits
    for a shrink. Default true."""
    timeout: str
    """How long `pulumi up` waits. Default `30m`, and `5m` on `local`."""


class MachineArgs(ClusterArgs, total=False):
    """What the platforms whose members have machines of their own add."""

    topology: Literal["stable", "elastic"]
    """In `stable` a member keeps its name, address and disk while machines come and go. In
    `elastic` a member is a machine in a group. It cannot change. Default `stable`."""
    disk_size: int | str
    """Each member's data disk, in GiB. It can grow but not shrink, and must hold three times the
    quota plus 2 GiB. Default 20."""
    cloud_init: pulumi.Input[str]
    """Cloud-init user-data of your own, run beside ours. It must hold no secret."""
    ssh_keys: Sequence[pulumi.Input[str]]
    """Public keys that may log in to the machines. Default none."""
    deletion_protection: bool
    """While true, `pulumi destroy` refuses to delete the CA, and disks and the store outlive their
    resources. To tear down, set it to false, run `pulumi up`, then destroy. Default true."""


class CloudArgs(MachineArgs, total=False):
    """What AWS and GCP add."""

    addresses: Sequence[str]
    """`stable`: each member's private address, in order. Default: the platform chooses."""
    registration: Literal["none", "dns", "load_balancer"]
    """The one name at which clients find the live members: none, a round-robin record at the
    cluster's domain, or a load balancer. Default: `load_balancer` if that argument is given, else
    `none` in `stable` and `dns` in `elastic`."""
    client_secrets: Sequence[str]
    """Clients whose `ca_cert`, `cert` and `key` also go into a secret of their own, as JSON."""
    client_cidrs: Sequence[pulumi.Input[str]]
    """Networks that may reach the client port. Default none."""
    scraper_cidrs: Sequence[pulumi.Input[str]]
    """Networks that may read etcd's and the agent's metrics. Default none."""
    ssh_cidrs: Sequence[pulumi.Input[str]]
    """Networks that may reach SSH. Default none."""


class NamesArgs(TypedDict, total=False):
    """What `dns` holds on AWS and GCP, besides the zone."""

    domain: pulumi.Input[str]
    """Members are `<member>.<domain>`. It cannot change. Default: `<cluster>.<your zone>`, or
    `<cluster>.<stack>.etcd.internal`."""
    records: bool
    """False if you keep the members' records yourself. They must point at `addresses`. Default:
    true, unless `hosts` is given."""
    hosts: Sequence[str]
    """Each member's name, in order, in records that you keep. Default: `<member>.<domain>`."""
