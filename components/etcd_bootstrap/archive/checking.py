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
    """Its message is a clause that says how."""


def compare(replayer: Replayer, checkpoint: Checkpoint) -> bool:
    """Whether the keys could be compared, and are the same. Raises `Differs`.

    The database may have gone past the checkpoint, unless that has digests of leases or users.
    """
    found, at = replayer.contents(), f"at revision {checkpoint.revision}"
    if checkpoint.leases not in ("", found.lease_digest(checkpoint.shortest_lease)):
        raise Differs(f"its leases {at} are not those that the cluster had")
    if checkpoint.users not in ("", found.users):
        raise Differs(f"its users and roles {at} are not those that the cluster had")
    # A hash covers the history since the last compaction, as one minor version computes it.
    if (found.compacted, replayer.series) != (checkpoint.compacted, checkpoint.series):
        return False
    if found.compacted == checkpoint.revision < found.revision:
        return False
    own = replayer.hash(checkpoint.revision)
    if own.is_of(checkpoint.revision, checkpoint.compacted) and own.value != checkpoint.hash:
        raise Differs(f"its hash {at} is {own.value}, and the cluster had {checkpoint.hash}")
    return own.value == checkpoint.hash


def keys_only(checkpoint: Checkpoint) -> Checkpoint:
    return replace(checkpoint, leases="", users="")


def survivor(
    tools: Path,
    database: Path,
    log: Path,
    index: int,
    checkpoints: Sequence[Checkpoint],
    scratch: Path,
) -> None:
    """Raises `Differs` if a stopped member's data is not the cluster's.

    The database holds the member's `log` up to `index`, which is 0 if that is not known.
    """
    try:
        with replay.replaying(tools, database, scratch, snapshot.has_hash(database)) as replayer:
            revision = replayer.revision()
            for one in checkpoints if index else ():
                # No entry raises the revision by more than one.
                more = revision - one.revision
                if not min(0, index - one.index) <= more <= max(0, index - one.index):
                    raise Differs(
                        f"it has revision {revision} at entry {index}, and the cluster had "
                        f"revision {one.revision} at entry {one.index}"
                    )
            for one in reversed([one for one in checkpoints if one.revision <= revision]):
                if compare(replayer, _still_true(one, log, index)):
                    return
    except Damaged as error:
        raise Differs(str(error)) from None


def _still_true(checkpoint: Checkpoint, log: Path, index: int) -> Checkpoint:
    """Without the digests that the entries after it, up to the index, may have changed."""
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
