"""Reading objects back from a store, to find damage before a restore needs them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.listing import Versions
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.errors import Damaged, PlatformError
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.stores.base import Store

_AGAIN = 86400.0
"""Seconds after which an object is read again, though the listing shows no change."""


class Auditor:
    """It reads what the newest restore needs, and any other object that has been written over."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._first_seen: Versions = {}
        self._read: dict[str, tuple[str, float, Flaw | None]] = {}
        """By key: the version that was read, when, and what was wrong with it."""

    def audit(self, catalog: Catalog, versions: Versions) -> tuple[Flaw, ...]:
        """All that is wrong with the objects of this listing."""
        self._first_seen = {key: self._first_seen.get(key, it) for key, it in versions.items()}
        self._read = {
            key: read
            for key, read in self._read.items()
            if versions.get(key) == read[0] and (read[2] or time.monotonic() - read[1] < _AGAIN)
        }
        tried = set(self._read)
        # Damage changes the plan, and so what is needed.
        while due := set(self._wanted(catalog.knowing(self.flaws), versions)) - tried:
            tried |= due
            for key in sorted(due):
                with contextlib.suppress(PlatformError):  # It may have been merged or pruned.
                    self._read[key] = versions[key], time.monotonic(), self._flaw_in(key)
        return self.flaws

    @property
    def flaws(self) -> tuple[Flaw, ...]:
        return tuple(sorted(flaw for _, _, flaw in self._read.values() if flaw))

    def _wanted(self, catalog: Catalog, versions: Versions) -> Iterator[str]:
        plan = catalog.plan()
        keys = [*(backup.key for backup in catalog.backups), *(c.key for c in catalog.chunks)]
        yield from (key for key in keys if versions[key] != self._first_seen[key])
        yield from (backup.key for backup in filter(None, [catalog.last_backup]))
        if isinstance(plan, Plan):
            yield from filter(None, [plan.origin.key, *(chunk.key for chunk in plan.chunks)])

    def _flaw_in(self, key: str) -> Flaw | None:
        chunk = Chunk.parse(key)
        try:
            for _ in (
                chunks.read(self._store, chunk)
                if chunk
                else snapshot.verified(self._store.download(key))
            ):
                pass
        except chunks.DamagedChunk as error:
            return error.flaw
        except Damaged:
            return Flaw(key, f"{key} is damaged")
        return None
