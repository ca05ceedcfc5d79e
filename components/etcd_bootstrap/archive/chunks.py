"""Chunks of etcd's log in a store.

A chunk is a row of blocks, so chunks are merged by joining them. A block is `_HEAD`, its entries
compressed by zlib, and the SHA-256 of both. An entry is `_ENTRY` and etcd's own request.
"""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from etcd_bootstrap.errors import Damaged, EtcdError, PlatformError
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.store_keys import LOG
from etcd_bootstrap.stores.base import Store

_HEAD = struct.Struct(">QQQQdI")
"""A `Block`'s first five fields, and the size of the last."""
_ENTRY = struct.Struct(">QI")
"""Its index and its size."""
_HASH_SIZE = 32
_LARGEST = 128 << 20
_TRIES = 3
Request = tuple[int, bytes]


class Block(NamedTuple):
    """Its fields mean what a `Chunk`'s do."""

    first: int
    last: int
    term: int
    revision: int
    time: float
    packed: bytes

    def requests(self) -> Iterator[Request]:
        try:
            data, at = zlib.decompress(self.packed), 0
            while at < len(data):
                index, size = _ENTRY.unpack_from(data, at)
                at += _ENTRY.size + size
                yield index, data[at - size : at]
        except (zlib.error, struct.error):
            raise EtcdError(
                f"entries {self.first} to {self.last} are not an agent's work"
            ) from None

    def encoded(self) -> bytes:
        content = _HEAD.pack(*self[:-1], len(self.packed)) + self.packed
        return content + hashlib.sha256(content).digest()


class DamagedChunk(Damaged):
    def __init__(self, chunk: Chunk) -> None:
        super().__init__(f"{chunk.key} is damaged")
        self.chunk = chunk


def pack(requests: Iterable[Request]) -> bytes:
    framed = b"".join(_ENTRY.pack(index, len(data)) + data for index, data in requests)
    return zlib.compress(framed, 1)


def list_chunks(store: Store, lineage: str) -> list[Chunk]:
    entries = store.entries(f"{LOG}{lineage}/")
    return sorted(filter(None, (Chunk.parse(entry.key, entry.size) for entry in entries)))


def put(store: Store, lineage: str, generation: int, blocks: Sequence[Block]) -> None:
    end = blocks[-1]
    chunk = Chunk(generation, blocks[0].first, end.last, end.term, end.revision, end.time, lineage)
    store.upload(chunk.key, map(Block.encoded, blocks))


def read(store: Store, chunk: Chunk) -> Iterator[Block]:
    """Each is checked before it is given. Raises `DamagedChunk` where the good ones end."""
    held, reached = bytearray(), chunk.first - 1
    for piece in store.download(chunk.key):
        held += piece
        while len(held) >= _HEAD.size:
            first, last, term, revision, time, size = _HEAD.unpack_from(held)
            end = _HEAD.size + size
            if size > _LARGEST or first > reached + 1 or last > chunk.last:
                raise DamagedChunk(chunk)
            if len(held) < end + _HASH_SIZE:
                break
            if hashlib.sha256(held[:end]).digest() != held[end : end + _HASH_SIZE]:
                raise DamagedChunk(chunk)
            yield Block(first, last, term, revision, time, bytes(held[_HEAD.size : end]))
            del held[: end + _HASH_SIZE]
            reached = max(reached, last)
    if held or reached != chunk.last:
        raise DamagedChunk(chunk)


class Reader:
    """One generation's log from an index on, up to its end, a gap or damage."""

    def __init__(self, store: Store, lineage: str, generation: int, after: int) -> None:
        self.reached = after
        self.damaged: list[Chunk] = []
        """Those that were met. Another chunk may have held the same entries."""
        self._store, self._lineage, self._generation = store, lineage, generation
        self._listed: list[Chunk] = []

    def __iter__(self) -> Iterator[Block]:
        failures = 0
        while True:
            self._listed, before = list_chunks(self._store, self._lineage), self.reached
            sound = (chunk for chunk in self._listed if chunk not in self.damaged)
            try:
                for chunk in chains.following(sound, self._generation, self.reached):
                    for block in read(self._store, chunk):
                        if block.last > self.reached:
                            self.reached = block.last
                            yield block
                return
            except DamagedChunk as error:
                self.damaged.append(error.chunk)
            except PlatformError:  # The chunk may have been merged since it was listed.
                failures = 1 if self.reached > before else failures + 1
                if failures >= _TRIES:
                    raise

    @property
    def obstacle(self) -> str:
        """Once it has ended: why that was before the log's end, or nothing."""
        damaged = [chunk.key for chunk in self.damaged]
        return chains.obstacle(self._listed, self._generation, self.reached, damaged)
