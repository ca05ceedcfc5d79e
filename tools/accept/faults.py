"""Ending machines, and with them their disks, through each platform's own API."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Collection

from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.platforms.aws import options as on_aws
from etcd_bootstrap.platforms.gcp import options as on_gcp
from etcd_bootstrap.platforms.gcp.compute import Compute
from etcd_bootstrap.platforms.vsphere.options import DATA_UNIT
from pulumi_etcd.cli.target import Target
from pulumi_etcd.gcp.calls import api
from pulumi_etcd.store.aws_credentials import calling, client
from pulumi_etcd.store.google_credentials import access_token
from pulumi_etcd.vsphere.vcenter import session, vim, wait_for_task
from tools.folder import Unavailable


def until(condition: Callable[[], object], what: str, timeout: float = 1800) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise Unavailable(f"{what} has not happened in {timeout / 60:g} minutes")
        time.sleep(2)


def _aws(target: Target, ids: Collection[str], with_disks: bool) -> None:
    with calling():
        ec2 = client({**target.login, "url": target.store_url}, "ec2")
        attached = [{"Name": "attachment.instance-id", "Values": list(ids)}]
        volumes = [one["VolumeId"] for one in ec2.describe_volumes(Filters=attached)["Volumes"]]
        for key in ids if with_disks else ():
            doomed = {"DeviceName": on_aws.DATA_DEVICE, "Ebs": {"DeleteOnTermination": True}}
            ec2.modify_instance_attribute(InstanceId=key, BlockDeviceMappings=[doomed])
        ec2.terminate_instances(InstanceIds=list(ids))
        if with_disks:
            listed = functools.partial(
                ec2.describe_volumes, Filters=[{"Name": "volume-id", "Values": volumes}]
            )
            until(lambda: not listed()["Volumes"], "the deletion of the volumes")


def _gcp(target: Target, ids: Collection[str], with_disks: bool) -> None:
    path = target.outputs["instance_group"].partition("projects/")[2].split("/")
    compute = Compute(path[0], functools.partial(access_token, target.login))
    doomed = [m for m in compute.machines({on_gcp.CLUSTER_LABEL: path[-1]}) if m.id in ids]
    calls, disks = api("compute", target.login), []
    for machine in doomed if with_disks else ():
        instance = f"compute/v1/projects/{path[0]}/zones/{machine.zone}/instances/{machine.name}"

        def data(instance: str = instance) -> dict[str, str]:
            attached = calls.call("GET", instance)["disks"]
            return dict(next(d for d in attached if d["deviceName"] == on_gcp.DATA_DEVICE))

        number = calls.call(
            "GET", "compute/v1/projects/" + data()["source"].partition("projects/")[2]
        )["id"]
        disks.append(on_gcp.storage_id(machine.zone, number))
        change = {"deviceName": on_gcp.DATA_DEVICE, "autoDelete": "true"}
        calls.call("POST", f"{instance}/setDiskAutoDelete", change)
        until(lambda: data()["autoDelete"], "the change to a disk")
    for machine in doomed:
        compute.delete(machine)
    gone = lambda: all(compute.existence("disks", d) is Existence.NOT_FOUND for d in disks)  # noqa: E731
    until(gone, "the deletion of the disks")


def _vsphere(target: Target, ids: Collection[str], with_disks: bool) -> None:
    with session(target.address) as vcenter:
        doomed = [vm for vm in vcenter.vms() if vm.config.instanceUuid in ids]
        for vm in doomed:
            wait_for_task(vm.handle.PowerOffVM_Task())
        for vm in doomed:
            disks = (
                d for d in vm.config.hardware.device if isinstance(d, vim.vm.device.VirtualDisk)
            )
            data = next(disk for disk in disks if disk.unitNumber == DATA_UNIT)
            # A `stable` member's disk is apart from its VM, in a folder named like the cluster's.
            apart = f"/{vm.name}-" in data.backing.fileName
            change = vim.vm.device.VirtualDeviceSpec(operation="remove", device=data)
            change.fileOperation = None if apart and not with_disks else "destroy"
            wait_for_task(vm.handle.ReconfigVM_Task(vim.vm.ConfigSpec(deviceChange=[change])))
            wait_for_task(vm.handle.Destroy_Task())


END = {"aws": _aws, "gcp": _gcp, "vsphere": _vsphere}
