"""Discovery by DNS: an SRV record for each machine, and a `name=` TXT record on its target."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Machine, Phase
from etcd_bootstrap.net.dns import Resolver
from etcd_bootstrap.net.dns_message import Type, canonical
from etcd_bootstrap.net.routes import is_local

MEMBER_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,252}")
"""Matches the names that are safe in etcd's list of members, in a file's name and in a shell."""


def machines(name: str, resolver: Resolver | None = None) -> list[Machine]:
    """Return a machine for every target of the SRV name, sorted by member name.

    Any failure raises, so the list is never partial.
    """
    resolver = resolver or Resolver.system()
    found: dict[str, Machine] = {}
    for host in _targets(name, resolver):
        member, address = _member(host, resolver), _address(host, resolver)
        if member in found:
            raise PlatformError(
                f"{found[member].host} and {host} both have the TXT record name={member}: "
                "give each its own name"
            )
        phase = Phase.RUNNING if address else Phase.STARTING
        found[member] = Machine(member, host, address=address, phase=phase)
    return [found[member] for member in sorted(found)]


def find_self(listed: Sequence[Machine], addresses: Collection[str] = ()) -> Machine:
    """Return the listed machine that is this one.

    It is the one with one of `addresses`, which the platform gave, or else the one with the address
    of a local interface.
    """
    own = [machine for machine in listed if machine.address and machine.address in addresses]
    own = own or [machine for machine in listed if is_local(machine.address)]
    if len(own) == 1:
        return own[0]
    if own:
        raise PlatformError(
            f"{' and '.join(machine.host for machine in own)} resolve to this machine: "
            "only one SRV target may"
        )
    seen = ", ".join(f"{m.host} is {m.address or 'unknown'}" for m in listed)
    raise PlatformError(f"no SRV target resolves to this machine ({seen}): add records for it")


def _targets(name: str, resolver: Resolver) -> list[str]:
    searched = [] if name.endswith(".") else [f"{name}.{domain}" for domain in resolver.search]
    for candidate in (name, *searched):
        # The target "." says that there is no such service.
        if targets := {target for (target,) in resolver.lookup(candidate, Type.SRV) if target}:
            return sorted(canonical(target) for target in targets)
    raise PlatformError(f"{name} has no SRV records: add one for each member")


def _member(host: str, resolver: Resolver) -> str:
    names = {
        value.strip()
        for strings in resolver.lookup(host, Type.TXT)
        for key, equals, value in (attribute.partition("=") for attribute in _attributes(strings))
        if equals and key.strip().lower() == "name"
    }
    if not names:
        raise PlatformError(f'{host} has no TXT record with its member\'s name: add "name=..."')
    if len(names) > 1:
        raise PlatformError(f"{host} has TXT records for the names {sorted(names)}: keep one")
    (name,) = names
    if not MEMBER_NAME.fullmatch(name):
        raise PlatformError(
            f"the TXT record of {host} gives the name {name!r}: "
            "use only letters, digits, dots, dashes and underscores"
        )
    return name


def _attributes(strings: Sequence[str]) -> list[str]:
    """Join the strings of a TXT record into `key=value` attributes.

    A string continues the previous attribute, unless it starts another key.
    """
    attributes = [""]
    for string in strings:
        if "=" in string and "=" in attributes[-1]:
            attributes.append("")
        attributes[-1] += string
    return attributes


def _address(host: str, resolver: Resolver) -> str:
    """Return one of the host's addresses, a local one if there is one, or "" if it has none."""
    records = resolver.lookup(host, Type.A) or resolver.lookup(host, Type.AAAA)
    addresses = sorted(address for (address,) in records)
    return next(filter(is_local, addresses), addresses[0] if addresses else "")
