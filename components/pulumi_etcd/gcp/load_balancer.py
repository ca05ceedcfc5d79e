"""A passthrough load balancer, which leaves TLS to etcd and sends only to members that serve."""

from __future__ import annotations

from typing import TypedDict

import pulumi
import pulumi_gcp as gcp

from etcd_bootstrap.formats.machine import Ports
from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import Reader
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.gcp.identifiers import subnetwork


class LoadBalancerArgs(TypedDict, total=False):
    subnetwork: pulumi.Input[str]
    """The members' subnetwork. Required."""
    internal: bool
    """False gives the load balancer a public address. Default true."""
    global_access: bool
    """Whether clients in other regions reach an internal load balancer. Default false."""


class LoadBalancer(pulumi.ComponentResource):
    """A passthrough load balancer for etcd's client port.

    At first it only reserves its address, which the members' certificates must name. Call
    `serve(instance_group)` to declare the rest.
    """

    address: pulumi.Output[str]
    """The load balancer's IP address."""

    def __init__(
        self, name: str, args: LoadBalancerArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        read = Reader(f"LoadBalancer {values.show(name)}", args, LoadBalancerArgs)
        read.require("subnetwork", "it decides the region")
        place = pulumi.Output.from_input(read.input("subnetwork", subnetwork, ""))
        internal = read.get("internal", values.boolean, True)
        self._global_access = read.get("global_access", values.boolean, False)
        super().__init__("pulumi-etcd:gcp:LoadBalancer", name, None, opts)
        self._scope = Scope(name, read.owner, self)
        self._scheme = "INTERNAL" if internal else "EXTERNAL"
        self._subnetwork = place if internal else None
        self._region = place.apply(lambda path: path.split("/")[3])
        self.address = gcp.compute.Address(
            f"{name}-balancer",
            region=self._region,
            address_type=self._scheme,
            subnetwork=self._subnetwork,
            opts=self._scope.child(),
        ).address
        self.register_outputs({"address": self.address})

    def serve(self, instance_group: pulumi.Input[str]) -> pulumi.Resource:
        """Send clients to this instance group, and return the forwarding rule."""
        check = gcp.compute.RegionHealthCheck(
            self._scope.name,
            region=self._region,
            http_health_check={"port": Ports.health, "request_path": "/health"},
            check_interval_sec=2,
            timeout_sec=2,
            opts=self._scope.child(),
        )
        service = gcp.compute.RegionBackendService(
            self._scope.name,
            region=self._region,
            load_balancing_scheme=self._scheme,
            protocol="TCP",
            health_checks=check.id,
            backends=[{"group": instance_group, "balancing_mode": "CONNECTION"}],
            # Otherwise a client would stay connected to a member that no longer serves.
            connection_tracking_policy={
                "connection_persistence_on_unhealthy_backends": "NEVER_PERSIST"
            },
            # Draining holds up the deletion of a machine whose member has already left.
            connection_draining_timeout_sec=0,
            opts=self._scope.child(),
        )
        return gcp.compute.ForwardingRule(
            self._scope.name,
            region=self._region,
            load_balancing_scheme=self._scheme,
            backend_service=service.id,
            subnetwork=self._subnetwork,
            ip_address=self.address,
            ip_protocol="TCP",
            ports=[str(Ports.client)],
            allow_global_access=self._global_access or None,
            # Two rules cannot share an address and a port.
            opts=self._scope.child(delete_before_replace=True),
        )
