"""Opening a connection in bounded time, and remembering the hosts to which there is no way."""

from __future__ import annotations

import socket
import time

from etcd_bootstrap.formats.status import NO_ROUTE

_PATIENCE = 45.0
"""Seconds of nothing but failures. A route that is being made is there sooner."""
_FORGOTTEN = 60.0
_failing: dict[str, tuple[float, float, str]] = {}
"""By host: the first and the last failure, and its cause. Every client of the process adds here."""


def is_local(address: str) -> bool:
    """Whether an interface has this address. Nothing is sent."""
    if not address:
        return False
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.bind((address, 0))
            # With ip_nonlocal_bind any address binds, but only our own can be a source.
            sock.connect(sock.getsockname())
    except OSError:
        return False
    return True


def connect(address: tuple[str, int], timeout: float, *_: object) -> socket.socket:
    """The library's own gives each address the whole timeout, and S3 has eight."""
    host, deadline = address[0], time.monotonic() + timeout
    try:
        *earlier, last = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        for found in earlier:
            if deadline - time.monotonic() > timeout / 2:
                try:
                    return _open(host, found[4], timeout / 3, timeout)
                except OSError:
                    continue
        return _open(host, last[4], max(0.1, deadline - time.monotonic()), timeout)
    except ConnectionRefusedError:
        _failing.pop(host, None)
        raise
    except OSError as error:
        now = time.monotonic()
        first, latest, _why = _failing.get(host, (now, now, ""))
        _failing[host] = first if now - latest < _FORGOTTEN else now, now, str(error)
        raise


def _open(host: str, found: tuple[object, ...], wait: float, timeout: float) -> socket.socket:
    opened = socket.create_connection((str(found[0]), int(str(found[1]))), wait)
    opened.settimeout(timeout)
    _failing.pop(host, None)
    return opened


def stranded() -> str:
    """A clause that names the hosts which stay out of reach, or nothing."""
    now = time.monotonic()
    lost = [
        f"{host} ({why})"
        for host, (first, last, why) in sorted(_failing.copy().items())
        if last - first >= _PATIENCE and now - last < _FORGOTTEN
    ]
    fix = "give its subnet a route or an endpoint, or for etcd's download set mirror"
    return f"{NO_ROUTE} {' or '.join(lost)}: {fix}" if lost else ""
