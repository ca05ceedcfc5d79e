"""Who the members are: as the arguments list them, or as the user's SRV records do."""

from __future__ import annotations

import pulumi

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.platforms import srv
from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import Reader

_SIZES = (1, 3, 5, 7, 9)


class Members:
    def __init__(self, reader: Reader, size: int) -> None:
        if "srv" in reader and "members" in reader:
            reader.fail("srv", "cannot be given with members: choose one")
        self.srv = reader.get("srv", _srv_name, "")
        self.hosts = _from_dns(reader, self.srv, size) if self.srv else _listed(reader, size)
        self.declared = [_machine(n, "" if self.srv else self.hosts[n]) for n in sorted(self.hosts)]
        """The members, for the settings. Their names are listed even with `srv`, so that a wrong
        answer from DNS never removes a member."""


def _machine(name: str, host: pulumi.Input[str]) -> pulumi.Output[Machine]:
    def machine(host: str) -> Machine:
        is_address = ":" in host or host.replace(".", "").isdigit()
        return Machine(name, host, address=host if is_address else "")

    return pulumi.Output.from_input(host).apply(machine)


def _listed(reader: Reader, size: int) -> dict[str, pulumi.Input[str]]:
    reader.require("members", 'give each name and host, as in {"etcd-0": "10.0.0.11"}, or set srv')
    section = reader.section("members", None)
    hosts: dict[str, pulumi.Input[str]] = {}
    for name in section.given():
        if not srv.MEMBER_NAME.fullmatch(name):
            section.fail(name, "is not a member's name: use letters, digits, dots and hyphens")
        host = section.input(name, values.host, "")
        if isinstance(host, str) and host in hosts.values():
            section.fail(name, f"has {host}, as another member does: each needs its own machine")
        hosts[name] = host
    if len(hosts) not in _SIZES:
        reader.fail("members", f"lists {len(hosts)}, and a quorum needs 1, 3, 5, 7 or 9")
    if "size" in reader and size != len(hosts):
        reader.fail("size", f"is {size}, and members lists {len(hosts)}: remove size")
    return hosts


def _from_dns(reader: Reader, name: str, size: int) -> dict[str, pulumi.Input[str]]:
    try:
        found = srv.machines(name)
    except AgentError as error:
        reader.fail("srv", f"cannot be read from here: {error}. Or list the machines in members")
    if len(found) != size:
        listed = ", ".join(machine.name for machine in found)
        reader.fail("srv", f"lists {listed}, and size is {size}: correct one or the other")
    return {machine.name: machine.host for machine in found}


def _srv_name(value: object) -> str:
    """Parse an SRV name, and add a final dot so that no machine's search list applies to it."""
    service, separator, domain = values.line(value).partition("._tcp.")
    if not (separator and service.startswith("_")):
        raise ValueError('must be an SRV name in full, such as "_etcd-bootstrap._tcp.example.com"')
    return f"_{values.label(service[1:].lower())}._tcp.{values.domain(domain)}."
