"""A plan's entries and checks, in the order in which a replay meets them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Union

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.stores.base import Store


class Write(NamedTuple):
    entry: int
    request: bytes
    time: float


class BlockEnd(NamedTuple):
    """At this entry the cluster had a revision from `least` to `most`."""

    entry: int
    least: int = 0
    most: float = math.inf


Item = Union[Write, BlockEnd, Checkpoint]


class PastTheGoal(Exception):
    """The origin holds later writes than its name shows, since it took time to begin."""


def items(plan: Plan, store: Store, start: int) -> Iterator[Item]:
    """From the entry `start`, which the origin really holds. Raises `DamagedChunk`."""
    ahead = deque(one for one in plan.checkpoints if start < one.index <= plan.end.index)
    named, reached = plan.origin.point.index, start
    for chunk, block in chunks.stream(store, plan.chunks, named, plan.end.index):
        notes, requests = chunks.unpack(chunk, block)
        last = min(block.last, plan.end.index)
        for entry, request in requests:
            if plan.stop < entry <= start:
                raise PastTheGoal
            if reached < entry <= last:
                while ahead and ahead[0].index < entry:
                    yield ahead.popleft()
                yield Write(entry, request, block.time)
        if last < start:
            continue
        reached = last
        while ahead and ahead[0].index <= last:
            yield ahead.popleft()
        if last < block.last:
            yield BlockEnd(last)
        elif notes:
            yield BlockEnd(last, block.revision, notes.at_most)
        else:
            yield BlockEnd(last, block.revision - 1)
