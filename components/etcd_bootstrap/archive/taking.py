"""Taking a snapshot, and putting one in a store."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.etcd.files.snapshot import verified
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.stores.base import Store

_TIMEOUT = 10.0


def take(
    client: Client,
    store: Store,
    now: Callable[[], float],
    *,
    generation: int,
    label: str,
    lineage: str,
) -> Backup:
    """Stream a snapshot to the store, and read it back."""
    # Read the index first, so that every entry up to it is older than the backup's time.
    index = client.status(_TIMEOUT).applied
    started = int(now())
    # A member that is cut off would put old data under a new date.
    if not client.has_quorum(_TIMEOUT):
        raise EtcdError("this member has no quorum, so its data may be stale")
    status = client.status(_TIMEOUT)
    if {(status.member_id, "CORRUPT"), (0, "CORRUPT")} & set(status.alarms):
        raise EtcdError("etcd's CORRUPT alarm puts this member's data in doubt")
    # During a downgrade the data is in the older version's format, so the backup names that one.
    version = status.storage_version if status.downgrade_to else status.version
    backup = Backup(generation, status.revision, started, version, label, 0, lineage, index)
    if Backup.parse(backup.key) != backup:
        raise EtcdError(f"{backup.key} is not a name under which a backup would be found")
    return dataclasses.replace(backup, size=put(store, backup.key, client.snapshot()))


def put(store: Store, key: str, snapshot: Iterable[bytes]) -> int:
    """Store a snapshot, read it back, and return its size.

    Raises `Damaged` if its hash is wrong as it arrives, which aborts the upload, or as it is read
    back, which deletes it.
    """
    store.upload(key, verified(snapshot))
    try:
        return sum(map(len, verified(store.download(key))))
    except Damaged:
        store.delete(key)
        raise Damaged(f"the store did not give back {key} as it was written") from None
