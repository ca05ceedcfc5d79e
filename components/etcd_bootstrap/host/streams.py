"""Streams of bytes, as iterators."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_BACKGROUND = 10
"""The niceness of work that may wait."""


def in_pieces(stream: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Yield pieces of exactly `size` bytes, and then the rest."""
    pending = io.BytesIO()  # Unlike a bytearray, it gives its bytes without a copy.
    for data in stream:
        rest = memoryview(data)
        while rest:
            rest = rest[pending.write(rest[: size - pending.tell()]) :]
            if pending.tell() == size:
                yield pending.getvalue()
                pending = io.BytesIO()
    if pending.tell():
        yield pending.getvalue()


def ahead(stream: Iterator[bytes]) -> Iterator[bytes]:
    """Pass a stream through, and have another thread make each piece while the last is used."""
    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(next, stream, None)
        while (piece := following.result()) is not None:
            following = thread.submit(next, stream, None)
            yield piece


def give_way() -> None:
    """Let this thread have a core only when etcd leaves one free. That cannot be undone."""
    if sys.platform == "linux":  # Elsewhere a priority belongs to the whole process.
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BACKGROUND)
