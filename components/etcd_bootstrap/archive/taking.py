"""Taking a snapshot, and putting one in a store."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import Damaged, EtcdError, PlatformError
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.etcd.files.snapshot import verified
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.encoding import Encoding

_TIMEOUT = 10.0


def take(
    client: Client,
    archive: Archive,
    now: Callable[[], float],
    *,
    generation: int,
    label: str,
    lineage: str,
    encoding: Encoding,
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
    backup = backup.stored_as(encoding, status.db_size)
    if Backup.parse(backup.key) != backup:
        raise EtcdError(f"{backup.key} is not a name under which a backup would be found")
    return dataclasses.replace(backup, size=put(archive, backup.key, client.snapshot()))


def put(archive: Archive, key: str, snapshot: Iterable[bytes]) -> int:
    """Store a snapshot, read it back, and return the bytes that it takes in the store.

    Raises `Damaged` if its hash is wrong as it arrives, which aborts the upload, or as it is read
    back, which deletes it.
    """
    size = archive.write(key, verified(snapshot))
    if not is_sound(archive.read(key)):
        archive.delete([key])
        raise Damaged(f"the store did not give back {key} as it was written")
    return size


def copy(source: Archive, key: str, target: Archive, copy_key: str) -> None:
    """Copy a snapshot to another store, and read it back. Raises `Damaged` if the original is.

    The original is read through first, since a locked target could never get rid of a bad copy.
    """
    if not is_sound(source.read(key)):
        raise Damaged(f"{key} is damaged")
    if copy_key == key:
        target.store.upload(key, source.store.download(key))
    else:
        target.write(copy_key, source.read(key))
    if not is_sound(target.read(copy_key)):
        target.delete([copy_key])
        raise PlatformError(f"it did not give back {copy_key} as that was written")


def is_sound(snapshot: Iterable[bytes]) -> bool:
    try:
        for _ in verified(snapshot):
            pass
    except Damaged:
        return False
    return True
