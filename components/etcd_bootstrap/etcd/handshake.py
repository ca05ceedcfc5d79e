"""A real TLS handshake between two contexts, in memory."""

from __future__ import annotations

import contextlib
import ssl

_ROUNDS = 3
"""Each side sends two flights at most, and the server judges the client after the last."""


def shake_hands(client: ssl.SSLContext, server: ssl.SSLContext, host: str | None = None) -> None:
    """Raise `ssl.SSLError` unless each side accepts the other. `host` is what the client dials."""
    upward, downward = ssl.MemoryBIO(), ssl.MemoryBIO()
    dialling = client.wrap_bio(downward, upward, server_hostname=host)
    listening = server.wrap_bio(upward, downward, server_side=True)
    for side in (dialling, listening) * _ROUNDS:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    dialling.do_handshake()
    listening.do_handshake()
