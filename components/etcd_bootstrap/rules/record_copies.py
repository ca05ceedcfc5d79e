"""Agents pass the record and the orders to each other.

With a store, the copies let it be rebuilt. With none, they are the only ones, and anything that
must not fork waits until every party echoes the same copy.
"""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.rules.model.actions import AdoptCopies, Step
from etcd_bootstrap.rules.model.view import StoreState, View


def reconcile(
    stored: Record | None, copy: Record | None, founded: Record | None
) -> tuple[Record | None, StoreState]:
    """The record to go by, given what the store answered."""
    if copy and founded and copy.generation and supersedes(founded, copy):
        copy = founded
    if copy and copy.generation and (stored is None or supersedes(copy, stored)):
        return copy, StoreState.BEHIND
    return stored, StoreState.CURRENT


def without_forged_order(
    stored: Record | None, copy: Record | None, orders: Orders
) -> Record | None:
    """The store's record, without an ending that cites an order which nobody gave.

    An ending that any agent has taken in stands, since a member may have stopped for good on it.
    """
    cited = stored.ending.order if stored and stored.ending else None
    if stored is None or cited is None or (copy and copy.ending):
        return stored
    # An order names generation 0 only where the record is lost, and then nobody has a copy.
    meant = cited.generation == stored.generation or not (cited.generation or copy)
    if cited == orders.restore and meant:
        return stored
    return replace(stored, ending=None, start_plan=None)


def newer_of(copy: Record | None, on_disk: Record | None) -> Record | None:
    """What an agent heard before its disk was mounted may be older than what the disk holds."""
    return on_disk if on_disk and (copy is None or supersedes(on_disk, copy)) else copy


def supersedes(record: Record, other: Record) -> bool:
    related = record.lineage == other.lineage or other.generation == 0
    return related and record.rank > other.rank


def learn(view: View) -> Step | None:
    """Nothing may be concluded from reports that are newer than the record: learn, look again."""
    record, orders = view.record, view.orders
    for peer in view.peers:
        theirs = peer.record
        worth_keeping = theirs and (theirs.generation or view.store is StoreState.NONE)
        newer = theirs and worth_keeping and (record is None or supersedes(theirs, record))
        if newer or (theirs and peer.serving and _left_behind(view, theirs)):
            record = theirs
        if view.store is StoreState.NONE and peer.orders.serial > orders.serial:
            orders = peer.orders
    if record is view.record and orders is view.orders:
        return None
    return Step(AdoptCopies(record, orders), "reading", "a peer has newer news of the cluster")


def _left_behind(view: View, serving: Record) -> bool:
    """With no store, a cluster that lost every disk is founded again, and my copy outlived it."""
    mine = view.record
    if view.store is not StoreState.NONE or mine is None or mine.lineage == serving.lineage:
        return False
    return view.me.empty and all(
        not r.identity or r.identity.lineage != mine.lineage for r in view.peers
    )
