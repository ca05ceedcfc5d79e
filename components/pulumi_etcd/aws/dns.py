"""A cluster's records in Route 53."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

import pulumi
import pulumi_aws as aws

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.cloud import Dns
from pulumi_etcd.arguments.reader import Reader
from pulumi_etcd.aws import identifiers
from pulumi_etcd.cluster import dns_records
from pulumi_etcd.cluster.scope import Scope


class DnsRecordsArgs(TypedDict, total=False):
    members: Mapping[str, pulumi.Input[str]]
    """Each member's address, by its name."""
    zone_id: pulumi.Input[str]
    """The Route 53 zone. Give this or `vpc_id`."""
    vpc_id: pulumi.Input[str]
    """A VPC in which to make a private zone. Give this or `zone_id`."""
    domain: pulumi.Input[str]
    """Members are `<member>.<domain>`. Default: `<name>.<the zone>`, or
    `<name>.<stack>.etcd.internal`."""
    tags: Mapping[str, pulumi.Input[str]]
    """Tags for the private zone."""


def domain_of(scope: Scope, dns: Dns) -> pulumi.Output[str]:
    """Return the cluster's domain, which must lie in the user's zone if there is one."""

    def zone_name(given: list[str]) -> str:
        problem = f"zone_id {given[0]} is not a Route 53 zone of this account"
        return scope.look_up(problem, aws.route53.get_zone, zone_id=given[0]).name

    # The lookup waits for `dns.domain`. A cluster gives its own result to its DnsRecords as that
    # argument, so a wrong zone is reported under the cluster's name and not the child's.
    apex = None if dns.zone is None else pulumi.Output.all(dns.zone, dns.domain).apply(zone_name)
    return dns_records.domain_of(scope.name, dns, apex)


class DnsRecords(dns_records.Zone):
    """An A and a TXT record for each member, and the SRV records that list them."""

    zone_id: pulumi.Output[str]
    """The zone that holds the records."""

    def __init__(
        self, name: str, args: DnsRecordsArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        read = Reader(f"DnsRecords {values.show(name)}", args, DnsRecordsArgs)
        dns = self._read(read, name, ("zone_id", "vpc_id"), identifiers.zone)
        vpc_id = read.input("vpc_id", identifiers.vpc, "")
        tags = identifiers.read_tags(read)
        super().__init__("pulumi-etcd:aws:DnsRecords", name, None, opts)

        self.domain = domain_of(self._scope, dns)
        zone_id = dns.zone
        if zone_id is None:
            zone_id = aws.route53.Zone(
                name,
                name=self.domain,
                comment=f"etcd cluster {name}",
                vpcs=[{"vpc_id": vpc_id}],
                tags=tags or None,
                # The user may associate it with the clients' VPCs too.
                opts=self._scope.child(ignore_changes=["vpcs"]),
            ).zone_id
        self.zone_id = pulumi.Output.from_input(zone_id)
        a_records = self._name_members()
        if self.lists_at_once:
            self.list_members(*a_records)
        self.register_outputs({"zone_id": self.zone_id, "domain": self.domain, "hosts": self.hosts})

    def _record(self, record: dns_records.Record, *after: pulumi.Resource) -> aws.route53.Record:
        return aws.route53.Record(
            f"{self._scope.name}-{record.key}",
            zone_id=self.zone_id,
            name=record.name,
            type=record.type,
            ttl=dns_records.TTL,
            records=record.values,
            opts=self._scope.child(*after),
        )


class ClusterRecords(DnsRecords):
    """A cluster's own `DnsRecords`. The cluster declares the SRV records later, after its gate."""

    lists_at_once = False
