"""Which CAs and leaves a cluster has. Every platform issues this one plan."""

from __future__ import annotations

import ipaddress
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pulumi
from cryptography import x509

from etcd_bootstrap.formats.settings import ADMIN, Pair
from pulumi_etcd.arguments.tls import LONGEST_LIFETIME, PairArgs, Tls, holder_of

SERVER_AUTH = "server_auth"
CLIENT_AUTH = "client_auth"
NAMELESS = "etcd clients with a password"
"""The organizational unit of a certificate with no common name, as a subject cannot be empty."""


@dataclass(frozen=True)
class Leaf:
    """An ECDSA P-256 key and its certificate."""

    name: str
    """`server-<member>`, `peer-<member>`, `admin` or `client-<name>`."""
    common_name: str
    """Empty for a client that has a password. etcd would take a name as the user."""
    trusted: tuple[str, ...]
    """The CAs that its verifiers trust. The first issues it."""
    usages: tuple[str, ...]
    hosts: tuple[pulumi.Input[str], ...] = ()
    """The DNS names and IP addresses that it is for."""
    issued: PairArgs | None = field(default=None, repr=False)
    """A certificate and key from `tls.issued`, which are used instead of issuing this leaf."""
    key_version: int = 1

    @property
    def issuer(self) -> str:
        return self.trusted[0]


class Plan:
    def __init__(
        self,
        cluster: str,
        tls: Tls,
        members: Mapping[str, Sequence[pulumi.Input[str]]],
        clients: Sequence[str],
        server_names: Sequence[pulumi.Input[str]] = (),
        password_clients: Collection[str] = (),
    ) -> None:
        """Plan the leaves. `members` gives each member's own names and addresses.

        A group that shares one certificate is one entry. `server_names` are the names at which
        clients reach any member, such as a load balancer's.
        """
        peers_issued = any(name == "peer" or name.startswith("peer-") for name in tls.issued)
        peer_name = tls.peer_name or ("" if peers_issued else f"{cluster[:56]}-peer")
        server_name = f"{cluster[:56]}-server"
        if not peer_name and tls.shares_a_ca:
            tls.fail(
                "with peer certificates in tls.issued and one CA for peers and clients, any client "
                "could act as a peer: set tls.peer_name to their common name, or use a tls.peer_ca"
            )
        for client in clients:
            if client in (ADMIN, peer_name, server_name):
                tls.fail(f"clients: the members themselves use {client!r}: choose another name")

        def leaf(kind: str, owner: str, common_name: str, *hosts: pulumi.Input[str]) -> Leaf:
            name = f"{kind}-{owner}" if owner else kind
            trusted = tls.peer_ca if kind == "peer" else tls.ca
            of_member = kind in ("server", "peer")
            issued = tls.issued.get(name) or (tls.issued.get(kind) if of_member else None)
            issuer = tls.authorities[trusted[0]]
            if issued is None and issuer.cert is not None and issuer.key is None:
                tls.fail(
                    f"CA {trusted[0]!r} has no key with which to issue {name!r}: "
                    f"give its key, or put the certificate in tls.issued.{name}"
                )
            # etcd dials itself with its server certificate, and peers dial each other with theirs.
            usages = (SERVER_AUTH, CLIENT_AUTH) if of_member else (CLIENT_AUTH,)
            version = tls.key_versions.get(holder_of(name), 1)
            return Leaf(name, common_name, trusted, usages, hosts, issued, version)

        shared = (*server_names, *tls.server_names, "localhost", "127.0.0.1")
        self.cluster, self.tls, self.peer_name = cluster, tls, peer_name
        self.servers = {
            m: leaf("server", m, server_name, *own, *shared) for m, own in members.items()
        }
        peer = peer_name or f"{cluster[:56]}-peer"
        self.peers = {m: leaf("peer", m, peer, *own) for m, own in members.items()}
        self.admin = leaf("admin", "", ADMIN)
        self.clients = {
            client: leaf("client", client, "" if client in password_clients else client)
            for client in clients
        }
        self.leaves = (
            *self.servers.values(),
            *self.peers.values(),
            self.admin,
            *self.clients.values(),
        )
        known = ["server", "peer", *(leaf.name for leaf in self.leaves)]
        for name in tls.issued:
            if name not in known:
                tls.fail(f"tls.issued.{name} matches no member or client: use {', '.join(known)}")
        holders = list(dict.fromkeys(holder_of(leaf.name) for leaf in self.leaves))
        for name in tls.key_versions.keys() - set(holders):
            tls.fail(f"tls.key_versions.{name} matches nobody: use {', '.join(holders)}")

    def hours(self, leaf: Leaf) -> pulumi.Input[int]:
        """Return the lifetime that the settings give to a leaf."""
        tls, ca = self.tls, self.tls.authorities[leaf.issuer].cert
        if tls.validity_hours or ca is None:
            return tls.validity_hours or tls.ca_validity_hours
        return pulumi.Output.unsecret(pulumi.Output.from_input(ca).apply(_lifetime_in_hours))

    def ca_common_name(self, authority: str) -> str:
        return f"{self.cluster[:31]} etcd CA {authority}"


class Issued(Protocol):
    """A plan's certificates, by whichever means the platform has issued them."""

    plan: Plan
    pairs: dict[str, pulumi.Output[Pair]]
    """Each leaf, by its name."""
    inherited: pulumi.Output[bool]
    """`Renewal.inherited`."""
    released: dict[str, pulumi.Output[str]]
    """By leaf, the certificate that an earlier release issued and that has been replaced, or ""."""
    ca_cert: pulumi.Output[str]
    clients: pulumi.Output[dict[str, dict[str, str]]]
    keys: dict[str, pulumi.Output[str]]
    """Each member's `Keys` document, by its name."""


def _lifetime_in_hours(ca: str) -> int:
    """A CA's whole lifetime does not change from one `up` to the next, as what is left would."""
    cert = x509.load_pem_x509_certificate(ca.encode())
    seconds = (cert.not_valid_after_utc - cert.not_valid_before_utc).total_seconds()
    return math.ceil(min(seconds, LONGEST_LIFETIME) / 3600)


def split_hosts(hosts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the DNS names and the IP addresses apart, in order and without duplicates."""
    names: dict[str, None] = {}
    addresses: dict[str, None] = {}
    for host in hosts:
        try:
            addresses[str(ipaddress.ip_address(host))] = None
        except ValueError:
            names[host] = None
    return list(names), list(addresses)
