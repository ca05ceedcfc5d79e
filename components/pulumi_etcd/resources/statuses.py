"""Where the guard and the gate read the agents' statuses."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import pulumi

from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.stores import statuses
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.resources import kinds
from pulumi_etcd.resources.agent_clock import AgentClock


class StatusReader(Protocol):
    """Reads the agents' statuses. Each class that does so has a name in `kinds`."""

    poll: float
    """Seconds between the gate's reads."""

    def read(self, address: Mapping[str, Any]) -> list[Status]:
        """Return every published status, or raise `AgentError` if they cannot be read."""


class StoreReader:
    """Reads the store at `address["url"]`, logging in with any provider settings in `address`."""

    def __init__(self, poll: float = 2.0) -> None:
        self.poll = poll

    def open(self, address: Mapping[str, Any]) -> Store:
        # Imported late: a program that only declares resources needs no store client.
        from pulumi_etcd.store.urls import open_store

        return open_store(address["url"], address)

    def read(self, address: Mapping[str, Any]) -> list[Status]:
        return _read_all(self.open(address))


def _read_all(store: Store) -> list[Status]:
    names = [[name] for name in statuses.published(store)]
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(statuses.read_statuses, [store] * len(names), names)
        return [status for batch in found for status in batch]


def read_with_clock(
    reader: StatusReader, address: Mapping[str, Any], clock: AgentClock
) -> list[Status]:
    """Read the statuses, and let the clock learn from them and from their store."""
    if isinstance(reader, StoreReader):
        store = reader.open(address)
        found = _read_all(store)
        clock.observe(found, store.now())
    else:
        found = reader.read(address)
        clock.observe(found)
    return found


@dataclass(frozen=True)
class StatusSource:
    reader: StatusReader
    address: Mapping[str, pulumi.Input[Any]]
    """The argument of the reader's `read`, once it is known. Mark any secret in it as secret."""

    @classmethod
    def store(cls, url: pulumi.Input[str], poll: float = 2.0) -> StatusSource:
        return cls(StoreReader(poll), {"url": url})

    @property
    def inputs(self) -> dict[str, Any]:
        """The inputs that a resource needs so that its provider can call `read_statuses`."""
        reader = {"format": 1, "kind": kinds.name_of(self.reader), "poll": self.reader.poll}
        return {"reader": reader, "address": dict(self.address)}


def store_to_write(inputs: Mapping[str, Any]) -> Store:
    """Open the store that `StatusSource.inputs` name. A local cluster's folder is made first."""
    store: Store = kinds.load(inputs["reader"]["kind"]).open(inputs["address"])
    if isinstance(store, DirectoryStore):
        store.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        store.path.mkdir(mode=0o700, exist_ok=True)
    return store


def read_statuses(inputs: Mapping[str, Any], clock: AgentClock | None = None) -> list[Status]:
    reader: StatusReader = kinds.load(inputs["reader"]["kind"])
    if clock is None:
        return reader.read(inputs["address"])
    return read_with_clock(reader, inputs["address"], clock)
