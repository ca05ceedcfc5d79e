"""The arguments of `static.EtcdCluster`. The reference is generated from these docstrings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import pulumi

from pulumi_etcd.arguments.args import ClusterArgs
from pulumi_etcd.store.self_hosted import StoreArgs


class EtcdClusterArgs(ClusterArgs, total=False):
    members: Mapping[str, pulumi.Input[str]]
    """Each member's name, and its machine's address or host name. Their number is the size."""
    srv: str
    """In place of `members`: an SRV name, such as `_etcd-bootstrap._tcp.example.com`, each of whose
    targets has a `name=...` TXT record. Their number must be `size`."""
    device: str
    """The data disk, such as `/dev/sdb`. It is formatted if it is blank. Unset, you mount a disk on
    `/var/lib/etcd` yourself."""
    store: StoreArgs | Literal[False]
    """Where the cluster record and the backups are kept. Required: give false to run with no
    store, and so with no backups."""
    wait: bool
    """Whether `pulumi up` waits until every member serves under the new settings, which it can see
    only through a bucket. With one, it always waits for a shrink. Default false."""
    cloud_init: pulumi.Input[str]
    """Cloud-init user-data of your own, put beside ours in `user_data`. It must hold no secret."""
    ssh_keys: Sequence[pulumi.Input[str]]
    """Public keys to put in `user_data`. Default none."""
    deletion_protection: bool
    """While true, `pulumi destroy` refuses to delete the CA. Default true."""
