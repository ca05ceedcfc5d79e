"""Listing a store into a catalog.

A busy cluster deletes two recent chunks a second, and a versioned bucket keeps a marker for each,
which a listing must pass. But recent names sort in the log's order, and are merged in that order.
So the recent folders are listed only from where the merged log ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Union

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats import documents, store_keys
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.store_keys import BACKUPS, PROOF
from etcd_bootstrap.stores.base import Entry, Store

Versions = Mapping[str, str]
"""Each object's `Entry.version`, by its key."""
Item = Union[Chunk, Checkpoint]


def read(store: Store, record: Record | None, lineage: str = "") -> Catalog:
    """List the store. The catalog is of `lineage` if given, or else as `ownership.lineage` says."""
    backups = list_backups(store)
    lineage = lineage or ownership.lineage(record, backups)
    return Catalog.of(lineage, record, backups, list_log(store, lineage, record, backups))


def read_with_versions(
    store: Store, lineage: str, record: Record | None
) -> tuple[Catalog, Versions]:
    """List the store once, and return each object's version too.

    Unlike `read`, it does not allow for a merge during the listing. It is for the agent that does
    the merging, and so knows that none is under way.
    """
    backups, merged = store.entries(BACKUPS), store.entries(store_keys.merged_log(lineage))
    log = [*merged, *_recent(store, lineage, _before(record, parsed(merged)))]
    versions = {entry.key: entry.version for entry in (*backups, *log)}
    return Catalog.of(lineage, record, _backups(backups), parsed(log)), versions


def list_backups(store: Store) -> list[Backup]:
    """Return every backup in the store, from the oldest data to the newest."""
    return _backups(store.entries(BACKUPS))


def list_log(
    store: Store, lineage: str, record: Record | None = None, backups: Iterable[Backup] = ()
) -> list[Item]:
    """Return the chunks and checkpoints, even while an agent merges them.

    If the newest of `backups` does not lead to the log's end, it looks again, and everywhere.
    """
    if not lineage:
        return []
    folder = store_keys.merged_log(lineage)
    merged = parsed(store.entries(folder))
    known = _before(record, merged)
    recent = parsed(_recent(store, lineage, known))
    # What has left the recent folders since the first listing is now at the merged log's end.
    moved = parsed(store.entries(folder, after=folder + merged_end(known, Chunk)))
    found = list({*merged, *recent, *moved})
    newest = Catalog.of(lineage, record, list(backups), found).plan()
    if isinstance(newest, Plan) and newest.lacking:
        # A listing of several pages can miss chunks that are merged meanwhile. And a damaged chunk
        # stays in the recent folder while the merged log grows past it.
        reached = [c for c in known if _place(c) <= (newest.end.generation, newest.end.index)]
        return parsed([*_recent(store, lineage, reached), *store.entries(folder)])
    return found


def merged_end(log: Iterable[Item], kind: type[Item]) -> str:
    """Return text that sorts just after the name of the last merged chunk, or checkpoint."""
    merged = (item for item in log if isinstance(item, kind) and item.format > 1)
    end = max((_place(item) for item in merged if not item.recent), default=(0, 0))
    return f"{store_keys.place_in_log(*end)}~"


def read_proof(store: Store, lineage: str) -> Proof:
    """Return the results of this cluster's drills, or a blank `Proof` if the store has none."""
    stored = store.read(PROOF)
    proof = documents.load_or_none(Proof, stored.data if stored else None)
    return proof if proof and proof.lineage == lineage else Proof(lineage)


def parsed(entries: Iterable[Entry]) -> list[Item]:
    """Return the chunks and checkpoints among the entries."""
    items = (Chunk.parse(e.key, e.size) or Checkpoint.parse(e.key) for e in entries)
    return [item for item in items if item]


def recent_folders(lineage: str) -> dict[type[Item], str]:
    return {
        Chunk: store_keys.recent_chunks(lineage),
        Checkpoint: store_keys.recent_checkpoints(lineage),
    }


def _recent(store: Store, lineage: str, merged: list[Item]) -> list[Entry]:
    return [
        entry
        for kind, folder in recent_folders(lineage).items()
        for entry in store.entries(folder, after=folder + merged_end(merged, kind))
    ]


def _before(record: Record | None, log: list[Item]) -> list[Item]:
    """Leave out what claims a later generation than the record's, which would hide today's log."""
    return [item for item in log if record is None or item.generation <= record.generation]


def _place(item: Item) -> tuple[int, int]:
    return item.generation, item.last if isinstance(item, Chunk) else item.index


def _backups(entries: list[Entry]) -> list[Backup]:
    return sorted(filter(None, (Backup.parse(entry.key, entry.size) for entry in entries)))
