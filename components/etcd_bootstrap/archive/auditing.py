"""Reading objects back from a store, to find damage before a restore needs them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.listing import Versions
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.errors import Damaged, PlatformError
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.flaw import Flaw

_REREAD_AFTER = 86400.0
"""Seconds after which a sound object is read again, though the listing shows no change."""


class _Result(NamedTuple):
    """What reading one version of an object showed."""

    version: str
    read_at: float
    flaw: Flaw | None


class Auditor:
    """Reads the last backup, what a restore of the newest data needs, and anything overwritten."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._first_seen: Versions = {}
        """The version that each object had when it was first listed, by key."""
        self._results: dict[str, _Result] = {}
        """The last result for each object, by key."""

    def audit(self, catalog: Catalog, versions: Versions) -> tuple[Flaw, ...]:
        """Read the objects that are due, and return every flaw known in those of this listing."""
        self._first_seen = {
            key: self._first_seen.get(key, version) for key, version in versions.items()
        }
        self._results = {
            key: result
            for key, result in self._results.items()
            if versions.get(key) == result.version
            and (result.flaw or time.monotonic() - result.read_at < _REREAD_AFTER)
        }
        tried = set(self._results)
        # Finding damage changes the plan, and the new plan may need objects that are still unread.
        while due := set(self._keys_to_read(catalog.with_findings(self.flaws), versions)) - tried:
            tried |= due
            for key in sorted(due):
                with contextlib.suppress(PlatformError):  # It may have been merged or pruned.
                    self._results[key] = _Result(
                        versions[key], time.monotonic(), self._flaw_in(key)
                    )
        return self.flaws

    @property
    def flaws(self) -> tuple[Flaw, ...]:
        return tuple(sorted(result.flaw for result in self._results.values() if result.flaw))

    def _keys_to_read(self, catalog: Catalog, versions: Versions) -> Iterator[str]:
        plan = catalog.plan()
        keys = [*(backup.key for backup in catalog.backups), *(c.key for c in catalog.chunks)]
        yield from (key for key in keys if versions[key] != self._first_seen[key])
        yield from (backup.key for backup in filter(None, [catalog.last_backup]))
        if isinstance(plan, Plan):
            yield from filter(None, [plan.origin.key, *(chunk.key for chunk in plan.chunks)])

    def _flaw_in(self, key: str) -> Flaw | None:
        chunk = Chunk.parse(key)
        try:
            pieces = (
                chunks.read(self._archive, chunk)
                if chunk
                else snapshot.verified(self._archive.read(key))
            )
            for _ in pieces:  # Reading to the end is what checks the hashes.
                pass
        except chunks.DamagedChunk as error:
            return error.flaw
        except Damaged:
            return Flaw(key, f"{key} is damaged")
        return None
