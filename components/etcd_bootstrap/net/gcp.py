"""Calls to Google's JSON APIs: endpoints, tokens, retries, errors and paging."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.http import Client, Response, Stream
from etcd_bootstrap.net.retry import BUSY, Transient, retry

Token = Callable[[bool], str]
"""Returns an access token. If its argument is true, it fetches a new one."""
Json = dict[str, Any]

# Compute Engine throttles with status 403.
_THROTTLED = frozenset({"rateLimitExceeded", "userRateLimitExceeded"})


class Rejected(PlatformError):
    """The service answered, and said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Declined(Transient):
    """The service asked to be called again. The request is known to have had no effect."""


class Api:
    """One service, such as `compute`. gcloud's variables override its endpoint."""

    def __init__(self, service: str, token: Token) -> None:
        self._name, self._token = f"{service}.googleapis.com", token
        self._client = Client()
        self.clock = self._client.clock
        override = urlsplit(
            os.environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}", "")
        )
        self._root = f"{override.scheme or 'https'}://{override.netloc or self._name}"

    def url(self, path: str, query: Mapping[str, str] | None = None) -> str:
        return f"{self._root}/{path}" + (f"?{urlencode(query)}" if query else "")

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
    ) -> Json:
        url = self.url(path, query)
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} if data else {}
        reply = retry(lambda: self.send(method, url, headers, data))
        with contextlib.suppress(ValueError):
            if isinstance(fields := json.loads(reply.body), dict):
                return fields
        raise PlatformError(f"{self._name} answered {path} with something other than JSON")

    def pages(self, path: str, query: Mapping[str, str], kind: str) -> Iterator[Json]:
        """Yield every page of a list, each of which must be of this `kind`.

        An empty list has no `items`, so only its `kind` tells it from a broken reply.
        """
        tokens: list[str] = []
        while True:
            page = self.call("GET", path, {**query, "pageToken": tokens[-1]} if tokens else query)
            token = page.get("nextPageToken")
            if page.get("kind") != kind or token in tokens:
                raise PlatformError(f"{self._name} answered {path} with a malformed list")
            yield page
            if not token:
                return
            tokens.append(token)

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        also: Collection[int] = (),
    ) -> Response:
        """Make one attempt. Raise unless the status is a success or is in `also`."""
        reply = self._client.request(method, url, {**(headers or {}), **self._auth_header()}, body)
        if reply.status // 100 == 2 or reply.status in also:
            return reply
        raise self._error(reply)

    def download(self, url: str) -> Iterator[bytes]:
        with contextlib.ExitStack() as stack:

            def attempt() -> Stream:
                stream = stack.enter_context(self._client.stream("GET", url, self._auth_header()))
                if stream.status != 200:
                    raise self._error(stream.whole())
                return stream

            yield from retry(attempt).chunks

    def _auth_header(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token(False)}"}

    def _error(self, reply: Response) -> PlatformError:
        try:
            error = json.loads(reply.body)["error"]
            text, reasons = error["message"], {e.get("reason") for e in error.get("errors", ())}
        except (ValueError, KeyError, TypeError, AttributeError):
            text, reasons = reply.body.decode(errors="replace"), set()
        message = f"{self._name} answered {reply.status}: {' '.join(str(text).split())[:400]}"
        if reply.status == 401:
            self._token(True)
        if reply.status in (401, 429) or reasons & _THROTTLED:
            return Declined(message)
        return Transient(message) if reply.status in BUSY else Rejected(message, reply.status)


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn an error from a missing or malformed field of a reply into a `PlatformError`."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise PlatformError(f"Google's description of {what} is malformed: {error!r}") from None
