"""Turns issued PEM into what members and clients get, and checks the PEM that users supply."""

from __future__ import annotations

import datetime
import hashlib
from collections.abc import Iterable, Mapping

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from etcd_bootstrap.formats.settings import Keys, Pair
from pulumi_etcd.arguments.reader import ArgumentError
from pulumi_etcd.certificates.plan import CLIENT_AUTH, SERVER_AUTH, Leaf, Plan, split_hosts

USAGES = {
    SERVER_AUTH: ExtendedKeyUsageOID.SERVER_AUTH,
    CLIENT_AUTH: ExtendedKeyUsageOID.CLIENT_AUTH,
}
_CURVES = ("secp256r1", "secp384r1", "secp521r1")


def keys(plan: Plan, member: str, cas: Mapping[str, str], pairs: Mapping[str, Pair]) -> Keys:
    """Return one member's `Keys` document.

    `cas` has each CA's PEM by its name, and `pairs` each leaf by its name.
    """
    return Keys(
        client_ca=anchors(plan.tls.ca, cas),
        peer_ca=anchors(plan.tls.peer_ca, cas),
        server=pairs[plan.servers[member].name],
        peer=pairs[plan.peers[member].name],
        admin=pairs[plan.admin.name],
        peer_name=plan.peer_name,
    )


def anchors(names: Iterable[str], cas: Mapping[str, str]) -> str:
    """Return the PEM that members trust: each CA itself, and not the root above it.

    The root also signs certificates that have nothing to do with this cluster.
    """
    return _pem(_certificates(name, cas[name])[0] for name in sorted(names))


def ca_cert(plan: Plan, cas: Mapping[str, str]) -> str:
    """Return the PEM that clients should trust. It has whole chains, since OpenSSL wants a root."""
    return _pem(cert for name in sorted(plan.tls.ca) for cert in _certificates(name, cas[name]))


def chained(leaf: str, ca: str) -> str:
    """Return the leaf's PEM, followed by the intermediates in its CA's PEM."""
    above = (cert for cert in _certificates("the CA", ca) if cert.issuer != cert.subject)
    return _pem([*_certificates("the leaf", leaf), *above])


def chain_of(pair: Pair) -> str:
    """Return a pair's certificates as clean PEM, with no other text among them."""
    return _pem(_certificates("the leaf", pair.cert))


def key_digest(cert: x509.Certificate) -> str:
    return hashlib.sha256(_der(cert.public_key())).hexdigest()[:16]


def identity(ca: str) -> str:
    """Return a digest of a CA's subject and public key.

    It stays the same across a reissue of the CA's certificate that keeps its leaves valid.
    """
    cert = _certificates("the CA", ca)[0]
    return hashlib.sha256(cert.subject.public_bytes() + _der(cert.public_key())).hexdigest()[:16]


def end(ca: str) -> float:
    """Return when a CA's certificate expires, as a Unix time."""
    return _certificates("the CA", ca)[0].not_valid_after_utc.timestamp()


def check_authority(name: str, cert: str, key: str | None) -> None:
    what = f"tls: CA {name!r}"
    first = _certificates(what, cert)[0]
    if not any(isinstance(e.value, x509.BasicConstraints) and e.value.ca for e in first.extensions):
        raise ArgumentError(
            f"{what}: its first certificate is not a CA's: give the signing CA first"
        )
    _check_algorithm(what, first)
    if key is not None:
        _check_key(what, first, key)


