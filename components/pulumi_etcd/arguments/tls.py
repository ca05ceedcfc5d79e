"""The `tls` argument, and its validation."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, TypedDict

import pulumi

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import ArgumentError, Reader

DAY = 86400
LONGEST_LIFETIME = 36500 * DAY
MEMBERS = "members"
"""The holder of the server, peer and admin certificates. Every member can read all of them."""


class AuthorityArgs(TypedDict, total=False):
    name: str
    """The name by which `ca` and `peer_ca` refer to this CA. Give a different CA a different
    name."""
    cert: pulumi.Input[str]
    """The CA's certificate as PEM, followed by the rest of its chain if it is an intermediate."""
    key: pulumi.Input[str]
    """The CA's private key as PEM. Without it the CA is trusted, but the stack issues no
    certificates from it."""


class PairArgs(TypedDict):
    cert: pulumi.Input[str]
    """The certificate as PEM, followed by any intermediates."""
    key: pulumi.Input[str]
    """The certificate's private key as PEM."""


class TlsArgs(TypedDict, total=False):
    ca: Sequence[str | AuthorityArgs]
    """The CAs of servers and clients. The first issues the certificates, and all are trusted. A
    bare name is a CA that the stack makes. Default: `["default"]`."""
    peer_ca: Sequence[str | AuthorityArgs]
    """The CAs of peers, in the same form as `ca`. A name that is also in `ca` means that same CA.
    Default: `ca`."""
    issued: Mapping[str, PairArgs]
    """Certificates that were issued elsewhere, by name: `server`, `peer`, `admin`, `client-<name>`,
    and `server-<member>` or `peer-<member>` for one member."""
    peer_name: str
    """The common name that every peer certificate must have. Default: `<cluster>-peer`, or any
    when the peer certificates are in `issued`."""
    server_names: Sequence[pulumi.Input[str]]
    """More names and addresses for the server certificates."""
    validity: str
    """The lifetime of server, peer and client certificates. Default: as long as their CA's."""
    renew_before: str
    """How long before they expire `pulumi up` renews the certificates, and any CA that the stack
    makes. Default: a third of `validity`, or four months if that is unset."""
    ca_validity: str
    """The lifetime of a CA that the stack makes. Default: `10y`."""
    key_versions: Mapping[str, int]
    """Raise a number to replace a leaked key, and to revoke every certificate that it had. The
    names are `client-<name>`, and `members` for the servers, the peers and the admin. Default: 1
    each."""
    revoked: Sequence[str]
    """More certificates for a cluster to refuse, as serials in hexadecimal. It is for those that
    its state does not know, such as another cluster's under the same CA."""


@dataclass(frozen=True)
class Authority:
    name: str
    cert: pulumi.Input[str] | None = None
    """None if the stack makes this CA."""
    key: pulumi.Input[str] | None = field(default=None, repr=False)


