"""AWS Signature Version 4."""

from __future__ import annotations

import hashlib
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit


@dataclass(frozen=True)
class Credentials:
    key_id: str
    secret: str = field(repr=False)
    token: str = field(default="", repr=False)


def encode(parameters: Mapping[str, str]) -> str:
    """Return a query string in canonical form, so that what is sent is what is signed."""
    pairs = sorted(
        (quote(name, safe=""), quote(text, safe="")) for name, text in parameters.items()
    )
    return "&".join(f"{name}={text}" for name, text in pairs)


def sign(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    service: str,
    region: str,
    credentials: Credentials,
    now: float,
) -> dict[str, str]:
    """Return all the headers to send, including the signature.

    The URL's path must be quoted already, and its query must come from `encode`.
    """
    parts = urlsplit(url)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    payload = hashlib.sha256(body).hexdigest()
    signed = {name.lower(): " ".join(text.split()) for name, text in headers.items()}
    signed["host"] = parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
    signed["x-amz-date"] = stamp
    if credentials.token:
        signed["x-amz-security-token"] = credentials.token
    path = parts.path or "/"
    if service == "s3":
        signed["x-amz-content-sha256"] = payload
    else:
        path = quote(path)
    names = sorted(signed)
    lines = "".join(f"{name}:{signed[name]}\n" for name in names)
    canonical = "\n".join((method, path, parts.query, lines, ";".join(names), payload))
    scope = f"{stamp[:8]}/{region}/{service}/aws4_request"
    to_sign = (
        f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    )
    key = f"AWS4{credentials.secret}".encode()
    for step in (*scope.split("/"), to_sign):
        key = hmac.digest(key, step.encode(), "sha256")
    signed["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={credentials.key_id}/{scope}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )
    return signed
