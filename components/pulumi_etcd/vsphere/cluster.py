"""The whole cluster, as a list of its parts."""

from __future__ import annotations

from typing import Any

import pulumi
from pulumi import ResourceOptions

from etcd_bootstrap.formats import documents
from pulumi_etcd.arguments.reader import Reader
from pulumi_etcd.arguments.spec import Spec, read_spec
from pulumi_etcd.cluster import endpoints
from pulumi_etcd.cluster.component import Cluster
from pulumi_etcd.cluster.credentials import Credentials
from pulumi_etcd.cluster.examination import Examination
from pulumi_etcd.cluster.parts import HOLDS_STORE, Limits, Names, Parts, Published
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.resources.gate import Gate
from pulumi_etcd.resources.guard import Fixed
from pulumi_etcd.resources.statuses import StatusSource
from pulumi_etcd.store.self_hosted import upload_seed
from pulumi_etcd.vsphere import checks, dns, iam
from pulumi_etcd.vsphere.args import EtcdClusterArgs
from pulumi_etcd.vsphere.delivery import (
    Delivery,
    DeliveryProvider,
    Publication,
    PublicationProvider,
)
from pulumi_etcd.vsphere.members import declare_members, keep_apart
from pulumi_etcd.vsphere.placement import Placement
from pulumi_etcd.vsphere.spec import VSphereSpec
from pulumi_etcd.vsphere.statuses import GuestinfoReader


class EtcdCluster(Cluster):
    """An etcd cluster on VMs cloned from a template."""

    domain: pulumi.Output[str]
    """The value of `dns.domain`. Empty if that is not set."""
    dns_records: pulumi.Output[list[dns.DnsRecord]]
    """The A, TXT and SRV records to put in your DNS: each one's `name`, `type`, `ttl`, `values`."""
    zone_file: pulumi.Output[str]
    """The same records, as a fragment of a zone file."""
    folder_id: pulumi.Output[str]
    """The ID of the folder that holds the VMs."""

    def __init__(
        self, name: str, args: EtcdClusterArgs | None = None, opts: ResourceOptions | None = None
    ) -> None:
        super().__init__("vsphere", VSphereParts(*read_spec(name, args, EtcdClusterArgs)), opts)


class VSphereParts(Parts):
    """Declares the VMs before the certificates and settings, which are delivered to running VMs."""

    def __init__(self, shared: Spec, reader: Reader) -> None:
        super().__init__(shared, reader)
        self.spec = VSphereSpec(shared, reader)

    def prepare(self, scope: Scope) -> Limits:
        self.scope, self.place = scope, Placement(scope, self.spec)
        statuses = StatusSource(GuestinfoReader(), self.place.address)
        return Limits(statuses, _fixed(self.spec), {"disk_size": self.spec.machines.disk_size})

    def reserve(self, guard: pulumi.Resource) -> Names:
        self.members = declare_members(self.scope.behind(guard), self.spec, self.place)
        keep_apart(self.scope, self.spec, self.place, self.members)
        hosts = {member.name: member.certified for member in self.members}
        return Names(hosts, [self.spec.domain] if self.spec.domain else [])

    def configure(self, credentials: Credentials) -> dict[str, Any]:
        scope, spec, members = self.scope, self.spec, self.members
        login, access = iam.discovery(scope, spec, self.place)
        self.deliveries = []
        for member in members:
            name = f"{member.name}-secrets"
            secrets = spec.store.secrets(credentials.keys[member.name])
            inputs = self.place.inputs(
                name, member=member.name, vm=member.vm.id, secrets=secrets, discovery=login
            )
            self.deliveries.append(Delivery(DeliveryProvider(), name, inputs, scope.child(*access)))
        # The digest of this is published. It cannot be used to guess a password, because the
        # private keys go into it too.
        all_secrets = pulumi.Output.json_dumps([credentials.keys, spec.store.key, login])
        return {
            "topology": spec.machines.topology,
            "members": [member.declared for member in members],
            "keys": pulumi.Output.unsecret(
                all_secrets.apply(str.encode).apply(documents.fingerprint)
            ),
            # This makes a larger disk change the settings, which makes each agent grow its
            # filesystem.
            "options": {"disk_size": str(spec.machines.disk_size)},
        }

    def reachable_store(self, limits: Limits) -> StatusSource | None:
        return self.spec.store.reached

    def publish(self, text: pulumi.Output[str]) -> Published:
        name = f"{self.scope.name}-settings"
        vms = [member.vm.id for member in self.members]
        seed = upload_seed(self.shared, self.spec.store, self.scope.parent)
        inputs = self.place.inputs(name, settings=text, vms=vms)
        opts = self.scope.child(*self.deliveries, *seed)
        return Published(text, [Publication(PublicationProvider(), name, inputs, opts)], vms)

    def examine(self) -> Examination:
        spec, place = self.spec, self.place
        facts = {
            "login": place.login,
            "folder": place.folder.id,
            "size": self.shared.size,
            "memory": spec.memory,
            "disk_size": spec.machines.disk_size,
            "anti_affinity": spec.anti_affinity,
            "template": place.template.moid,
            "compute_cluster": place.compute_cluster_id,
            "resource_pool": place.resource_pool_id,
            "datastores": list(place.datastore_ids.values()),
            "store": spec.store.reached.address if spec.store.reached else {},
        }
        return Examination(checks.CHECKS, facts)

    def outputs(self, gate: Gate | None) -> dict[str, Any]:
        spec, members = self.spec, self.members
        records = dns.as_data(spec.domain, {m.name: m.address for m in members}, spec.dynamic_dns)
        return {
            **endpoints.outputs(self.shared, {member.name: member.host for member in members}),
            "store_url": spec.store.url,
            "domain": spec.domain or "",
            "dns_records": records,
            "zone_file": records.apply(dns.zone_file),
            "folder_id": self.place.folder.id,
        }


def _fixed(spec: VSphereSpec) -> dict[str, Fixed]:
    """Return the arguments that the guard lets no running cluster change."""
    why = "the members would lose each other while their VMs are replaced"
    fixed = {
        "topology": Fixed(spec.machines.topology.value),
        "datacenter": Fixed(spec.datacenter),
        "dns.dynamic": Fixed(spec.domain if spec.dynamic_dns else False, why),
    }
    for member, datastore in spec.datastores.items():
        address = pulumi.Output.from_input(spec.addresses.get(member, "DHCP"))
        fixed[f"address of {member}"] = Fixed(address.apply(lambda a: a.partition("/")[0]), why)
        if spec.stable:
            fixed[f"datastore of {member}"] = Fixed(datastore)
    if spec.stable:
        fixed["disk_type"] = Fixed(spec.disk_type)
    if spec.store.url:
        fixed["store"] = Fixed(spec.store.url, HOLDS_STORE)
    return fixed
