"""The list of members that the agent keeps in etcd, for tools such as Ansible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine


@dataclass(frozen=True)
class Host:
    name: str
    host: str
    address: str
    zone: str
    client_url: str
    peer_url: str


@dataclass(frozen=True)
class Inventory:
    cluster: str
    members: tuple[Host, ...]


def publish(client: Client, key: str, cluster: str, machines: Sequence[Machine]) -> None:
    """Write the inventory only if it has changed, so that the key's watchers see only changes."""
    hosts = tuple(
        Host(m.name, m.host, m.address, m.zone, m.client_url, m.peer_url)
        for m in sorted(machines, key=lambda machine: machine.name)
    )
    document = documents.dump(Inventory(cluster, hosts))
    stored = client.get(key)
    if stored is None or stored.value != document:
        client.swap(key, document, stored.revision if stored else 0)
