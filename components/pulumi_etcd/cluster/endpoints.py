"""The outputs that say where clients and scrapers find a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pulumi

from etcd_bootstrap.formats.machine import Ports, url
from pulumi_etcd.arguments.spec import Spec

SCRAPED = (Ports.metrics, Ports.health)


def outputs(spec: Spec, hosts: Mapping[str, pulumi.Input[str]]) -> dict[str, Any]:
    """Return `endpoints`, `members` and `metrics_targets`, from each member's host."""
    fronts = [spec.client_domain] if spec.client_domain else hosts.values()
    return {
        "endpoints": [at(host) for host in fronts],
        "members": [{"name": name, "client_url": at(host)} for name, host in hosts.items()],
        "metrics_targets": [
            at(host, port).apply(lambda known: known.partition("://")[2])
            for host in hosts.values()
            for port in SCRAPED
        ],
    }


def at(host: pulumi.Input[str], port: int = Ports.client) -> pulumi.Output[str]:
    return pulumi.Output.from_input(host).apply(lambda known: url(known, port))
