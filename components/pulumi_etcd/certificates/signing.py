"""ECDSA P-256 keys and their certificates."""

from __future__ import annotations

import datetime
import ipaddress
from collections.abc import Sequence
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import NameOID

from etcd_bootstrap.formats.settings import Pair
from pulumi_etcd.certificates import material
from pulumi_etcd.certificates.plan import NAMELESS, split_hosts

_CLOCK_SKEW = datetime.timedelta(minutes=5)


def authority(common_name: str, hours: float, key: str | None = None) -> Pair:
    """Return a self-signed CA, with the PEM `key` or else a new one."""
    private = _load(key) if key else ec.generate_private_key(ec.SECP256R1())
    builder = _builder(common_name, private, hours, is_ca=True).issuer_name(_name(common_name))
    return Pair(_sign(builder, private), _pem(private))


def leaf(
    ca: Pair,
    *,
    common_name: str,
    hosts: Sequence[str],
    usages: Sequence[str],
    hours: float,
    key: str | None = None,
) -> Pair:
    """Return a certificate from that CA, with the PEM `key` or else a new one."""
    issuer = x509.load_pem_x509_certificate(ca.cert.encode())
    private = _load(key) if key else ec.generate_private_key(ec.SECP256R1())
    builder = _builder(common_name, private, hours, is_ca=False).issuer_name(issuer.subject)
    extensions: list[x509.ExtensionType] = [
        x509.ExtendedKeyUsage([material.USAGES[usage] for usage in usages])
    ]
    extensions += [
        x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
        for extension in issuer.extensions
        if isinstance(extension.value, x509.SubjectKeyIdentifier)
    ]
    if hosts:
        names, addresses = split_hosts(hosts)
        certified = [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
        extensions.append(x509.SubjectAlternativeName([*map(x509.DNSName, names), *certified]))
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return Pair(material.chained(_sign(builder, _load(ca.key)), ca.cert), _pem(private))


def _builder(common_name: str, key: Any, hours: float, is_ca: bool) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.timezone.utc)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(_name(common_name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + datetime.timedelta(hours=hours))
        .add_extension(x509.BasicConstraints(is_ca, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _sign(builder: x509.CertificateBuilder, key: Any) -> str:
    # The user's CA may have an Ed25519 key, which must be given no hash algorithm.
    edwards = isinstance(key, ed25519.Ed25519PrivateKey)
    cert = builder.sign(key, None if edwards else hashes.SHA256())
    return cert.public_bytes(serialization.Encoding.PEM).decode()


def _name(common_name: str) -> x509.Name:
    if not common_name:
        return x509.Name([x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, NAMELESS)])
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _load(key: str) -> Any:
    return serialization.load_pem_private_key(key.encode(), None)


def _pem(key: Any) -> str:
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    return str(key.private_bytes(*form, serialization.NoEncryption()).decode())
