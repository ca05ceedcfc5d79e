"""The arguments of `local.EtcdCluster`. The reference is generated from these docstrings."""

from __future__ import annotations

from pulumi_etcd.arguments.args import ClusterArgs


class EtcdClusterArgs(ClusterArgs, total=False):
    data_dir: str
    """The parent of the cluster's folder, which is named after the cluster and holds its disks and
    its store. Default `.state/<stack>`, in the project."""
    base_port: int
    """The first member's client port. Each member takes five ports from here up. It cannot change
    once the cluster has data. Default 2379."""
