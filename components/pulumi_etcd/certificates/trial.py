"""Tries certificates in real TLS handshakes, before any member or client gets them."""

from __future__ import annotations

import functools
import secrets
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pulumi
from cryptography.hazmat.primitives import serialization

from etcd_bootstrap.etcd.handshake import shake_hands
from etcd_bootstrap.formats.settings import Pair
from pulumi_etcd.certificates import material, signing
from pulumi_etcd.certificates.plan import SERVER_AUTH, Leaf, Plan

_AS_STRICT_AS_THE_AGENT = "DEFAULT:@SECLEVEL=2"
_NO_CHECK_TIME = 0x200000
"""OpenSSL's flag to ignore a certificate's dates, for which Python has no name."""


def try_leaf(
    plan: Plan, leaf: Leaf, pair: Pair, cas: Mapping[str, str], with_dates: bool = True
) -> None:
    """Refuse a certificate that fails on either side of a handshake for which it is meant."""
    trusted = material.anchors(filter(cas.__contains__, leaf.trusted), cas)
    for usage in leaf.usages:
        client, server = _context(ssl.PROTOCOL_TLS_CLIENT), _context(ssl.PROTOCOL_TLS_SERVER)
        shows, verifies = (server, client) if usage == SERVER_AUTH else (client, server)
        try:
            _load(shows, pair)
            _load(verifies, _counterpart())
            verifies.verify_mode = ssl.CERT_REQUIRED
            verifies.verify_flags |= 0 if with_dates else _NO_CHECK_TIME
            verifies.load_verify_locations(cadata=trusted)
            shake_hands(client, server)
        except ssl.SSLError as error:
            cause = getattr(error, "verify_message", "") or error.reason.replace("_", " ").lower()
            if leaf.issued is None:
                source, fix = f"tls: from CA {leaf.issuer!r}", "Give a CA with which it works"
            else:
                source, fix = "tls.issued", "Reissue it, or check its CA"
            plan.tls.fail(
                f"{source}: the certificate for {leaf.name} fails a handshake as a "
                f"{'server' if usage == SERVER_AUTH else 'client'} ({cause}). {fix}"
            )


def try_ahead(plan: Plan) -> None:
    """Try every leaf that comes from a CA of the user's, as soon as that is known: at preview.

    A leaf that the stack has yet to issue is tried through a stand-in from the same CA.
    """
    given = {ca.name: ca for ca in plan.tls.authorities.values() if ca.cert is not None}
    for leaf in plan.leaves:
        cas = {name: given[name].cert for name in leaf.trusted if name in given}
        if leaf.issued is None and leaf.issuer in given:
            known = pulumi.Output.all(cas, given[leaf.issuer].key, list(leaf.hosts))
            known.apply(functools.partial(_try_stand_in, plan, leaf))
        elif leaf.issued is not None and len(cas) == len(leaf.trusted):
            known = pulumi.Output.all(cas, leaf.issued, list(leaf.hosts))
            known.apply(functools.partial(_try_issued, plan, leaf))


def _try_stand_in(plan: Plan, leaf: Leaf, known: list[Any]) -> None:
    cas, key, hosts = known
    material.check_authority(leaf.issuer, cas[leaf.issuer], key)
    fields: dict[str, Any] = {
        "common_name": leaf.common_name,
        "hosts": hosts,
        "usages": leaf.usages,
    }
    try_leaf(plan, leaf, signing.leaf(Pair(cas[leaf.issuer], key), **fields, hours=1), cas)


def _try_issued(plan: Plan, leaf: Leaf, known: list[Any]) -> None:
    cas, issued, hosts = known
    accept(plan, leaf, Pair(**issued), hosts, cas)


def accept(plan: Plan, leaf: Leaf, pair: Pair, hosts: list[str], cas: Mapping[str, str]) -> Pair:
    """Return the pair, once it has passed every check."""
    if leaf.issued is not None:
        material.check_issued(plan, leaf, pair, hosts, cas)
    # The stack renews its own leaves, and their dates must not stop the preview that leads to that.
    try_leaf(plan, leaf, pair, cas, with_dates=leaf.issued is not None)
    return pair


def _context(protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.set_ciphers(_AS_STRICT_AS_THE_AGENT)
    return context


@functools.cache
def _counterpart() -> Pair:
    """A certificate for the side that is not on trial. Nothing verifies it."""
    return signing.authority("counterpart", 1)


def _load(context: ssl.SSLContext, pair: Pair) -> None:
    """`ssl` reads keys only from files, so the key is written under a password that is not kept."""
    password = secrets.token_hex().encode()
    locked = serialization.load_pem_private_key(pair.key.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.TemporaryDirectory(prefix="pulumi-etcd-") as folder:
        file = Path(folder, "pair.pem")
        file.write_bytes(material.chain_of(pair).encode() + locked)
        context.load_cert_chain(file, password=password)
