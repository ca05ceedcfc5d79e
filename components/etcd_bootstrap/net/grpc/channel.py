"""gRPC calls to one server, from any number of threads."""

from __future__ import annotations

import contextlib
import socket
import ssl
import time
import urllib.parse
from collections.abc import Iterable, Iterator

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.formats.machine import url
from etcd_bootstrap.net.connections import Idle
from etcd_bootstrap.net.grpc.hpack import Header
from etcd_bootstrap.net.grpc.http2 import Connection

_IDLE_CONNECTIONS = 2


class Refused(EtcdError):
    """Nothing listens on the port, so the call had no effect. After other failures it may have."""


class TimedOut(EtcdError):
    pass


class Rejected(EtcdError):
    """etcd itself answered with an error. A write that timed out inside etcd may still apply."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


@contextlib.contextmanager
def explained(address: str) -> Iterator[None]:
    """Turn a transport's failure into an `EtcdError`."""
    try:
        yield
    except ConnectionRefusedError:
        raise Refused(f"{address} refuses connections") from None
    except socket.timeout:
        raise TimedOut(f"{address} does not answer (timed out)") from None
    except (OSError, ValueError) as error:
        raise EtcdError(f"{address} does not answer ({error})") from None


class Channel:
    """Each call has a connection to itself, so a slow one holds up no other. None is retried."""

    def __init__(self, host: str, port: int, context: ssl.SSLContext | None) -> None:
        self.address = url(host, port).removeprefix("https://")
        self._target = (host, port, context)
        self._scheme = "https" if context else "http"
        self._idle = Idle(_IDLE_CONNECTIONS)

    def close(self) -> None:
        self._idle.close()

    def call(
        self, path: str, request: bytes, timeout: float, headers: Iterable[Header] = ()
    ) -> bytes:
        limit = ("grpc-timeout", f"{min(int(timeout * 1000) + 1, 10**8 - 1)}m")
        with explained(self.address):
            deadline = time.monotonic() + timeout
            connection = self._idle.take(lambda kept: kept.reusable(deadline))
            connection = connection or Connection(*self._target, deadline)
            try:
                (reply,) = self._exchange(connection, path, request, [limit, *headers])
            except Rejected:
                self._idle.keep(connection)
                raise
            except BaseException:
                connection.close()
                raise
        self._idle.keep(connection)
        return reply

    def stream(self, path: str, request: bytes, timeout: float) -> Iterator[bytes]:
        """Yield the messages of a streaming call. `timeout` applies to each message."""
        with explained(self.address):
            connection = Connection(*self._target, time.monotonic() + timeout)
            with contextlib.closing(connection):
                for message in self._exchange(connection, path, request, ()):
                    yield message
                    connection.deadline = time.monotonic() + timeout

    def _exchange(
        self, connection: Connection, path: str, request: bytes, extra: Iterable[Header]
    ) -> Iterator[bytes]:
        headers = [
            (":method", "POST"),
            (":scheme", self._scheme),
            (":path", path),
            (":authority", self.address),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *extra,
        ]
        pending = bytearray()
        for data in connection.request(headers, len(request).to_bytes(5, "big") + request):
            if not connection.headers.get("content-type", "").startswith("application/grpc"):
                raise ValueError(f"HTTP status {connection.headers.get(':status')}, and no gRPC")
            pending += data
            while len(pending) >= (end := 5 + int.from_bytes(pending[1:5], "big")):
                yield bytes(pending[5:end])
                del pending[:end]
        code = connection.headers.get("grpc-status")
        if code not in (None, "0"):
            message = urllib.parse.unquote(connection.headers.get("grpc-message", ""))
            raise Rejected(message or f"gRPC status {code}", int(code))
        if code is None or pending:
            raise ValueError("the answer is cut short")
