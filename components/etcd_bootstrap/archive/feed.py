"""A plan's entries and checks, in the order in which a replay meets them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Union

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.checkpoint import Checkpoint


class Write(NamedTuple):
    entry: int
    request: bytes
    time: float


class BlockEnd(NamedTuple):
    """At this entry the cluster had a revision from `least` to `most`."""

    entry: int
    least: int = 0
    most: float = math.inf
    time: float = 0.0
    """The block's time."""


Item = Union[Write, BlockEnd, Checkpoint]


class PastTheGoal(Exception):
    """The origin already holds writes from after the goal.

    A backup is named before its snapshot begins, so it can hold more than its name shows.
    """


def items(plan: Plan, archive: Archive, start: int) -> Iterator[Item]:
    """Yield the plan's writes after the entry `start`, with the checks between them.

    `start` is the last entry that the origin really holds, which can be later than its name says.
    Raises `DamagedChunk` or `PastTheGoal`.
    """
    checkpoints = deque(c for c in plan.checkpoints if start < c.index <= plan.end.index)
    index_in_name, reached = plan.origin.point.index, start
    for chunk, block in chunks.stream(archive, plan.chunks, index_in_name, plan.end.index):
        notes, requests = chunks.unpack(chunk, block)
        last = min(block.last, plan.end.index)
        for entry, request in requests:
            if plan.stop < entry <= start:
                raise PastTheGoal
            if reached < entry <= last:
                while checkpoints and checkpoints[0].index < entry:
                    yield checkpoints.popleft()
                yield Write(entry, request, block.time)
        if last < start:
            continue
        reached = last
        while checkpoints and checkpoints[0].index <= last:
            yield checkpoints.popleft()
        if last < block.last:
            yield BlockEnd(last, time=block.time)
        elif notes:
            yield BlockEnd(last, block.revision, notes.at_most, block.time)
        else:
            yield BlockEnd(last, block.revision - 1, time=block.time)
