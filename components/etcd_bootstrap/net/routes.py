"""Opening a connection in bounded time, and remembering the hosts that cannot be reached."""

from __future__ import annotations

import socket
import time

from etcd_bootstrap.formats.status import NO_ROUTE

_UNREACHABLE_AFTER = 45.0
"""Seconds of nothing but failures before a host is reported. A new route takes less to appear."""
_FORGET_AFTER = 60.0
"""Seconds without a new failure after which a host's failures are forgotten."""
_failing: dict[str, tuple[float, float, str]] = {}
"""By host: the times of the first and the last failure, and the last cause.

Every client in the process adds to this.
"""


def is_local(address: str) -> bool:
    """Return whether one of this machine's interfaces has the address. No packet is sent."""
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
    """Connect to one of the host's addresses, with one timeout for all, and record a failure.

    `socket.create_connection` gives each address the whole timeout, and S3 has eight addresses.
    """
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
        _failing.pop(host, None)  # A refusal shows that there is a route.
        raise
    except OSError as error:
        now = time.monotonic()
        first, latest, _why = _failing.get(host, (now, now, ""))
        if now - latest >= _FORGET_AFTER:
            first = now
        _failing[host] = (first, now, str(error))
        raise


def _open(host: str, found: tuple[object, ...], wait: float, timeout: float) -> socket.socket:
    opened = socket.create_connection((str(found[0]), int(str(found[1]))), wait)
    opened.settimeout(timeout)
    _failing.pop(host, None)
    return opened


def unreachable_hosts() -> str:
    """Return a clause that names the hosts that stay unreachable, or "" if there are none."""
    now = time.monotonic()
    lost = [
        f"{host} ({why})"
        for host, (first, last, why) in sorted(_failing.copy().items())
        if last - first >= _UNREACHABLE_AFTER and now - last < _FORGET_AFTER
    ]
    fix = "give its subnet a route or an endpoint, or for etcd's download set mirror"
    return f"{NO_ROUTE} {' or '.join(lost)}: {fix}" if lost else ""
