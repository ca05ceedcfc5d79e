"""The job that deletes former members' statuses and logs from the store, except the latest few."""

from __future__ import annotations

from etcd_bootstrap.formats.store_keys import LOGS, STATUSES
from etcd_bootstrap.rules.model.jobs import ForgetFormerMembers
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.statuses import published, read_statuses


def forget(store: Store, duty: ForgetFormerMembers) -> None:
    former = set(published(store)) - duty.members
    if len(former) > duty.kept:
        times = {status.name: status.time for status in read_statuses(store, former)}
        for name in sorted(former, key=lambda name: times.get(name, 0.0))[: -duty.kept]:
            store.delete(f"{LOGS}{name}.json")
            store.delete(f"{STATUSES}{name}.json")
