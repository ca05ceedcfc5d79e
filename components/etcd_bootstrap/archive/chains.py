"""How chunks join into an unbroken stretch of the log. Chunks may overlap."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping

from etcd_bootstrap.formats.chunk import Chunk


def following(
    chunks: Iterable[Chunk], generation: int, index: int, good: Mapping[Chunk, int] | None = None
) -> list[Chunk]:
    """Return the fewest chunks that continue the log after `index` with no gap.

    `good` has the last sound entry of each chunk that is damaged.
    """
    found: list[Chunk] = []
    ours = (chunk for chunk in chunks if chunk.generation == generation and chunk.last > index)
    ends = [(chunk, good.get(chunk, chunk.last) if good else chunk.last) for chunk in ours]
    reached = reached_before_last = index
    for chunk, last in sorted(ends, key=lambda pair: (pair[0].first, -pair[1])):
        if chunk.first > reached + 1:
            break
        if last > reached:
            if found and chunk.first <= reached_before_last + 1:
                found.pop()  # This chunk covers all that the last one added.
            else:
                reached_before_last = reached
            found.append(chunk)
            reached = last
    return found


def uncovered(chunks: Iterable[Chunk], by: Iterable[Chunk]) -> list[Chunk]:
    """Return the `chunks` that hold an entry which no chunk of `by` has."""
    starts: list[tuple[int, int]] = []
    ends: list[tuple[int, int]] = []
    for chunk in sorted(by):
        if ends and (chunk.generation, chunk.first - 1) <= ends[-1]:
            ends[-1] = max(ends[-1], (chunk.generation, chunk.last))
        else:
            starts.append((chunk.generation, chunk.first))
            ends.append((chunk.generation, chunk.last))

    def covered(chunk: Chunk) -> bool:
        place = bisect.bisect_right(starts, (chunk.generation, chunk.first))
        return place > 0 and (chunk.generation, chunk.last) <= ends[place - 1]

    return [chunk for chunk in chunks if not covered(chunk)]
