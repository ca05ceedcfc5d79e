"""Reading the agents' statuses from a store."""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import STATUSES
from etcd_bootstrap.stores.base import Store


def published(store: Store) -> list[str]:
    """The names of the members that have a status."""
    return [entry.key[len(STATUSES) :].removesuffix(".json") for entry in store.entries(STATUSES)]


def read_statuses(store: Store, names: Iterable[str] | None = None) -> list[Status]:
    """Of those members, or all. One that is garbage says nothing, and its agent writes it anew."""
    keys = [f"{STATUSES}{name}.json" for name in (published(store) if names is None else names)]
    stored = filter(None, map(store.read, keys))
    return list(filter(None, (documents.load_or_none(Status, one.data) for one in stored)))
