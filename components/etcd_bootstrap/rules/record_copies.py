"""Agents pass the record and the orders to each other.

With a store, the copies let it be rebuilt. With none, they are the only ones, and anything that
must not fork waits until every party echoes the same copy.
"""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model.actions import AdoptCopies, Step
from etcd_bootstrap.rules.model.view import StoreState, View


def reconcile(
    stored: Record | None, copy: Record | None, founded: Record | None
) -> tuple[Record | None, StoreState]:
    """Return the record to go by, and whether the store is current or behind.

    `stored` is the store's record, `copy` is this agent's, and `founded` is the store's second
    copy.
    """
    if copy and founded and copy.generation and supersedes(founded, copy):
        copy = founded
    if copy and copy.generation and (stored is None or supersedes(copy, stored)):
        return copy, StoreState.BEHIND
    return stored, StoreState.CURRENT


def without_forged_order(
    stored: Record | None, copy: Record | None, orders: Orders
) -> Record | None:
    """Return the store's record, without its ending if that cites an order which nobody gave.

    An ending that is already in this agent's copy stays, since a member may have stopped for good
    because of it.
    """
    cited = stored.ending.order if stored and stored.ending else None
    if stored is None or cited is None or (copy and copy.ending):
        return stored
    # An order names generation 0 only where the record is lost, and then nobody has a copy.
    right_generation = cited.generation == stored.generation or not (cited.generation or copy)
    if cited == orders.restore and right_generation:
        return stored
    return replace(stored, ending=None, start_plan=None)


def newer_of(copy: Record | None, on_disk: Record | None) -> Record | None:
    """Return the newer of the agent's copy in memory and the one on its disk.

    What an agent heard before its disk was mounted may be older than what the disk holds.
    """
    return on_disk if on_disk and (copy is None or supersedes(on_disk, copy)) else copy


def supersedes(record: Record, other: Record) -> bool:
    """Whether `record` is a newer version of `other`. Another cluster's record is not."""
    related = record.lineage == other.lineage or other.generation == 0
    return related and record.rank > other.rank


def learn(view: View) -> Step | None:
    """Adopt a peer's newer record or orders, if any peer has them.

    This comes before every other rule, since reports must not be judged against an older record
    than their senders had. The agent then takes a new view.
    """
    record, orders = view.record, view.orders
    for peer in view.peers:
        theirs = peer.record
        worth_keeping = theirs and (theirs.generation or view.store is StoreState.NONE)
        newer = theirs and worth_keeping and (record is None or supersedes(theirs, record))
        if newer or _my_copy_is_of_a_dead_cluster(view, peer):
            record = theirs
        if view.store is StoreState.NONE and peer.orders.serial > orders.serial:
            orders = peer.orders
    if record is view.record and orders is view.orders:
        return None
    return Step(AdoptCopies(record, orders), "reading", "a peer has a newer record or orders")


def _my_copy_is_of_a_dead_cluster(view: View, peer: Report) -> bool:
    """Whether to drop this agent's copy for that of a peer that serves or restores another lineage.

    With no store, a cluster that loses every disk is founded again. An agent may still hold the old
    cluster's record, though no disk holds its data.
    """
    mine, theirs = view.record, peer.record
    if view.store is not StoreState.NONE or not (mine and theirs) or mine.lineage == theirs.lineage:
        return False
    only_they_restore = theirs.ending and theirs.start_plan and not mine.start_plan
    has_data = any(r.identity and r.identity.lineage == mine.lineage for r in view.peers)
    return bool(peer.serving or only_they_restore) and view.me.empty and not has_data
