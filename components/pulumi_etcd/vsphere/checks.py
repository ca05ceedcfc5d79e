"""The checks that `pulumi-etcd doctor` makes of a vCenter.

Each returns a sentence about what it found, or raises `Problem`, `Caution` or `Unchecked`.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.store_keys import SETTINGS
from etcd_bootstrap.stores.base import Store
from pulumi_etcd.cluster.examination import Facts, Problem, Unchecked, known
from pulumi_etcd.cluster.store_checks import old_versions
from pulumi_etcd.store.self_hosted import BucketReader
from pulumi_etcd.vsphere.vcenter import VCenter, login, session, vim

_MIB = 1 << 20
_GIB = 1 << 30


@contextlib.contextmanager
def _vcenter(facts: Facts) -> Iterator[VCenter]:
    with session({**known(facts, "login")[0], "folder": facts["folder"]}) as connected:
        yield connected


def _missing_vms(facts: Facts, vcenter: VCenter) -> int:
    """Return how many VMs `pulumi up` has yet to make."""
    return int(max(0, facts["size"] - (len(vcenter.vms()) if facts["folder"] else 0)))


def _credentials(facts: Facts) -> str:
    try:
        with _vcenter(facts):
            account = login(facts["login"])
            return f"{account.user}, at {account.server}"
    except PlatformError as error:
        raise Problem(str(error)) from None


def _template(facts: Facts) -> str:
    with _vcenter(facts) as vcenter:
        config = vcenter.find(vim.VirtualMachine, *known(facts, "template")).config
    if (config.guestId or "").startswith("win"):
        raise Problem(f"{config.name} is {config.guestId}: set template to a Linux one")
    needs = (
        "cloud-init 25.1 or later, as it has vApp options" if config.vAppConfig else "cloud-init"
    )
    if not (config.tools and config.tools.toolsVersion):
        raise Unchecked(
            f"vCenter has seen no VMware Tools in it. It needs open-vm-tools, and {needs}"
        )
    return f"{config.name} has one disk and VMware Tools. Inside, it needs Python 3.9 and {needs}"


def _memory(facts: Facts) -> str:
    with _vcenter(facts) as vcenter:
        pool = vcenter.find(vim.ResourcePool, *known(facts, "resource_pool"))
        needed = _missing_vms(facts, vcenter) * facts["memory"]
        free = pool.runtime.memory.unreservedForVm // _MIB
        found = f"the VMs reserve {needed} MiB more, and the pool {pool.name} has {free} left"
    if needed > free:
        raise Problem(f"{found}: lower memory, or choose another resource_pool_id")
    return found


def _hosts(facts: Facts) -> str:
    with _vcenter(facts) as vcenter:
        cluster = vcenter.find(vim.ClusterComputeResource, *known(facts, "compute_cluster"))
        usable = sum(not host.runtime.inMaintenanceMode for host in cluster.host)
    if facts["anti_affinity"] and usable < facts["size"]:
        raise Problem(
            f"{facts['size']} VMs need a host each, and the compute cluster has {usable} in "
            "service: set anti_affinity to false"
        )
    return f"{usable} can run VMs"


def _datastores(facts: Facts) -> str:
    with _vcenter(facts) as vcenter:
        (datastores,) = known(facts, "datastores")  # One for each member, in order.
        existing = facts["size"] - _missing_vms(facts, vcenter)
        for identity, disks in Counter(datastores[existing:]).items():
            found = vcenter.find(vim.Datastore, identity).summary
            free = found.freeSpace // _GIB if found.accessible else 0
            if free < disks * facts["disk_size"]:
                raise Problem(
                    f"{found.name} has {free} GiB free, and gets {disks} disks of "
                    f"{facts['disk_size']} GiB: lower disk_size, or give other datastores"
                )
    return "each has room for its data disks"


def _bucket(facts: Facts) -> Store:
    (address,) = known(facts, "store")
    if not address:
        raise Unchecked("there is no bucket, and a share cannot be seen from here")
    return BucketReader().open(address)


def _store(facts: Facts) -> str:
    try:
        _bucket(facts).read(SETTINGS)
    except PlatformError as error:
        raise Problem(f"{error}: check store.endpoint, store.bucket and the key") from None
    return "the bucket accepts the access key"


def _routes(_: Facts) -> str:
    raise Unchecked("vCenter does not know whether the VMs can reach the store and etcd's download")


CHECKS = {
    "credentials": _credentials,
    "template": _template,
    "memory": _memory,
    "hosts": _hosts,
    "datastores": _datastores,
    "store": _store,
    "store's old versions": lambda facts: old_versions(_bucket(facts)),
    "routes": _routes,
}
