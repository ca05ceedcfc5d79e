"""Reading the agents' statuses from a store."""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import STATUSES
from etcd_bootstrap.stores.base import Store


def published(store: Store) -> list[str]:
    """Return the names of the members that have a status."""
    return [entry.key[len(STATUSES) :].removesuffix(".json") for entry in store.entries(STATUSES)]


def read_statuses(store: Store, names: Iterable[str] | None = None) -> list[Status]:
    """Return the statuses of the named members, or of all.

    A status that cannot be parsed is left out. Its agent will write it again.
    """
    keys = [f"{STATUSES}{name}.json" for name in (published(store) if names is None else names)]
    found = filter(None, map(store.read, keys))
    return list(filter(None, (documents.load_or_none(Status, stored.data) for stored in found)))
