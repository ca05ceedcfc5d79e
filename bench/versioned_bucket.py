"""Enough of a versioned S3 bucket to list millions of names, which moto cannot do in time.

Each name has one version, and perhaps a delete marker. A page ends after 1,000 results, as S3's do,
or after it has passed 10,000 deleted names. S3 documents such short pages, but not when they come.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

_PAGE, _MOST_PASSED = 1000, 10_000
_WRITTEN = "<LastModified>2026-01-01T00:00:00.000Z</LastModified>"
_DELETED = "<LastModified>2026-01-02T00:00:00.000Z</LastModified>"


class Bucket:
    def __init__(self) -> None:
        self.live: set[str] = set()
        self._sizes: dict[str, int] = {}
        self._contents: dict[str, bytes] = {}
        self._names: list[str] = []
        self._requests: list[str] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"s3://bench?endpoint=http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Bucket:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def versions(self) -> int:
        return len(self._sizes)

    def put(self, key: str, size: int) -> None:
        self._sizes[key] = size
        self.live.add(key)

    def write(self, key: str, data: bytes) -> None:
        self.put(key, len(data))
        self._contents[key] = data

    def delete(self, key: str) -> None:
        self.live.remove(key)

    @contextlib.contextmanager
    def counting(self) -> Iterator[list[str]]:
        """Give the list to which the requests are added until the end."""
        self._names, self._requests = sorted(self._sizes), []
        yield self._requests
        self._requests = []

    def answer(self, method: str, path: str) -> tuple[int, bytes]:
        self._requests.append(path)
        url = urlsplit(path)
        key, query = unquote(url.path)[len("/bench/") :], dict(parse_qsl(url.query, True))
        if method == "DELETE":
            assert query["versionId"] == "marker"
            self.live.add(key)
            return 204, b""
        if not key:
            return 200, (self._versions if "versions" in query else self._objects)(query).encode()
        if key in self._contents:
            return 200, self._contents[key]
        return 404, b"<Error><Code>NoSuchKey</Code></Error>"

    def _objects(self, query: dict[str, str]) -> str:
        after = query.get("continuation-token") or query.get("start-after", "")
        items, passed, more = [], 0, ""
        for key in self._after(query["prefix"], after):
            if key in self.live:
                items.append(f"<Contents>{self._described(key)}</Contents>")
            else:
                passed += 1
            if len(items) == _PAGE or passed == _MOST_PASSED:
                more = f"<NextContinuationToken>{key}</NextContinuationToken>"
                break
        return _page("ListBucketResult", items, more)

    def _versions(self, query: dict[str, str]) -> str:
        items, more = [], ""
        for key in self._after(query["prefix"], query.get("key-marker", "")):
            if key not in self.live:
                marker = f"<Key>{key}</Key><VersionId>marker</VersionId>{_DELETED}"
                items.append(f"<DeleteMarker>{marker}</DeleteMarker>")
            latest = f"<VersionId>1</VersionId><IsLatest>{str(key in self.live).lower()}</IsLatest>"
            items.append(f"<Version>{self._described(key)}{latest}</Version>")
            if len(items) >= _PAGE:
                more = f"<NextKeyMarker>{key}</NextKeyMarker>"
                more += "<NextVersionIdMarker>1</NextVersionIdMarker>"
                break
        return _page("ListVersionsResult", items, more)

    def _after(self, prefix: str, after: str) -> Iterator[str]:
        start = max(
            bisect.bisect_left(self._names, prefix), bisect.bisect_right(self._names, after)
        )
        names = (self._names[place] for place in range(start, len(self._names)))
        return itertools.takewhile(lambda name: name.startswith(prefix), names)

    def _described(self, key: str) -> str:
        return f"<Key>{key}</Key><Size>{self._sizes[key]}</Size><ETag>1</ETag>{_WRITTEN}"


def _page(root: str, items: list[str], more: str) -> str:
    truncated = f"<IsTruncated>{str(bool(more)).lower()}</IsTruncated>"
    return f"<{root}>{truncated}{more}{''.join(items)}</{root}>"


def _handler(bucket: Bucket) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            status, body = bucket.answer(self.command, self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", "1")
            self.end_headers()
            self.wfile.write(body)

        def do_DELETE(self) -> None:
            self.do_GET()

        def log_message(self, *_: object) -> None:
            pass

    return Handler
