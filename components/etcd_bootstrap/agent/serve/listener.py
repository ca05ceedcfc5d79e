"""A small HTTP server, for the agent's two ports."""

from __future__ import annotations

import contextlib
import http.server
import io
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from etcd_bootstrap.errors import AgentError

_IDLE_TIMEOUT = 60.0


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes | Path = b""
    content_type: str = "text/plain; charset=utf-8"


Route = Callable[[str, Mapping[str, str]], Reply]
"""Given a path and the headers, with lower-case names, returns the reply."""


class Door(Protocol):
    """Decides who may call. Either method raises OSError to end the connection."""

    def secure(self, plain: socket.socket) -> ssl.SSLSocket:
        """Make the handshake of a new connection."""

    def check(self, link: ssl.SSLSocket) -> None:
        """Check the caller before each request, so that an open connection ends with its access."""


def listen(hosts: Iterable[str], port: int, route: Route, door: Door | None = None) -> None:
    """Serve in the background for as long as the process lives."""
    with contextlib.ExitStack() as undo:
        try:
            servers = [undo.enter_context(_Server(host, port, route, door)) for host in hosts]
        except OSError as error:
            raise AgentError(f"I cannot listen on port {port}: {error.strerror}") from None
        undo.pop_all()
    for server in servers:
        threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, route: Route, door: Door | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.route, self.door = route, door
        super().__init__((host, port), _Handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(_IDLE_TIMEOUT)
        with (
            contextlib.suppress(OSError),
            self.door.secure(request) if self.door else request as link,
        ):
            _Handler(link, client_address, self)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 14

    def do_GET(self) -> None:
        if self.server.door:
            self.server.door.check(self.connection)
        reply = self.server.route(self.path, {k.lower(): v for k, v in self.headers.items()})
        body = reply.body
        with io.BytesIO(body) if isinstance(body, bytes) else open(body, "rb") as file:
            self.send_response_only(reply.status)
            self.send_header("Content-Type", reply.content_type)
            self.send_header("Content-Length", str(file.seek(0, io.SEEK_END)))
            self.send_header("Connection", "close" if self.close_connection else "keep-alive")
            self.end_headers()
            file.seek(0)
            self.wfile.writelines(iter(lambda: file.read(1 << 20), b""))

    def log_message(self, *_: Any) -> None:
        """Log nothing, since anyone can send requests to the health port."""
