"""Keeps a CA that pulumi-tls has made: its key stays, and its certificate is renewed."""

from __future__ import annotations

import datetime
from typing import Any

import pulumi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from pulumi import dynamic
from pulumi.output import contains_unknowns

from etcd_bootstrap.formats import documents
from pulumi_etcd.certificates import renewal, rotation
from pulumi_etcd.resources.provider import Props, Provider, Resource

_CLOCK_SKEW = datetime.timedelta(minutes=5)


class AuthorityProvider(Provider):
    """Chooses the CA's current certificate, and refuses to replace a CA that issues.

    The work is done in `check`, because a preview knows that result. An output of `update` would be
    unknown, and so every leaf would seem to change.

    The input `first` is the certificate that pulumi-tls made. The state keeps its fingerprint as
    `of`, to tell whether the stored `cert` was derived from it.
    """

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        kept = {key: value for key, value in news.items() if key not in ("key", "first")}
        # The key's ID differs, or is unknown, only if the key is being replaced.
        if olds and news["issues"] and olds["keyId"] != news["keyId"]:
            reason = (
                f"{news['owner']}: {rotation.replacement(news['ca'])}. If its key is already gone, "
                f"accept the outage: `pulumi up --replace '**:Authority::{news['name']}'`."
            )
            return dynamic.CheckResult(kept, [dynamic.CheckFailure("", reason)])
        if contains_unknowns([news["first"], news["key"]]):
            return dynamic.CheckResult({**kept, "cert": news["first"]}, [])
        origin = documents.fingerprint(news["first"].encode())
        cert = olds["cert"] if olds.get("of") == origin else news["first"]
        if renewal.is_due(cert, news["renewBefore"]):
            cert = _extended(cert, news["key"], news["hours"])
        return dynamic.CheckResult({**kept, "of": origin, "cert": cert}, [])


def _extended(pem: str, key: str, hours: float) -> str:
    """Reissue a CA's certificate, to expire `hours` from now.

    It has the same subject and key, so every leaf that the old one signed stays valid.
    """
    old = x509.load_pem_x509_certificate(pem.encode())
    private: Any = serialization.load_pem_private_key(key.encode(), None)
    now = datetime.datetime.now(datetime.timezone.utc)
    new = x509.CertificateBuilder(
        old.subject,
        old.subject,
        private.public_key(),
        x509.random_serial_number(),
        min(old.not_valid_before_utc, now - _CLOCK_SKEW).replace(tzinfo=None),
        (now + datetime.timedelta(hours=hours)).replace(tzinfo=None),
        list(old.extensions),
    )
    return new.sign(private, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


class KeptAuthority(Resource):
    cert: pulumi.Output[str | None]
    """The CA's current certificate: the first, or its latest reissue. None under Pulumi's mocks."""
