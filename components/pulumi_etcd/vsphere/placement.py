"""Where the VMs go: the inventory that the arguments name, and a folder of the cluster's own."""

from __future__ import annotations

import posixpath
from typing import Any

import pulumi
import pulumi_vsphere as vsphere

from pulumi_etcd.cluster.provider_settings import provider_settings
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.store.self_hosted import unique_name
from pulumi_etcd.vsphere.spec import VSphereSpec

_SETTINGS = {
    "server": "vsphereServer",
    "user": "user",
    "password": "password",
    "insecure": "allowUnverifiedSsl",
}


class Placement:
    def __init__(self, scope: Scope, spec: VSphereSpec) -> None:
        self.datacenter_id = vsphere.get_datacenter_output(spec.datacenter, opts=scope.invoke).id
        inside: dict[str, Any] = {"datacenter_id": self.datacenter_id, "opts": scope.invoke}
        cluster = vsphere.get_compute_cluster_output(name=spec.compute_cluster, **inside)
        self.compute_cluster_id = cluster.id
        self.resource_pool_id = pulumi.Output.all(
            spec.resource_pool_id, cluster.resource_pool_id
        ).apply(lambda pools: pools[0] or pools[1])
        self.network_id = vsphere.get_network_output(name=spec.network, **inside).id
        self.template = vsphere.get_virtual_machine_output(name=spec.template, **inside).apply(
            lambda template: _with_one_disk(scope, template)
        )
        self.datastore_ids = {
            member: vsphere.get_datastore_output(name=name, **inside).id
            for member, name in spec.datastores.items()
        }
        # The cluster gets its own folder, because VM names need be unique only within a folder, and
        # a permission can be limited to one.
        self.folder = vsphere.Folder(
            scope.name,
            type="vm",
            datacenter_id=self.datacenter_id,
            path=pulumi.Output.from_input(spec.folder).apply(
                lambda above: posixpath.join(above, unique_name(spec.shared))
            ),
            opts=scope.child(),
        )
        self.login = provider_settings(scope.parent, "vsphere", _SETTINGS)
        self.address = {**self.login, "folder": self.folder.id}
        """The login and the folder, as `vcenter.session` takes them."""
        self._shared = {"owner": scope.owner, "timeout": spec.shared.timeout}

    def inputs(self, name: str, **more: pulumi.Input[Any]) -> dict[str, Any]:
        """Return the inputs that each of our resources needs to talk to vCenter, plus `more`."""
        return {"name": name, "address": self.address, **self._shared, **more}


def _with_one_disk(
    scope: Scope, template: vsphere.GetVirtualMachineResult
) -> vsphere.GetVirtualMachineResult:
    if len(template.disks) != 1:
        scope.fail(
            f'template "{template.name}" has {len(template.disks)} disks on its '
            "first SCSI controller. Give it exactly one: the data disk takes the next place."
        )
    return template
