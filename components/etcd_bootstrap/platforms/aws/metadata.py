"""The instance metadata service (IMDSv2), and the credentials of the instance's role."""

from __future__ import annotations

import calendar
import functools
import json
import os
import threading
import time

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.http import Client
from etcd_bootstrap.net.retry import BUSY, Transient, retry
from etcd_bootstrap.net.sigv4 import Credentials

_RENEW_BEFORE = 300.0
"""AWS offers new credentials at least this many seconds before the old ones expire."""
_RENEW_PAUSE = 20.0
"""The fewest seconds between two attempts to renew the credentials."""


class Metadata:
    """A client of the metadata service.

    With `tokenless` it falls back to IMDSv1, since the reply with a token does not reach most
    containers.
    """

    def __init__(self, tokenless: bool = False) -> None:
        endpoint = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or "http://169.254.169.254"
        self.url = f"{endpoint.rstrip('/')}/latest"
        self._client = Client(timeout=2.0, proxies=False)
        self._tokenless = tokenless
        self._token: dict[str, str] | None = None

    @functools.cached_property
    def instance_id(self) -> str:
        return self.get("instance-id")

    def find(self, path: str) -> str | None:
        try:
            return retry(lambda: self._get(path), attempts=3)
        except PlatformError as error:
            raise type(error)(f"cannot read the instance's metadata ({path}): {error}") from None

    def get(self, path: str) -> str:
        found = self.find(path)
        if not found:
            raise PlatformError(f"the instance's metadata has no {path}")
        return found

    def now(self) -> float:
        """Return the time by the service's clock, by which credentials expire, or else our own."""
        return self._client.clock.now() or time.time()

    def _get(self, path: str) -> str | None:
        token = self._token
        if token is None:
            token = self._token = self._new_token()
        reply = self._client.request("GET", f"{self.url}/meta-data/{path}", token)
        if reply.status == 200:
            return reply.body.decode(errors="replace").strip()
        if reply.status == 404:
            return None
        if reply.status == 401:
            self._token = None
            hint = "" if token else ": from a container, IMDSv2 needs a hop limit of 2"
            raise Transient(f"the service wants a new token{hint}")
        raise (Transient if reply.status in BUSY else PlatformError)(f"HTTP {reply.status}")

    def _new_token(self) -> dict[str, str]:
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "21600"}
        try:
            reply = self._client.request("PUT", f"{self.url}/api/token", lifetime)
            if reply.status != 200:
                raise Transient(f"it gives no token (HTTP {reply.status})")
        except Transient:
            if self._tokenless:
                return {}
            raise
        return {"X-aws-ec2-metadata-token": reply.body.decode(errors="replace").strip()}


class Role:
    """The credentials of the instance profile, renewed before they expire."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._lock = threading.Lock()
        self._cached: Credentials | None = None
        self._renew_at = 0.0

    def credentials(self) -> Credentials:
        with self._lock:
            if self._cached is None or time.monotonic() >= self._renew_at:
                try:
                    self._cached, expiry = self._fetch()
                except PlatformError:
                    # AWS may still honour the old ones. If not, the call itself will say so.
                    if self._cached is None:
                        raise
                    expiry = 0
                lifetime = expiry - self._metadata.now()
                self._renew_at = time.monotonic() + max(lifetime - _RENEW_BEFORE, _RENEW_PAUSE)
            return self._cached

    def forget(self) -> None:
        with self._lock:
            self._cached = None

    def _fetch(self) -> tuple[Credentials, int]:
        roles = self._metadata.find("iam/security-credentials/")
        if not roles:
            raise PlatformError("this instance has no IAM role: attach an instance profile")
        role = roles.split()[0]
        try:
            fields = json.loads(self._metadata.get(f"iam/security-credentials/{role}"))
            expiry = calendar.timegm(time.strptime(fields["Expiration"][:19], "%Y-%m-%dT%H:%M:%S"))
            credentials = fields["AccessKeyId"], fields["SecretAccessKey"], fields["Token"]
        except (ValueError, KeyError, TypeError):
            raise PlatformError(f"the metadata service has no credentials for {role}") from None
        return Credentials(*credentials), expiry
