"""The DNS records that describe a cluster, whichever service holds them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pulumi

from etcd_bootstrap.formats.machine import Ports
from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.cloud import Dns
from pulumi_etcd.arguments.reader import Parser, Reader
from pulumi_etcd.cluster.scope import Scope

TTL = 60

_LONGEST_DOMAIN = 253 - 64
_SERVICES = {
    "bootstrap": ("_etcd-bootstrap._tcp", Ports.client),
    "server": ("_etcd-server-ssl._tcp", Ports.peer),
    "client": ("_etcd-client-ssl._tcp", Ports.client),
}


@dataclass(frozen=True)
class Record:
    key: str
    """Unique in a cluster and fixed for ever: it goes into the resource's name."""
    name: pulumi.Output[str]
    """The full name, with no trailing dot."""
    type: str
    values: tuple[pulumi.Input[str], ...]
    """SRV targets have a trailing dot. TXT values have no quotes."""


def host(domain: pulumi.Input[str], label: str) -> pulumi.Output[str]:
    return pulumi.Output.concat(label, ".", domain)


def host_records(
    domain: pulumi.Input[str], members: Mapping[str, pulumi.Input[str]]
) -> list[Record]:
    """Return an A and a TXT record for each member. `members` maps names to addresses."""
    listed = []
    for member, address in members.items():
        listed.append(Record(f"a-{member}", host(domain, member), "A", (address,)))
        listed.append(Record(f"txt-{member}", host(domain, member), "TXT", (f"name={member}",)))
    return listed


def srv_records(domain: pulumi.Input[str], members: Collection[str]) -> list[Record]:
    listed = []
    for key, (service, port) in _SERVICES.items() if members else ():
        targets = (pulumi.Output.concat(f"0 0 {port} ", host(domain, m), ".") for m in members)
        listed.append(Record(f"srv-{key}", host(domain, service), "SRV", tuple(targets)))
    return listed


class Zone(pulumi.ComponentResource, ABC):
    """The base class of every cloud's `DnsRecords`."""

    domain: pulumi.Output[str]
    """What `etcdctl --discovery-srv` takes."""
    hosts: dict[str, pulumi.Output[str]]
    """Each member's full name. A resource that uses one waits for its record."""
    lists_at_once = True
    """Whether the SRV records are declared at once. It is false in a cluster's own zone, since the
    cluster calls `list_members` after its gate."""

    def _read(self, read: Reader, name: str, keys: tuple[str, str], zone: Parser[str]) -> Dns:
        """Read the arguments.

        `keys` names two of them, of which exactly one must be given: the user's zone, and a network
        in which to make a zone.
        """
        if (keys[0] in read) == (keys[1] in read):
            read.fail(keys[0], f"or {keys[1]} is required, and not both")
        members = read.section("members", None)
        # With no domain, the component's own name is a label too.
        for label in members.given() if "domain" in read else (name, *members.given()):
            Reader(read.owner, {"name": label}, None).get("name", values.label, "")
        self._addresses = {m: members.input(m, values.address, "") for m in members.given()}
        self._scope = Scope(name, read.owner, self)
        return Dns(read, read.input(keys[0], zone, None), read.input("domain", values.domain, None))

    def _name_members(self) -> list[Any]:
        """Declare each member's records, set `hosts`, and return the A records."""
        made = {
            record.key: self._record(record)
            for record in host_records(self.domain, self._addresses)
        }
        named = {member: made[f"a-{member}"] for member in self._addresses}
        self.hosts = {m: a.name.apply(lambda name: name.rstrip(".")) for m, a in named.items()}
        return list(named.values())

    def list_members(self, *after: pulumi.Resource) -> None:
        """Declare the SRV records, which wait for the resources in `after`."""
        for record in srv_records(self.domain, self.hosts):
            self._record(record, *after)

    @abstractmethod
    def _record(self, record: Record, *after: pulumi.Resource) -> Any: ...


def domain_of(name: str, dns: Dns, apex: pulumi.Output[str] | None) -> pulumi.Output[str]:
    """Return the cluster's domain. `apex` is the domain of the user's zone, if there is one."""
    return pulumi.Output.all(apex, dns.domain).apply(lambda both: _choose(dns.reader, name, *both))


def _choose(reader: Reader, name: str, apex: str | None, domain: str | None) -> str:
    if apex is None:
        # The default has the stack's name, since two private zones of one name cannot share a
        # network.
        stack = re.sub(r"[^a-z0-9]+", "-", pulumi.get_stack().lower())[:63].strip("-")
        domain = domain or f"{name}.{stack or 'stack'}.etcd.internal"
    else:
        apex = apex.rstrip(".")
        domain = domain or f"{name}.{apex}"
        if not f".{domain}".endswith(f".{apex}"):
            reader.fail("domain", f'"{domain}" is not in the zone: end it in ".{apex}"')
    if len(domain) > _LONGEST_DOMAIN:
        reader.fail("domain", f"leaves no room for members: use up to {_LONGEST_DOMAIN} characters")
    return domain
