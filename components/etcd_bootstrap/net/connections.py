"""A pool of idle connections, and deadlines for sockets."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable
from typing import Any


class Idle:
    """A pool of up to `most` idle connections to one server. Safe to share between threads."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._kept: list[Any] = []

    def take(self, usable: Callable[[Any], bool]) -> Any:
        """Return a usable connection, or None. Unusable ones that it comes across are closed."""
        while True:
            with self._lock:
                connection = self._kept.pop() if self._kept else None
            if connection is None or usable(connection):
                return connection
            connection.close()

    def keep(self, connection: Any) -> None:
        with self._lock:
            if len(self._kept) < self._most:
                self._kept.append(connection)
                return
        connection.close()

    def close(self) -> None:
        self.take(lambda _: False)


def time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise socket.timeout("timed out")
    return left
