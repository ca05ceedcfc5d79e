"""How members are named and reached: DNS and the load balancer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pulumi

from etcd_bootstrap.platforms.gcp import options
from pulumi_etcd.cluster import dns_records
from pulumi_etcd.cluster.cloud import Access
from pulumi_etcd.cluster.provider_settings import provider_settings
from pulumi_etcd.gcp import dns
from pulumi_etcd.gcp.live_record import LiveRecord, LiveRecordProvider
from pulumi_etcd.gcp.load_balancer import LoadBalancer, LoadBalancerArgs
from pulumi_etcd.gcp.network import Network
from pulumi_etcd.gcp.spec import GcpSpec
from pulumi_etcd.store import logins


@dataclass
class GcpAccess(Access):
    spec: GcpSpec
    network: Network

    def declare_zone(self, args: Any) -> dns.DnsRecords:
        args |= {"zone": self.spec.dns.zone, "labels": self.scope.tags}
        args["network"] = self.network.network if self.spec.dns.zone is None else None
        return dns.ClusterRecords(self.scope.name, args, self.scope.child())

    def declare_live_record(self, domain: pulumi.Output[str]) -> pulumi.Output[str]:
        """Tell the agents which record to make and update. Pulumi only deletes it."""
        if isinstance(self.zone, dns.DnsRecords):
            zone_id = self.zone.zone
        else:
            assert self.spec.dns.zone is not None
            zone_id = dns.find_zone(self.scope, self.spec.dns.zone).id
        login = provider_settings(self.scope.parent, "gcp", logins.GCP)
        name = f"{self.scope.name}-live"
        inputs = {"name": name, "zone": zone_id, "record": domain, "login": login}
        record = LiveRecord(LiveRecordProvider(), name, inputs, self.scope.child())
        # This makes the agents' DNS grant depend on the record. Pulumi then deletes the grant
        # first, so that no agent can make the record again.
        zone_id = pulumi.Output.all(zone_id, record.urn)[0]
        self.registration = {options.DNS_ZONE: zone_id, options.RECORD: domain}
        return domain

    def declare_balancer(self) -> pulumi.Output[str]:
        scope, wanted = self.scope, self.spec.balancer
        assert wanted is not None
        args: LoadBalancerArgs = {
            "subnetwork": self.network.subnetwork,
            "internal": wanted.internal,
            "global_access": wanted.global_access,
        }
        self._balancer = LoadBalancer(scope.name, args, scope.child())
        if wanted.zone is not None:
            name = pulumi.Output.from_input(self.spec.shared.client_domain)
            record = dns_records.Record("client-domain", name, "A", (self._balancer.address,))
            dns.declare_record(scope, dns.find_zone(scope, wanted.zone).id, record)
        return self._balancer.address

    def serve(self, instance_group: pulumi.Input[str]) -> list[pulumi.Resource]:
        """Declare the rest of the load balancer, if there is one, in front of this group."""
        return [self._balancer.serve(instance_group)] if self.balancer else []
