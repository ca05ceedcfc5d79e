"""A data disk that outlives its VM.

The vSphere provider's own `VirtualDisk` cannot grow while a running VM has it, and is known only
by its path, which a new disk would share with the one that was lost.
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
from pulumi_etcd.vsphere.vcenter import VCenter, finish, session, vim

_KIB_IN_GIB = 2**20
_MAKING_FOLDER = threading.Lock()
_TYPES = {"lazy": "preallocated"}


class DataDiskProvider(Provider):
    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        """A disk that seems new while its member serves is being replaced.

        Turns keep a larger cluster serving through that.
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
            # Calls that race to make one folder can fail in other ways.
            with _MAKING_FOLDER, contextlib.suppress(vim.fault.FileAlreadyExists):
                vcenter.content.fileManager.MakeDirectory(folder, datacenter, True)
            spec = vim.VirtualDiskManager.FileBackedVirtualDiskSpec(
                diskType=_TYPES.get(props["type"], props["type"]),
                adapterType="lsiLogic",
                capacityKb=int(props["size"]) * _KIB_IN_GIB,
            )
            file = f"[{props['datastore']}] {path}"
            finish(disks.CreateVirtualDisk_Task(file, datacenter, spec))
            uuid: str = disks.QueryVirtualDiskUuid(file, datacenter)
            return uuid.replace(" ", "").replace("-", "").lower()

        return dynamic.CreateResult(f"{timeouts.once(props, make)}:{path}", dict(props))

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        def exists(vcenter: VCenter) -> bool:
            # Any other fault, such as a datastore that is down, says nothing about the disk.
            datacenter, _ = _managers(vcenter, props)
            folder, _, name = _file(id_, props).rpartition("/")
            datastore = next(
                (d for d in datacenter.datastore if d.name == props["datastore"]), None
            )
            if datastore is None or not datastore.summary.accessible:
                raise timeouts.NotYet(f"the datastore {props['datastore']} cannot be reached")
            search = vim.host.DatastoreBrowser.SearchSpec(matchPattern=[name])
            try:
                return bool(finish(datastore.browser.SearchDatastore_Task(folder, search)).file)
            except vim.fault.FileNotFound:
                return False

        return dynamic.ReadResult(id_ if timeouts.once(props, exists) else "", props)

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        # The guard refuses any other change to a disk.
        file, capacity = _file(_id, olds), int(news["size"]) * _KIB_IN_GIB

        def grow(vcenter: VCenter) -> None:
            for vm in vcenter.vms():
                for device in vm.config.hardware.device:
                    if isinstance(device, vim.vm.device.VirtualDisk) and _backs(device, file):
                        if device.capacityInKB < capacity:
                            device.capacityInKB, device.capacityInBytes = capacity, capacity * 1024
                            edit = vim.vm.device.VirtualDeviceSpec(operation="edit", device=device)
                            finish(
                                vm.handle.ReconfigVM_Task(vim.vm.ConfigSpec(deviceChange=[edit]))
                            )
                        return
            datacenter, disks = _managers(vcenter, news)
            eager = news["type"] == "eagerZeroedThick"
            finish(disks.ExtendVirtualDisk_Task(file, datacenter, capacity, eager))

        if news["size"] > olds["size"]:
            timeouts.once(news, grow)
        return dynamic.UpdateResult(dict(news))

    def delete(self, _id: str, props: Props) -> None:
        def remove(vcenter: VCenter) -> None:
            datacenter, disks = _managers(vcenter, props)
            with contextlib.suppress(vim.fault.FileNotFound):
                finish(disks.DeleteVirtualDisk_Task(_file(_id, props), datacenter))

        timeouts.once(props, remove)


def _serves_alone(props: Props) -> bool:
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


def _backs(disk: Any, file: str) -> bool:
    """vSAN shows a folder by its UUID, so only the file's name, which is unique, counts."""
    return bool(getattr(disk.backing, "fileName", "").endswith(f"/{file.rpartition('/')[2]}"))


class DataDisk(Resource):
    """Its ID holds its UUID and path: only an ID stays known while an update is previewed."""

    def __init__(
        self, name: str, props: Mapping[str, pulumi.Input[Any]], opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(DataDiskProvider(), name, dict(props), opts)
        self.uuid = self.id.apply(lambda identity: identity.partition(":")[0])
        self.path = self.id.apply(lambda identity: identity.partition(":")[2])
