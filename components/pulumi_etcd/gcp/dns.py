"""A cluster's records in Cloud DNS."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

import pulumi
import pulumi_gcp as gcp

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.cloud import Dns
from pulumi_etcd.arguments.reader import Reader, Text
from pulumi_etcd.cluster import dns_records
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.gcp.identifiers import managed_zone


class DnsRecordsArgs(TypedDict, total=False):
    zone: pulumi.Input[str]
    """A managed zone's name, or its ID if it is in another project. Give this or `network`."""
    network: pulumi.Input[str]
    """A network in which to make a private zone. Give this or `zone`."""
    domain: pulumi.Input[str]
    """Members are `<member>.<domain>`. Default: `<name>.<the zone>`, or
    `<name>.<stack>.etcd.internal`."""
    members: Mapping[str, pulumi.Input[str]]
    """Each member's address, by its name."""
    labels: Mapping[str, pulumi.Input[str]]
    """Labels for the private zone."""


class DnsRecords(dns_records.Zone):
    """An A and a TXT record for each member, and the SRV records that list them."""

    zone: pulumi.Output[str]
    """The managed zone's ID."""

    def __init__(
        self, name: str, args: DnsRecordsArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        read = Reader(f"DnsRecords {values.show(name)}", args, DnsRecordsArgs)
        dns = self._read(read, name, ("zone", "network"), managed_zone)
        super().__init__("pulumi-etcd:gcp:DnsRecords", name, None, opts)

        self.domain = domain_of(self._scope, dns)
        if dns.zone is not None:
            self.zone = find_zone(self._scope, dns.zone).id
        else:
            self.zone = gcp.dns.ManagedZone(
                name,
                dns_name=pulumi.Output.concat(self.domain, "."),
                visibility="private",
                private_visibility_config={"networks": [{"network_url": read.raw("network")}]},
                # The agents make the round-robin record, which would block the zone's deletion.
                force_destroy=True,
                labels=read.raw("labels"),
                opts=self._scope.child(),
            ).id
        self._name_members()
        if self.lists_at_once:
            self.list_members()
        self.register_outputs({"zone": self.zone, "domain": self.domain, "hosts": self.hosts})

    def _record(self, record: dns_records.Record, *after: pulumi.Resource) -> gcp.dns.RecordSet:
        return declare_record(self._scope, self.zone, record, *after)


class ClusterRecords(DnsRecords):
    """A cluster's own `DnsRecords`. The cluster declares the SRV records later, after its gate."""

    lists_at_once = False


def declare_record(
    scope: Scope, zone: pulumi.Output[str], record: dns_records.Record, *after: pulumi.Resource
) -> gcp.dns.RecordSet:
    parts = zone.apply(lambda path: path.split("/"))
    quote = '"' if record.type == "TXT" else ""
    return gcp.dns.RecordSet(
        f"{scope.name}-{record.key}",
        project=parts[1],
        managed_zone=parts[3],
        name=pulumi.Output.concat(record.name, "."),
        type=record.type,
        ttl=dns_records.TTL,
        rrdatas=[pulumi.Output.concat(quote, value, quote) for value in record.values],
        opts=scope.child(*after),
    )


def domain_of(scope: Scope, dns: Dns) -> pulumi.Output[str]:
    apex = None if dns.zone is None else find_zone(scope, dns.zone).dns_name
    return dns_records.domain_of(scope.name, dns, apex)


def find_zone(scope: Scope, zone: Text) -> pulumi.Output[gcp.dns.GetManagedZoneResult]:
    """Look up a managed zone by its name, or by its ID, `projects/PROJECT/managedZones/NAME`."""
    parts = pulumi.Output.from_input(zone).apply(lambda path: path.split("/"))
    return gcp.dns.get_managed_zone_output(
        name=parts[-1],
        project=parts.apply(lambda known: known[1] if len(known) > 1 else None),
        opts=scope.invoke,
    )
