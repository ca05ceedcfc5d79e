"""Finding a time of day in the log, or saying why it cannot be found.

The times in the log are only labels that the shipper added. A goal's time is accepted only where
the log shows that no unseen write lies between the last entry before that time and the time itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NoPlan, Plan
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.words import duration, moment

PRECISION = 1.5
"""Seconds. Writes that are known only to within a longer span than this have no usable time."""
_USE_A_REVISION = "Give a revision instead"


class Unconfirmed(NoPlan):
    """The time lies past the log's end, and nothing shows yet that the cluster was idle."""


class _BlockTimes(NamedTuple):
    """When the writes of one block, from the entry `first` on, were made."""

    first: int
    since: float
    """None had been acknowledged by this time. 0 if that is not known."""
    time: float
    """All were committed by this time."""
    doubt: str
    """Why these times may be wrong. Empty if they are trusted."""


def locate_time(plan: Plan, catalog: Catalog, archive: Archive) -> Plan | NoPlan:
    """Return the plan with `stop` set to the entry at which its goal's time falls.

    Returns `NoPlan` if the log does not show which entry that is. Raises `DamagedChunk`.
    """
    time, chain = plan.goal.time, plan.chunks
    place = next((n for n, chunk in enumerate(chain) if chunk.time > time), len(chain) - 1)
    # The chunk before is read too, since a chunk's name has only the time of its last block.
    near = chain[max(place - 1, 0) :]
    after = max(plan.origin.point.index, near[0].first - 1) if near else plan.end.index
    before = block = None
    for times in _block_times(archive, near, after, plan.end.index):
        if times.time > time:
            block = times
            break
        before = times
    doubt = next((b.doubt for b in (before, block) if b and b.doubt), "")
    if doubt:
        return NoPlan(f"{moment(time)} cannot be placed in the log: {doubt}. {_USE_A_REVISION}")
    if block is None:
        return _past_the_end(plan, catalog)
    since = max(before.time if before else plan.origin.point.time, block.since)
    if time <= since or block.time - since <= PRECISION:
        return replace(plan, stop=block.first - 1)
    ahead = block.time - min(chunk.time for chunk in near if chunk.last >= block.first)
    if ahead > PRECISION:
        return NoPlan(
            f"{moment(time)} cannot be placed in the log: the clock of the machine that shipped "
            f"entry {block.first} was {duration(ahead)} ahead, or a later one's was behind. "
            + _USE_A_REVISION
        )
    return NoPlan(
        f"{moment(time)} cannot be restored: no agent saw when the writes around it were made. "
        f"The nearest moments that are known are {moment(since)} and {moment(block.time + 1)}"
    )


def _past_the_end(plan: Plan, catalog: Catalog) -> Plan | NoPlan:
    """Accept a time after the plan's last write only if the cluster is known to have been idle."""
    time, end = plan.goal.time, plan.end
    idle_until = catalog.idle_until(end)
    if time <= idle_until:
        return replace(plan, stop=end.index)
    refusal = f"{moment(time)} cannot be restored"
    covers = f"The store covers {catalog.coverage}"
    furthest = catalog.furthest(end.generation)
    if plan.lacking:
        return NoPlan(f"{refusal}: {plan.lacking}. {covers}")
    if furthest > end.revision:
        lacks = f"the cluster reached revision {furthest}, and the log ends at {end.revision}"
        return Unconfirmed(f"{refusal}: {lacks}. {covers}")
    unknown = f"nothing shows what was written after {moment(idle_until)}"
    generation_ended = any(origin.point.generation > end.generation for origin in catalog.origins)
    reason = f"{refusal}: {unknown}. {covers}"
    return NoPlan(reason) if generation_ended else Unconfirmed(reason)


def _block_times(
    archive: Archive, chain: Sequence[Chunk], after: int, through: int
) -> Iterator[_BlockTimes]:
    for chunk, block in chunks.stream(archive, chain, after, through):
        notes, requests = chunks.unpack(chunk, block)
        if any(entry > after for entry, _ in requests):
            first = max(block.first, after + 1)
            doubt = notes.clock_doubt if notes else ""
            yield _BlockTimes(first, notes.since if notes else 0.0, block.time, doubt)
        after = block.last
