"""Listing a store into a catalog."""

from __future__ import annotations

from collections.abc import Mapping

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.store_keys import BACKUPS, LOG, PROOF
from etcd_bootstrap.stores.base import Entry, Store

Versions = Mapping[str, str]
"""Each object's `Entry.version`, by its key."""


def read(store: Store, record: Record | None, lineage: str = "") -> Catalog:
    """List the store. The catalog is of `lineage` if given, or else as `ownership.lineage` says."""
    backups = list_backups(store)
    lineage = lineage or ownership.lineage(record, backups)
    catalog = Catalog.of(lineage, record, backups, list_log(store, lineage))
    newest = catalog.plan()
    if isinstance(newest, Plan) and newest.lacking:
        # A listing of several pages can miss chunks that are merged meanwhile.
        return Catalog.of(lineage, record, backups, list_log(store, lineage))
    return catalog


def read_with_versions(
    store: Store, lineage: str, record: Record | None
) -> tuple[Catalog, Versions]:
    """List the store once, and return each object's version too.

    Unlike `read`, it does not allow for a merge during the listing. It is for the agent that does
    the merging, and so knows that none is under way.
    """
    backups, log = store.entries(BACKUPS), store.entries(f"{LOG}{lineage}/")
    versions = {entry.key: entry.version for entry in (*backups, *log)}
    return Catalog.of(lineage, record, _backups(backups), _log(log)), versions


def list_backups(store: Store) -> list[Backup]:
    """Return every backup in the store, from the oldest data to the newest."""
    return _backups(store.entries(BACKUPS))


def list_log(store: Store, lineage: str) -> list[Chunk | Checkpoint]:
    return _log(store.entries(f"{LOG}{lineage}/")) if lineage else []


def read_proof(store: Store, lineage: str) -> Proof:
    """Return the results of this cluster's drills, or a blank `Proof` if the store has none."""
    stored = store.read(PROOF)
    proof = documents.load_or_none(Proof, stored.data if stored else None)
    return proof if proof and proof.lineage == lineage else Proof(lineage)


def _backups(entries: list[Entry]) -> list[Backup]:
    return sorted(filter(None, (Backup.parse(entry.key, entry.size) for entry in entries)))


def _log(entries: list[Entry]) -> list[Chunk | Checkpoint]:
    parsed = (Chunk.parse(e.key, e.size) or Checkpoint.parse(e.key) for e in entries)
    return [item for item in parsed if item]
