"""The metadata server: who this machine is, and its service account's token."""

from __future__ import annotations

import json
import os
import threading
import time

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.http import Client
from etcd_bootstrap.net.retry import BUSY, Transient, retry

ADDRESS = "network-interfaces/0/ip"
# An address rather than a name, so that it works while DNS does not.
_HOST = "169.254.169.254"
_MARGIN = 60.0
"""A token is renewed this many seconds before it expires."""


class Metadata:
    def __init__(self) -> None:
        self.url = f"http://{os.environ.get('GCE_METADATA_HOST') or _HOST}/computeMetadata/v1"
        self._client = Client(timeout=3.0, proxies=False)
        self._lock = threading.Lock()
        self._token, self._renew_at = "", 0.0

    def attribute(self, key: str) -> str:
        return self.get(f"attributes/{key}")

    def token(self, renew: bool = False) -> str:
        with self._lock:
            if renew or time.monotonic() >= self._renew_at:
                reply = self.get("service-accounts/default/token")
                try:
                    fields = json.loads(reply)
                    token, lifetime = str(fields["access_token"]), float(fields["expires_in"])
                except (ValueError, KeyError, TypeError):
                    raise PlatformError("the metadata server's token is malformed") from None
                self._token, self._renew_at = token, time.monotonic() + lifetime - _MARGIN
            return self._token

    def get(self, part: str) -> str:
        path = f"instance/{part}"

        def attempt() -> str:
            reply = self._client.request("GET", f"{self.url}/{path}", {"Metadata-Flavor": "Google"})
            if reply.status == 200 and reply.body:
                return reply.body.decode(errors="replace")
            if reply.status == 404 and "service-accounts" in path:
                raise PlatformError("this instance has no service account: give it one")
            kind = Transient if reply.status in BUSY else PlatformError
            fault = "has no" if reply.status in (200, 404) else "does not give"
            raise kind(f"the metadata server {fault} {path} (status {reply.status})")

        return retry(attempt)
