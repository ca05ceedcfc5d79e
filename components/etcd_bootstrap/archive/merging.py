"""Merging small chunks, and thinning the checkpoints beside them.

The chunks of a minute are joined once that minute is over, and those of an hour once the hour is.
Whatever is kept leaves the recent folders, strictly in the log's order: `listing` relies on that.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from etcd_bootstrap.archive import chains, chunks, listing
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import Encoding

MINUTE = 60
HOUR = 3600
_RECENT_CHECKPOINTS = 6
"""This many of the newest checkpoints are never thinned."""
LARGEST = 128 << 20
"""Bytes. Chunks are not joined past this size, which bounds the download of a chunk that is needed
only in part."""
_PAGE = 1000


def merge(
    archive: Archive, log: Iterable[Chunk], now: float, encoding: Encoding, soonest: int = MINUTE
) -> None:
    """Replace each of the `groups` with one chunk.

    Raises `DamagedChunk` at the first damaged chunk, and leaves that chunk in place.
    """
    for group in groups(log, now, soonest):
        joined = join(archive, group, archive, encoding)
        archive.delete(chunk.key for chunk in group if chunk.key != joined.key)


def thin(archive: Archive, checkpoints: Sequence[Checkpoint], now: float) -> None:
    """Delete all but one checkpoint in each ten minutes, or in each hour once they are an hour old.

    Every checkpoint costs a replay a hash of the whole database.
    """

    def period(checkpoint: Checkpoint) -> tuple[int, int, float]:
        length = 10 * MINUTE if now - checkpoint.time < HOUR else HOUR
        return checkpoint.generation, length, checkpoint.time // length

    periods = itertools.groupby(checkpoints[:-_RECENT_CHECKPOINTS], period)
    by_period = [list(in_period) for _, in_period in periods]
    unwanted = [checkpoint for in_period in by_period for checkpoint in in_period[:-1]]
    for *_, kept in by_period[:-1]:  # The last period may yet get a later one.
        if kept.recent:
            archive.store.upload(replace(kept, recent=False).key, [])
            unwanted.append(kept)
    archive.delete(checkpoint.key for checkpoint in sorted(unwanted))


def sweep(archive: Archive, catalog: Catalog, horizon: float) -> None:
    """Delete what was left in the recent folders, behind the end of the merged log.

    A crash during a merge leaves such objects, as does a store that keeps them locked for a time.
    A chunk that no merged one covers stays until its time is before `horizon`.
    """
    merged = [c for c in catalog.chunks if not c.recent and c.key not in catalog.damaged]
    for kind, folder in listing.recent_folders(catalog.lineage).items():
        end, after = folder + listing.merged_end([*merged, *catalog.checkpoints], kind), ""
        while after < end and (page := archive.store.entries(folder, after, _PAGE)):
            left = listing.parsed(entry for entry in page if entry.key < end)
            alone = chains.uncovered((item for item in left if isinstance(item, Chunk)), merged)
            spared = {chunk.key for chunk in alone if chunk.time >= horizon}
            if not archive.delete(item.key for item in left if item.key not in spared):
                break
            after = page[-1].key


def groups(log: Iterable[Chunk], now: float, soonest: int = MINUTE) -> Iterator[list[Chunk]]:
    """Yield each run of chunks that is due to be joined, because its minute or hour is over.

    Whatever comes before such a run is due too, even if a wrong clock has dated it later.
    """

    def period(chunk: Chunk) -> tuple[int, float]:
        length = soonest if chunk.time // HOUR == now // HOUR else HOUR
        return length, chunk.time // length

    periods = [(key, list(in_period)) for key, in_period in itertools.groupby(sorted(log), period)]
    over = [n for n, ((length, number), _) in enumerate(periods) if number < now // length]
    for _, in_period in periods[: max(over, default=-1) + 1]:
        yield from (run for run in runs(in_period) if len(run) > 1 or run[0].recent)


def runs(log: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Split sorted chunks into runs of one generation, with no gap, that fit in one chunk."""
    run: list[Chunk] = []
    size = reached = 0
    for chunk in log:
        fits = chunk.first <= reached + 1 and size + chunk.size <= LARGEST
        if run and not (fits and chunk.generation == run[0].generation):
            yield run
            run, size, reached = [], 0, 0
        run.append(chunk)
        size, reached = size + chunk.size, max(reached, chunk.last)
    if run:
        yield run


def join(
    source: Archive, run: Sequence[Chunk], target: Archive, encoding: Encoding, recent: bool = False
) -> Chunk:
    """Write one of `runs` as a single chunk, and read it back."""
    last = max(run, key=lambda chunk: chunk.last)
    joined = replace(last, first=run[0].first, encoding=encoding, recent=recent)

    def content() -> Iterator[bytes]:
        reached = 0
        for chunk in run:
            for block in chunks.read(source, chunk) if chunk.last > reached else ():
                if block.last > reached:
                    reached = block.last
                    yield block.encoded()

    target.write(joined.key, content())
    try:
        for _ in chunks.read(target, joined):
            pass
    except DamagedChunk:
        target.delete([joined.key])
        raise PlatformError(f"the store did not give back {joined.key} as written") from None
    return joined
