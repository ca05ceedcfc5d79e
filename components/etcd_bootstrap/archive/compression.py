"""gzip as a stream, on several cores and in little memory.

Each 512 KiB is compressed alone, as a member of its own. `gunzip` reads the members as one file.
"""

from __future__ import annotations

import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.host import streams

_PIECE = 1 << 19
_LEVEL = 4
"""On Kubernetes' objects this is 7% larger than gzip's default, and takes a quarter less time."""
_MOST_THREADS = 4
_GZIP = 16 + zlib.MAX_WBITS


def compressed(plain: Iterable[bytes]) -> Iterator[bytes]:
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads, initializer=streams.give_way) as pool:
        pending: deque[Future[bytes]] = deque()
        for piece in streams.in_pieces(plain, _PIECE):
            pending.append(pool.submit(_member, piece))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (member.result() for member in pending)


def decompressed(packed: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the contents of any gzip file. Raises `Damaged` if it is cut short or altered."""
    member = zlib.decompressobj(_GZIP)
    for rest in packed:
        while rest:
            member = zlib.decompressobj(_GZIP) if member.eof else member
            try:
                piece = member.decompress(rest, _PIECE)
            except zlib.error as error:
                raise Damaged(f"it cannot be decompressed ({error})") from None
            rest = member.unused_data if member.eof else member.unconsumed_tail
            yield piece
    if not member.eof:
        raise Damaged("it is cut short")


def _member(piece: bytes) -> bytes:
    compressor = zlib.compressobj(_LEVEL, wbits=_GZIP)
    return compressor.compress(piece) + compressor.flush()
