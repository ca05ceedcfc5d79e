"""Merging small chunks, and thinning the checkpoints beside them.

The chunks of a minute are joined once that minute is over, and those of an hour once the hour is.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from etcd_bootstrap.archive import chunks as archive
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.stores.base import Store

_MINUTE = 60
_HOUR = 3600
_RECENT_CHECKPOINTS = 6
"""This many of the newest checkpoints are never thinned."""
LARGEST = 64 << 20
"""Bytes. Chunks are not joined past this size, which bounds the download of a chunk that is needed
only in part."""


def merge(store: Store, chunks: Iterable[Chunk], now: float) -> None:
    """Replace each of the `groups` with one chunk.

    Raises `DamagedChunk` at the first damaged chunk, and leaves that chunk in place.
    """
    for group in groups(chunks, now):
        joined = join(store, group, store)
        for chunk in group:
            if chunk.key != joined.key:
                store.delete(chunk.key)


def thin(store: Store, checkpoints: Sequence[Checkpoint], now: float) -> None:
    """Delete all but one checkpoint in each ten minutes, or in each hour once they are an hour old.

    Every checkpoint costs a replay a hash of the whole database.
    """

    def period(checkpoint: Checkpoint) -> tuple[int, int, float]:
        length = 10 * _MINUTE if now - checkpoint.time < _HOUR else _HOUR
        return checkpoint.generation, length, checkpoint.time // length

    for _, in_period in itertools.groupby(checkpoints[:-_RECENT_CHECKPOINTS], period):
        for checkpoint in list(in_period)[:-1]:
            store.delete(checkpoint.key)


def groups(chunks: Iterable[Chunk], now: float) -> Iterator[list[Chunk]]:
    """Yield each run of chunks that is due to be joined, because its minute or hour is over."""

    def period(chunk: Chunk) -> tuple[int, float]:
        length = _MINUTE if chunk.time // _HOUR == now // _HOUR else _HOUR
        return length, chunk.time // length

    for (length, number), in_period in itertools.groupby(sorted(chunks), period):
        if number < now // length:
            yield from (run for run in runs(in_period) if len(run) > 1)


def runs(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Split sorted chunks into runs of one generation, with no gap, that fit in one chunk."""
    run: list[Chunk] = []
    size = reached = 0
    for chunk in chunks:
        fits = chunk.first <= reached + 1 and size + chunk.size <= LARGEST
        if run and not (fits and chunk.generation == run[0].generation):
            yield run
            run, size, reached = [], 0, 0
        run.append(chunk)
        size, reached = size + chunk.size, max(reached, chunk.last)
    if run:
        yield run


def join(source: Store, run: Sequence[Chunk], target: Store) -> Chunk:
    """Write one of `runs` as a single chunk, and read it back."""
    joined = dataclasses.replace(max(run, key=lambda chunk: chunk.last), first=run[0].first)

    def content() -> Iterator[bytes]:
        reached = 0
        for chunk in run:
            for block in archive.read(source, chunk) if chunk.last > reached else ():
                if block.last > reached:
                    reached = block.last
                    yield block.encoded()

    target.upload(joined.key, content())
    try:
        for _ in archive.read(target, joined):
            pass
    except DamagedChunk:
        target.delete(joined.key)
        raise PlatformError(f"the store did not give back {joined.key} as written") from None
    return joined
