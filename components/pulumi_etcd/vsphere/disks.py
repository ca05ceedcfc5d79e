"""A data disk that outlives its VM.

The vSphere provider's own `VirtualDisk` will not do. It cannot grow while it is attached to a
running VM, and it is identified only by its path, which a new disk would share with a lost one.
"""

from __future__ import annotations

import contextlib
import secrets
import threading
from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi import dynamic
from pulumi.output import contains_unknowns

from etcd_bootstrap.errors import AgentError
from pulumi_etcd.resources.provider import Props, Provider, Resource
from pulumi_etcd.vsphere import timeouts
from pulumi_etcd.vsphere.vcenter import VCenter, session, vim, wait_for_task

_KIB_IN_GIB = 2**20
_MAKING_FOLDER = threading.Lock()
_API_DISK_TYPES = {"lazy": "preallocated"}
"""vCenter's name for each `disk_type` that it spells differently."""


class DataDiskProvider(Provider):
    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        """Refuse to replace the disk of a cluster's only member while that member serves.

        A disk that has no old inputs, though its member serves, is being replaced. In a larger
        cluster that is allowed, because the `Turn` resources keep a quorum serving.
        """
        failures = []
        if not olds and not contains_unknowns(news) and _serves_alone(news):
            reason = (
                f"{news['owner']}: replacing the disk of {news['member']}, the only member, would "
                "stop the cluster and lose its data. Set size to 3 and run `pulumi up` first. To "
                f"go ahead all the same, power {news['member']} off."
            )
            failures.append(dynamic.CheckFailure("", reason))
        return dynamic.CheckResult(news, failures)

    def create(self, props: Props) -> dynamic.CreateResult:
        path = f"{props['directory']}/{props['member']}-{secrets.token_hex(4)}.vmdk"

        def make(vcenter: VCenter) -> str:
            datacenter, disks = _managers(vcenter, props)
            folder = f"[{props['datastore']}] {props['directory']}"
            # Without the lock, calls that race to make the same folder can fail with other faults.
            with _MAKING_FOLDER, contextlib.suppress(vim.fault.FileAlreadyExists):
                vcenter.content.fileManager.MakeDirectory(folder, datacenter, True)
            spec = vim.VirtualDiskManager.FileBackedVirtualDiskSpec(
                diskType=_API_DISK_TYPES.get(props["type"], props["type"]),
                adapterType="lsiLogic",
                capacityKb=int(props["size"]) * _KIB_IN_GIB,
            )
            file = f"[{props['datastore']}] {path}"
            wait_for_task(disks.CreateVirtualDisk_Task(file, datacenter, spec))
            uuid: str = disks.QueryVirtualDiskUuid(file, datacenter)
            return uuid.replace(" ", "").replace("-", "").lower()

        return dynamic.CreateResult(f"{timeouts.once(props, make)}:{path}", dict(props))

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        def exists(vcenter: VCenter) -> bool:
            # Only FileNotFound means that the disk is gone. Any other fault, such as a datastore
            # that is down, says nothing about the disk.
            datacenter, _ = _managers(vcenter, props)
            folder, _, name = _file(id_, props).rpartition("/")
            datastore = next(
                (d for d in datacenter.datastore if d.name == props["datastore"]), None
            )
            if datastore is None or not datastore.summary.accessible:
                raise timeouts.NotYet(f"the datastore {props['datastore']} cannot be reached")
            search = vim.host.DatastoreBrowser.SearchSpec(matchPattern=[name])
            try:
                return bool(
                    wait_for_task(datastore.browser.SearchDatastore_Task(folder, search)).file
                )
            except vim.fault.FileNotFound:
                return False

        return dynamic.ReadResult(id_ if timeouts.once(props, exists) else "", props)

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        # Only the size can differ: the guard refuses any other change to a disk.
        file = _file(_id, olds)
        capacity = int(news["size"]) * _KIB_IN_GIB

        def grow(vcenter: VCenter) -> None:
            """Grow the disk through the VM that has it attached, or directly if no VM has."""
            for vm in vcenter.vms():
                for device in vm.config.hardware.device:
                    if isinstance(device, vim.vm.device.VirtualDisk) and _is_backed_by(
                        device, file
                    ):
                        if device.capacityInKB < capacity:
                            device.capacityInKB, device.capacityInBytes = capacity, capacity * 1024
                            edit = vim.vm.device.VirtualDeviceSpec(operation="edit", device=device)
                            wait_for_task(
                                vm.handle.ReconfigVM_Task(vim.vm.ConfigSpec(deviceChange=[edit]))
                            )
                        return
            datacenter, disks = _managers(vcenter, news)
            eager = news["type"] == "eagerZeroedThick"
            wait_for_task(disks.ExtendVirtualDisk_Task(file, datacenter, capacity, eager))

        if news["size"] > olds["size"]:
            timeouts.once(news, grow)
        return dynamic.UpdateResult(dict(news))

    def delete(self, _id: str, props: Props) -> None:
        def remove(vcenter: VCenter) -> None:
            datacenter, disks = _managers(vcenter, props)
            with contextlib.suppress(vim.fault.FileNotFound):
                wait_for_task(disks.DeleteVirtualDisk_Task(_file(_id, props), datacenter))

        timeouts.once(props, remove)


def _serves_alone(props: Props) -> bool:
    """Return whether the member serves as the only voter. False if vCenter cannot be asked."""
    try:
        with session(props["address"]) as vcenter:
            statuses = [vm.status for vm in vcenter.vms()]
    except AgentError:
        return False
    return any(s and s.serving and s.voters == (props["member"],) for s in statuses)


def _managers(vcenter: VCenter, props: Props) -> tuple[Any, Any]:
    return vcenter.find(vim.Datacenter, props["datacenter"]), vcenter.content.virtualDiskManager


def _file(identity: str, props: Props) -> str:
    return f"[{props['datastore']}] {identity.partition(':')[2]}"


def _is_backed_by(disk: Any, file: str) -> bool:
    """Return whether a VM's disk is stored in `file`.

    Only the file's name is compared, which is unique, because vSAN shows a folder as its UUID.
    """
    return bool(getattr(disk.backing, "fileName", "").endswith(f"/{file.rpartition('/')[2]}"))


class DataDisk(Resource):
    """A `stable` member's data disk, whose ID is `<UUID>:<path>`.

    Those two are in the ID because no other output stays known while an update is previewed.
    """

    def __init__(
        self, name: str, props: Mapping[str, pulumi.Input[Any]], opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(DataDiskProvider(), name, dict(props), opts)
        self.uuid = self.id.apply(lambda identity: identity.partition(":")[0])
        self.path = self.id.apply(lambda identity: identity.partition(":")[2])
