"""Chunks of etcd's log in a store.

A chunk is a row of blocks, so chunks are merged by joining them. A block is `_HEAD`, its entries
compressed by zlib, and the SHA-256 of both. An entry is `_ENTRY` and etcd's own request. The first
may have the index 0, which no entry of etcd's has: it holds the block's `Notes`, as a document.
"""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from etcd_bootstrap.archive.chains import following
from etcd_bootstrap.errors import Damaged, FormatError, NewerFormat, PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.flaw import Flaw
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


@dataclass(frozen=True)
class Notes:
    """What the shipper knew of a block beyond its head."""

    at_most: int
    """The last entry leaves the block's revision, this one, or one between."""
    since: float
    """None of its entries had been acknowledged by then. 0 if that is not known."""
    clock_doubt: str = ""
    """Why its times may be wrong."""


class Block(NamedTuple):
    """Its fields mean what a `Chunk`'s do."""

    first: int
    last: int
    term: int
    revision: int
    time: float
    packed: bytes

    def encoded(self) -> bytes:
        content = _HEAD.pack(*self[:-1], len(self.packed)) + self.packed
        return content + hashlib.sha256(content).digest()


class DamagedChunk(Damaged):
    def __init__(self, chunk: Chunk, good: int) -> None:
        """`good` is the last entry before the damage."""
        super().__init__(f"{chunk.key} is damaged")
        self.flaw = Flaw(chunk.key, str(self), good if good >= chunk.first else 0)


def pack(requests: Iterable[Request], notes: Notes | None = None) -> bytes:
    noted = [(0, documents.dump(notes))] if notes else []
    framed = b"".join(_ENTRY.pack(index, len(data)) + data for index, data in (*noted, *requests))
    return zlib.compress(framed, 1)


def unpack(chunk: Chunk, block: Block) -> tuple[Notes | None, list[Request]]:
    """Raises `DamagedChunk` for bytes that no agent packed."""
    try:
        data, at, found = zlib.decompress(block.packed), 0, []
        while at < len(data):
            index, size = _ENTRY.unpack_from(data, at)
            at += _ENTRY.size + size
            found.append((index, data[at - size : at]))
        noted = found.pop(0)[1] if found and not found[0][0] else None
        return (documents.load(Notes, noted) if noted else None), found
    except NewerFormat:
        raise
    except (zlib.error, struct.error, FormatError):
        raise DamagedChunk(chunk, block.first - 1) from None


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
                raise DamagedChunk(chunk, reached)
            if len(held) < end + _HASH_SIZE:
                break
            if hashlib.sha256(held[:end]).digest() != held[end : end + _HASH_SIZE]:
                raise DamagedChunk(chunk, reached)
            yield Block(first, last, term, revision, time, bytes(held[_HEAD.size : end]))
            del held[: end + _HASH_SIZE]
            reached = max(reached, last)
    if held or reached != chunk.last:
        raise DamagedChunk(chunk, reached)


def stream(
    store: Store, chain: Sequence[Chunk], after: int, through: int
) -> Iterator[tuple[Chunk, Block]]:
    """The blocks that go on from one entry to another, in chunks that a plan has chosen.

    Raises `DamagedChunk`, or `PlatformError` if the store does not give them.
    """
    failures = 0
    while after < through:
        before = after
        try:
            for chunk in chain:
                for block in read(store, chunk) if chunk.last > after else ():
                    if block.last > after:
                        after = block.last
                        yield chunk, block
                    if after >= through:
                        return
            raise PlatformError(f"the store no longer has entry {after + 1} of the log")
        except PlatformError:  # The chunk may have been merged since it was listed.
            failures = 1 if after > before else failures + 1
            if failures >= _TRIES or not chain:
                raise
            listed = list_chunks(store, chain[0].lineage)
            chain = following(listed, chain[0].generation, after) or chain
