"""A store in Cloud Storage: `gs://BUCKET[/PREFIX]`. A key's version is its object's generation."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import itertools
import json
import secrets
from collections.abc import Iterable, Iterator
from urllib.parse import quote, urlsplit

from etcd_bootstrap.errors import Conflict, PlatformError
from etcd_bootstrap.net.gcp import Api, Declined, Json, Rejected, Token, reading
from etcd_bootstrap.net.http import Response
from etcd_bootstrap.net.retry import Transient, retry
from etcd_bootstrap.stores.base import Entry, Stored, seconds

PART = 4 << 20
"""Bytes in each request of an upload: a multiple of 256 KiB, as Cloud Storage requires."""
FIRST_KEY = "first-key"
"""The metadata that records the key under which an object was uploaded.

A rename leaves no deleted object behind to show the old key, but it keeps the metadata.
"""
_INCOMPLETE = 308
_WRITE_ID = "write-id"
_JSON = {"Content-Type": "application/json"}
_BINARY = {"Content-Type": "application/octet-stream"}
# An object accepts about one write a second, so racing writers need more attempts than usual.
_WRITE_ATTEMPTS = 6


class GcsStore:
    def __init__(self, url: str, token: Token) -> None:
        parts = urlsplit(url)
        if parts.scheme != "gs" or not parts.netloc or parts.query:
            raise PlatformError(f"{url!r} is not of the form gs://BUCKET or gs://BUCKET/PREFIX")
        self.objects = f"storage/v1/b/{parts.netloc}/o"
        self.prefix = f"{parts.path.strip('/')}/".lstrip("/")
        self.api = Api("storage", token)

    def read(self, key: str) -> Stored | None:
        try:
            reply = retry(lambda: self.api.send("GET", self._url(key, alt="media")))
        except Rejected as error:
            if self._is_missing(key, error):
                return None
            raise
        with reading(key):
            return Stored(reply.body, reply.headers["x-goog-generation"])

    def write(self, key: str, data: bytes) -> None:
        url = self._upload_url(key, uploadType="media")
        _confirm(key, retry(lambda: self.api.send("POST", url, _BINARY, data), _WRITE_ATTEMPTS))

    def swap(self, key: str, data: bytes, version: str | None) -> None:
        url = self._upload_url(key, uploadType="multipart", ifGenerationMatch=version or "0")
        write_id = secrets.token_hex(16)
        headers, body = _multipart({"metadata": {_WRITE_ID: write_id}}, data)
        unanswered = False

        def attempt() -> Response:
            nonlocal unanswered
            try:
                return self.api.send("POST", url, headers, body, also=(412,))
            except Transient as error:
                unanswered |= not isinstance(error, Declined)
                raise

        reply = retry(attempt, _WRITE_ATTEMPTS)
        if reply.status != 412:
            _confirm(key, reply)
        elif not unanswered:
            raise Conflict(f"another writer has changed {key}")
        # The writer that came first may have been our own unanswered attempt.
        elif self.api.call("GET", self.path(key)).get("metadata") != {_WRITE_ID: write_id}:
            raise PlatformError(f"{key} has changed, and whether our write came first is unknown")

    def entries(self, prefix: str, after: str = "", most: int | None = None) -> list[Entry]:
        fields = "kind,nextPageToken,items(name,size,generation,timeCreated)"
        query = {"prefix": self.prefix + prefix, "fields": fields}
        query.update({"startOffset": self.prefix + after} if after else {})
        with reading("the bucket's objects"):
            found = (
                Entry(key, int(item["size"]), item["generation"], seconds(item["timeCreated"]))
                for page in self.api.pages(self.objects, query, "storage#objects")
                for item in page.get("items", ())
                if (key := item["name"].removeprefix(self.prefix)) != after
            )
            return sorted(itertools.islice(found, most), key=lambda entry: entry.key)

    def delete(self, key: str) -> None:
        try:
            retry(lambda: self.api.send("DELETE", self._url(key)))
        except Rejected as error:
            if not self._is_missing(key, error):
                raise

    def upload(self, key: str, chunks: Iterable[bytes]) -> None:
        """Send an object of up to `PART` bytes in one request, and a longer one in a session."""
        described = {"metadata": {FIRST_KEY: key}}
        digest = hashlib.md5(usedforsecurity=False)
        pending, offset, session = bytearray(), 0, ""
        try:
            for chunk in chunks:
                digest.update(chunk)
                pending += chunk
                while len(pending) > PART:
                    session = session or self._begin_session(key, described)
                    self._put(session, offset, bytes(memoryview(pending)[:PART]))
                    del pending[:PART]
                    offset += PART
            md5 = base64.b64encode(digest.digest()).decode()
            if session:
                self._put(session, offset, bytes(pending), md5)
            else:
                self._send_whole(key, {**described, "md5Hash": md5}, pending)
        except BaseException:
            if session:
                with contextlib.suppress(PlatformError):
                    self.api.send("DELETE", session)
            raise

    def download(self, key: str, **query: str) -> Iterator[bytes]:
        return self.api.download(self._url(key, alt="media", **query))

    def now(self) -> float | None:
        return self.api.clock.now()

    def _send_whole(self, key: str, described: Json, data: bytearray) -> None:
        url = self._upload_url(key, uploadType="multipart")
        headers, body = _multipart(described, data)
        _confirm(key, retry(lambda: self.api.send("POST", url, headers, body), _WRITE_ATTEMPTS))

    def _begin_session(self, key: str, described: Json) -> str:
        url, body = self._upload_url(key, uploadType="resumable"), json.dumps(described).encode()
        with reading("an upload"):
            return retry(lambda: self.api.send("POST", url, _JSON, body)).headers["location"]

    def _put(self, session: str, offset: int, part: bytes, md5: str = "") -> None:
        """Send one part of an upload. The last part comes with `md5`, the whole object's digest."""
        end, start = offset + len(part), offset

        def attempt() -> None:
            nonlocal start
            while True:
                span = f"{start}-{end - 1}" if start < end else "*"
                headers = {"Content-Range": f"bytes {span}/{end if md5 else '*'}"}
                if md5:
                    headers["X-Goog-Hash"] = f"md5={md5}"
                body = part[start - offset :]
                reply = self.api.send("PUT", session, headers, body, also=(_INCOMPLETE,))
                with reading("an upload"):
                    kept = int(reply.headers.get("range", "0--1").partition("-")[2]) + 1
                if reply.status != _INCOMPLETE:
                    _confirm("an upload", reply)
                    return
                if kept == end and not md5:
                    return
                # Cloud Storage may keep only the start of what it was sent.
                if not start < kept <= end:
                    raise Transient(f"Cloud Storage has kept {kept} of an upload's {end} bytes")
                start = kept

        retry(attempt, budget=120.0)

    def _is_missing(self, key: str, error: Rejected) -> bool:
        """Return whether the error means that the key does not exist.

        A missing bucket also gives 404. The listing then fails, so this raises.
        """
        if error.status != 404:
            return False
        return "No such object" in str(error) or all(e.key != key for e in self.entries(key))

    def path(self, key: str) -> str:
        return f"{self.objects}/{quote(self.prefix + key, safe='')}"

    def _url(self, key: str, **query: str) -> str:
        return self.api.url(self.path(key), query)

    def _upload_url(self, key: str, **query: str) -> str:
        return self.api.url(f"upload/{self.objects}", {"name": self.prefix + key, **query})


def _multipart(described: Json, data: bytes | bytearray) -> tuple[dict[str, str], bytes]:
    """Return the headers and the body of a request that carries an object and its description."""
    boundary = secrets.token_hex(16)
    start = (
        f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{json.dumps(described)}\r\n"
        f"--{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
    )
    headers = {"Content-Type": f"multipart/related; boundary={boundary}"}
    return headers, b"".join((start.encode(), data, f"\r\n--{boundary}--".encode()))


def _confirm(what: str, reply: Response) -> None:
    """Raise unless the reply describes a stored object, since a proxy can also answer 200."""
    if b'"generation"' not in reply.body:
        raise PlatformError(f"Cloud Storage did not confirm {what}")