def check_issued(
    plan: Plan, leaf: Leaf, pair: Pair, hosts: Iterable[str], cas: Mapping[str, str]
) -> None:
    """Refuse a supplied certificate with which etcd would fail later, and less clearly."""
    what = f"tls.issued: the certificate for {leaf.name}"
    chain = _certificates(what, pair.cert)
    cert = chain[0]
    if cert.not_valid_after_utc < datetime.datetime.now(datetime.timezone.utc):
        raise ArgumentError(f"{what} expired on {cert.not_valid_after_utc:%Y-%m-%d}: reissue it")
    for link in chain:
        _check_algorithm(what, link)
    _check_key(what, cert, pair.key)
    trusted = [_certificates(name, cas[name])[0] for name in leaf.trusted]
    if not any(_signed(link, anchor) for link in chain for anchor in trusted):
        raise ArgumentError(
            f"{what} is not signed by {' or '.join(leaf.trusted)}: "
            "list its CA, or append the intermediates to it"
        )

    extensions = {type(extension.value): extension.value for extension in cert.extensions}
    usages = extensions.get(x509.ExtendedKeyUsage, USAGES.values())
    for usage in leaf.usages:
        if USAGES[usage] not in usages:
            raise ArgumentError(f"{what} lacks the usage {usage}: reissue it with {leaf.usages}")

    certified = {
        str(name.value).lower() for name in extensions.get(x509.SubjectAlternativeName, ())
    }
    names, addresses = split_hosts(hosts)
    missing = [n for n in names if not {n, f"*.{n.partition('.')[2]}"} & certified]
    # A user cannot know in advance an address that the platform allocates. So addresses other than
    # 127.0.0.1 are required only if the leaf has no DNS name.
    missing += [a for a in addresses if a not in certified and (a == "127.0.0.1" or not names)]
    if missing:
        raise ArgumentError(f"{what} does not name {', '.join(missing)}: reissue it with them")

    any_common_name = leaf.name.startswith("server-") or (
        leaf.name.startswith("peer-") and not plan.peer_name
    )
    common_names = [name.value for name in cert.subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
    if not leaf.common_name and common_names:
        raise ArgumentError(
            f"{what} has a common name, with which etcd's JSON gateway refuses a client that has a "
            "password: reissue it without one"
        )
    if leaf.common_name and not any_common_name and common_names != [leaf.common_name]:
        raise ArgumentError(f"{what} must have the common name {leaf.common_name!r}: reissue it")


def _certificates(what: str, pem: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(str(pem).encode())
    except ValueError:
        raise ArgumentError(
            f"{what}: cert is not PEM: give the file's text, not its path"
        ) from None


def _check_algorithm(what: str, cert: x509.Certificate) -> None:
    """Refuse a key that etcd or the agent cannot use. Here, OpenSSL may know more kinds than Go."""
    try:
        key = cert.public_key()
    except UnsupportedAlgorithm:
        kind = "an unknown kind of key"
    else:
        if isinstance(key, rsa.RSAPublicKey):
            kind = "" if key.key_size >= 2048 else f"an RSA key of only {key.key_size} bits"
        elif isinstance(key, ec.EllipticCurvePublicKey):
            kind = "" if key.curve.name in _CURVES else f"a key on the curve {key.curve.name}"
        else:
            is_usable = isinstance(key, ed25519.Ed25519PublicKey)
            kind = "" if is_usable else f"a key of the kind {type(key).__name__}"
    if kind:
        raise ArgumentError(
            f"{what} has {kind}, with which no member could connect: use RSA of 2048 bits or more, "
            "ECDSA on P-256, P-384 or P-521, or Ed25519"
        )


def _check_key(what: str, cert: x509.Certificate, key: str) -> None:
    try:
        public = serialization.load_pem_private_key(str(key).encode(), None).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ArgumentError(f"{what}: key must be a PEM private key with no passphrase") from None
    if _der(public) != _der(cert.public_key()):
        raise ArgumentError(f"{what}: key does not belong to the first certificate in cert")


def _signed(cert: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        cert.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _der(key: PublicKeyTypes) -> bytes:
    return key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def _pem(certificates: Iterable[x509.Certificate]) -> str:
    unique = dict.fromkeys(certificates)
    return "".join(cert.public_bytes(serialization.Encoding.PEM).decode() for cert in unique)