class Tls:
    def __init__(self, args: Reader) -> None:
        """Reads the `tls` key of a component's arguments."""
        tls = args.section("tls", TlsArgs)
        self.authorities: dict[str, Authority] = {}
        self.ca = _authorities(tls, "ca", ("default",), self.authorities)
        self.peer_ca = _authorities(tls, "peer_ca", self.ca, self.authorities)

        validity = tls.get("validity", _lifetime, 0.0)
        ca_validity = tls.get("ca_validity", _lifetime, 3650.0 * DAY)
        notice = (validity or min(ca_validity, 365.0 * DAY)) / 3
        renew_before = tls.get("renew_before", values.duration, notice)
        if renew_before >= (validity or ca_validity):
            limit = "validity" if validity else "ca_validity"
            tls.fail("renew_before", f"would renew on every `pulumi up`: make it less than {limit}")
        if validity > ca_validity and any(ca.cert is None for ca in self.authorities.values()):
            tls.fail("validity", "would outlast the CA: make it at most ca_validity")

        issued = tls.section("issued", None)
        self.owner = args.owner
        self.issued = {name: _pair(issued.section(name, PairArgs)) for name in issued.given()}
        self.peer_name = tls.get("peer_name", _common_name, "")
        self.server_names = tls.inputs("server_names", certified_host)
        self.validity_hours = math.ceil(validity / 3600)
        """Zero if each leaf lasts as long as its CA, and so is renewed only with that."""
        self.renew_after = (validity or LONGEST_LIFETIME) - renew_before
        """Seconds from a leaf's issue until it is due for renewal."""
        self.renew_before = renew_before
        self.ca_validity_hours = math.ceil(ca_validity / 3600)
        versions = tls.section("key_versions", None)
        self.key_versions = {
            name: versions.get(name, values.integer(1, 10**9), 1) for name in versions.given()
        }
        self.revoked = tls.items("revoked", _serial)
        self.shares_a_ca = bool(set(self.ca) & set(self.peer_ca))
        """Whether some CA is trusted both for clients and for peers."""

    def fail(self, problem: str) -> NoReturn:
        raise ArgumentError(f"{self.owner}: {problem}.") from None


def holder_of(leaf: str) -> str:
    """Return the name under which `tls.key_versions` has this leaf."""
    return leaf if leaf.startswith("client-") else MEMBERS


def certified_host(value: object) -> str:
    """Parse a name for a certificate: an address, a domain name, or `*.` and a domain name."""
    if isinstance(value, str) and value.startswith("*."):
        return f"*.{values.domain(value[2:])}"
    return values.host(value)


def _authorities(
    tls: Reader, key: str, default: tuple[str, ...], known: dict[str, Authority]
) -> tuple[str, ...]:
    """Read one list of CAs, add them to `known`, and return their names."""
    given = tls.raw(key) if key in tls else default
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        tls.fail(key, "is empty: list at least one CA, or leave it out")
    names: list[str] = []
    for index, item in enumerate(listed):
        fields = {"name": item} if isinstance(item, str) else item
        entry = Reader(tls.owner, fields, AuthorityArgs, f"tls.{key}[{index}].")
        entry.require("name", "any short label, which stays with this CA")
        if "key" in entry:
            entry.require("cert", "a key goes with its certificate")
        name = entry.get("name", values.label, "")
        if len(name) > 24:
            entry.fail("name", "is too long for the CA's subject: use at most 24 characters")
        if name in names or (name in known and "cert" in entry):
            entry.fail(
                "name",
                f'repeats "{name}": give each CA its own name, and in peer_ca refer to one of '
                "tls.ca by its name alone",
            )
        cert, private = (entry.input(part, values.text, None) for part in ("cert", "key"))
        known.setdefault(name, Authority(name, cert, private))
        names.append(name)
    return tuple(names)


def _pair(pair: Reader) -> PairArgs:
    for part in ("cert", "key"):
        pair.require(part, "give the certificate and its key, as PEM")
    return {"cert": pair.input("cert", values.text, ""), "key": pair.input("key", values.text, "")}


def _lifetime(value: object) -> float:
    seconds = values.duration(value)
    if not 3600 <= seconds <= LONGEST_LIFETIME:
        raise ValueError(f'must be from "1h" to "100y", not {values.show(value)}')
    return seconds


def _common_name(value: object) -> str:
    name = values.line(value)
    if len(name) > 64 or "," in name:
        raise ValueError("must have at most 64 characters and no comma, which etcd reads as a list")
    return name


def _serial(value: object) -> str:
    """Parse a serial as openssl prints it, with or without colons and `serial=`."""
    digits = re.sub(r"^(serial=|0x)|[:\s]", "", values.text(value).strip().lower())
    if not re.fullmatch(r"[0-9a-f]{1,64}", digits):
        raise ValueError(
            "must be a serial in hexadecimal, as `openssl x509 -noout -serial` prints it, not "
            f"{values.show(value)}"
        )
    return f"{int(digits, 16):x}"
