"""The jobs that look after the store's snapshots and log. `rules.duties` says when each runs."""

from __future__ import annotations

import threading
from collections.abc import Callable

from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive import listing, merging, retention, taking
from etcd_bootstrap.archive.auditing import Auditor
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.archive.copying import Copy
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model import jobs
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.stores.base import Store


class Archiving:
    def __init__(
        self,
        platform: Platform,
        store: Store,
        etcd: OwnEtcd,
        clock: Timekeeper,
        require_agreement: Callable[[View], None],
    ) -> None:
        """`require_agreement` raises if the other members contradict this member's data."""
        self._platform, self._store, self._etcd, self._clock = platform, store, etcd, clock
        self._require_agreement = require_agreement
        self._one_snapshot = threading.Lock()
        self._auditor = Auditor(store)
        self._copy: Copy | None = None
        self._copy_of = "", ""
        """The URL and the lineage for which `_copy` was made."""

    def inspect(self, duty: jobs.Inspect, view: View) -> jobs.Inspection:
        assert view.me.identity
        lineage, generation = tag(view.me.identity.lineage), view.me.identity.generation
        proof = listing.read_proof(self._store, lineage)
        catalog, versions = listing.read_with_versions(self._store, lineage, view.record)
        return inspecting.conclude(duty, generation, catalog, versions, proof)

    def audit(self, duty: jobs.Audit, _: View) -> tuple[Flaw, ...]:
        return self._auditor.audit(duty.inspection.catalog, duty.inspection.versions)

    def merge(self, duty: jobs.Merge, view: View) -> tuple[Flaw, ...]:
        """Merge chunks and thin checkpoints. Return the flaws found so far in listed chunks."""
        catalog, now = duty.catalog, self._clock.now()
        listed = {chunk.key for chunk in catalog.chunks}
        flaws = tuple(flaw for flaw in view.job(jobs.Merge).result or () if flaw.key in listed)
        merging.thin(self._store, catalog.checkpoints, now)
        try:
            sound = (chunk for chunk in catalog.chunks if chunk.key not in catalog.damaged)
            merging.merge(self._store, sound, now)
        except DamagedChunk as error:
            return (*flaws, error.flaw)
        return flaws

    def take_snapshot(self, duty: jobs.TakeSnapshot, view: View) -> Backup:
        assert view.me.identity
        generation, lineage = view.me.identity.generation, tag(view.me.identity.lineage)
        with self._one_snapshot:
            self._require_agreement(view)
            return taking.take(
                self._etcd.client,
                self._store,
                self._clock.now,
                generation=generation,
                label=duty.label,
                lineage=lineage,
            )

    def prune(self, duty: jobs.Prune, view: View) -> None:
        for key in sorted(
            retention.keys_to_delete(duty.catalog, view.settings.backups, view.now, duty.good)
        ):
            self._store.delete(key)

    def copy(self, duty: jobs.CopyToSecondStore, view: View) -> float | None:
        """Copy to the second store.

        Returns the time as of which that store has everything, or None if more is left to copy.
        """
        assert view.me.identity
        if duty.url.partition("?")[0] == self._platform.boot.store.partition("?")[0]:
            raise AgentError("it is the cluster's own store: give another")
        lineage = tag(view.me.identity.lineage)
        began = self._clock.now()
        if self._copy is None or self._copy_of != (duty.url, lineage):
            self._copy = Copy(self._store, self._platform.open_store(duty.url), lineage)
            self._copy_of = duty.url, lineage
        caught_up = self._copy.catch_up(view.settings.backups, began if duty.may_prune else None)
        return began if caught_up else None
