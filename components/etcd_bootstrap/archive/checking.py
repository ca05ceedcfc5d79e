"""Comparing a database, in a replaying etcd, with what the cluster recorded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import replay, requests, snapshot, wal
from etcd_bootstrap.etcd.files.replay import Replayer
from etcd_bootstrap.formats.checkpoint import Checkpoint


class Differs(Exception):
    """The database is not what the cluster had. The message is a clause that says how."""


def compare(replayer: Replayer, checkpoint: Checkpoint) -> bool:
    """Return True if the keys match the checkpoint, and False if they cannot be compared.

    Raises `Differs` if the keys, leases or users differ. The database may be past the checkpoint
    only if the checkpoint has no digests of leases or users.
    """
    found = replayer.contents()
    at = f"at revision {checkpoint.revision}"
    if checkpoint.leases not in ("", found.lease_digest(checkpoint.shortest_lease)):
        raise Differs(f"its leases {at} are not those that the cluster had")
    if checkpoint.users not in ("", found.users):
        raise Differs(f"its users and roles {at} are not those that the cluster had")
    # A hash covers the history since the last compaction, as one minor version computes it.
    if (found.compacted, replayer.series) != (checkpoint.compacted, checkpoint.series):
        return False
    if found.compacted == checkpoint.revision < found.revision:
        return False
    own = (replayer.hash_from_file if checkpoint.from_file else replayer.hash)(checkpoint.revision)
    if own is None:
        return False
    if own.is_of(checkpoint.revision, checkpoint.compacted) and own.value != checkpoint.hash:
        raise Differs(f"its hash {at} is {own.value}, and the cluster had {checkpoint.hash}")
    return own.value == checkpoint.hash


def keys_only(checkpoint: Checkpoint) -> Checkpoint:
    return replace(checkpoint, leases="", users="")


def check_survivor(
    tools: Path,
    database: Path,
    log: Path,
    index: int,
    checkpoints: Sequence[Checkpoint],
    scratch: Path,
) -> None:
    """Check a stopped member's data against the checkpoints, and raise `Differs` if it is wrong.

    The database holds the member's `log` up to `index`, which is 0 if that is not known.
    """
    try:
        with replay.replaying(tools, database, scratch, snapshot.has_hash(database)) as replayer:
            revision = replayer.revision()
            for checkpoint in checkpoints if index else ():
                # No entry raises the revision by more than one.
                revisions_ahead = revision - checkpoint.revision
                entries_ahead = index - checkpoint.index
                if not min(0, entries_ahead) <= revisions_ahead <= max(0, entries_ahead):
                    raise Differs(
                        f"it has revision {revision} at entry {index}, and the cluster had "
                        f"revision {checkpoint.revision} at entry {checkpoint.index}"
                    )
            for checkpoint in reversed([c for c in checkpoints if c.revision <= revision]):
                if compare(replayer, _without_stale_digests(checkpoint, log, index)):
                    return
    except Damaged as error:
        raise Differs(str(error)) from None


def _without_stale_digests(checkpoint: Checkpoint, log: Path, index: int) -> Checkpoint:
    """Return the checkpoint without the digests that entries up to `index` may have changed."""
    # Before 3.5 a database can hold leases from beyond its index.
    if index < checkpoint.index or versions.minor(f"{checkpoint.series}.0") < (3, 5):
        return keys_only(checkpoint)
    try:
        for entry in filter(requests.changes_data, wal.Tail(log, checkpoint.index).entries(index)):
            if requests.changes_leases(entry):
                checkpoint = replace(checkpoint, leases="")
            if requests.changes_users(entry):
                checkpoint = replace(checkpoint, users="")
    except Damaged:
        return keys_only(checkpoint)
    return checkpoint
