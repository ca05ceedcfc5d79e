"""Finding a time of day in the log, or saying why it cannot be found.

A time is only a label. It is believed where the log shows that nothing was written, unseen, between
the last entry before it and that time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import NoPlan, Plan
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.words import duration, moment
from etcd_bootstrap.stores.base import Store

PRECISION = 1.5
"""Seconds. Writes that are known only to within a longer span than this have no usable time."""
_INSTEAD = "Give a revision instead"


class Unconfirmed(NoPlan):
    """The time lies past the log's end, and nothing shows yet that the cluster was idle."""


class _Dated(NamedTuple):
    first: int
    since: float
    """0 if it is not known."""
    time: float
    doubt: str


def pin(plan: Plan, catalog: Catalog, store: Store) -> Plan | NoPlan:
    """The plan, with the entry at which its goal's time falls. Raises `DamagedChunk`."""
    time, chain = plan.goal.time, plan.chunks
    place = next((n for n, chunk in enumerate(chain) if chunk.time > time), len(chain) - 1)
    # The chunk before it is read too, since its name has only its last block's time.
    near = chain[max(place - 1, 0) :]
    after = max(plan.origin.point.index, near[0].first - 1) if near else plan.end.index
    before = block = None
    for dated in _dated(store, near, after, plan.end.index):
        if dated.time > time:
            block = dated
            break
        before = dated
    doubt = next((one.doubt for one in (before, block) if one and one.doubt), "")
    if doubt:
        return NoPlan(f"{moment(time)} cannot be placed in the log: {doubt}. {_INSTEAD}")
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
            + _INSTEAD
        )
    return NoPlan(
        f"{moment(time)} cannot be restored: no agent saw when the writes around it were made. "
        f"The nearest moments that are known are {moment(since)} and {moment(block.time + 1)}"
    )


def _past_the_end(plan: Plan, catalog: Catalog) -> Plan | NoPlan:
    time, end = plan.goal.time, plan.end
    quiet_until = catalog.quiet_until(end)
    if time <= quiet_until:
        return replace(plan, stop=end.index)
    refusal = f"{moment(time)} cannot be restored"
    covers = f"The store covers {catalog.coverage}"
    furthest = catalog.furthest(end.generation)
    if plan.lacking:
        return NoPlan(f"{refusal}: {plan.lacking}. {covers}")
    if furthest > end.revision:
        lacks = f"the cluster reached revision {furthest}, and the log ends at {end.revision}"
        return Unconfirmed(f"{refusal}: {lacks}. {covers}")
    unknown = f"nothing shows what was written after {moment(quiet_until)}"
    later = any(origin.point.generation > end.generation for origin in catalog.origins)
    return (NoPlan if later else Unconfirmed)(f"{refusal}: {unknown}. {covers}")


def _dated(store: Store, chain: Sequence[Chunk], after: int, through: int) -> Iterator[_Dated]:
    for chunk, block in chunks.stream(store, chain, after, through):
        notes, requests = chunks.unpack(chunk, block)
        if any(entry > after for entry, _ in requests):
            first, doubt = max(block.first, after + 1), notes.clock_doubt if notes else ""
            yield _Dated(first, notes.since if notes else 0.0, block.time, doubt)
        after = block.last
