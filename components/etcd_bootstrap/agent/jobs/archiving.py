"""The jobs that look after the store's snapshots and log. `rules.duties` says when each runs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace

from etcd_bootstrap.agent.archives import Archives
from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.archive import listing, merging, retention, taking
from etcd_bootstrap.archive.auditing import Auditor
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.archive.copying import Copy
from etcd_bootstrap.formats.backup import Backup, tag
from etcd_bootstrap.formats.encoding import key_id_in
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.store_keys import SET_ASIDE
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model import jobs
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import encoding


class Archiving:
    def __init__(
        self,
        archives: Archives,
        etcd: OwnEtcd,
        clock: Timekeeper,
        require_agreement: Callable[[View], None],
    ) -> None:
        """`require_agreement` raises if the other members contradict this member's data."""
        self._archives, self._archive, self._store = archives, archives.own, archives.own.store
        self._etcd, self._clock = etcd, clock
        self._require_agreement = require_agreement
        self._one_snapshot = threading.Lock()
        self._auditor = Auditor(archives.own)
        self._copy: Copy | None = None
        self._copy_of = "", "", False
        """The URL, the lineage and the kind of credentials for which `_copy` was made."""

    def inspect(self, duty: jobs.Inspect, view: View) -> jobs.Inspection:
        assert view.me.identity
        lineage, generation = tag(view.me.identity.lineage), view.me.identity.generation
        proof = listing.read_proof(self._store, lineage)
        catalog, versions = listing.read_with_versions(self._store, lineage, view.record)
        set_aside = self._store.entries(SET_ASIDE) if duty.set_aside_too else []
        keys = frozenset(key_id_in(entry.key) for entry in set_aside)
        found = inspecting.conclude(duty, generation, catalog, versions, proof)
        return replace(found, set_aside_keys=keys)

    def try_keys(self, duty: jobs.TryKeys, _: View) -> tuple[str, ...]:
        for key_id in duty.key_ids:
            self._archive.keyring.try_out(key_id)
        return duty.key_ids

    def audit(self, duty: jobs.Audit, _: View) -> tuple[Flaw, ...]:
        return self._auditor.audit(duty.inspection.catalog, duty.inspection.versions)

    def merge(self, duty: jobs.Merge, view: View) -> tuple[Flaw, ...]:
        """Merge chunks and thin checkpoints. Return the flaws found so far in listed chunks."""
        catalog, now = duty.catalog.opened_by(view.settings.backups.key_ids), self._clock.now()
        listed = {chunk.key for chunk in catalog.chunks}
        flaws = tuple(flaw for flaw in view.job(jobs.Merge).result or () if flaw.key in listed)
        merging.thin(self._archive, catalog.checkpoints, now)
        try:
            sound = (chunk for chunk in catalog.chunks if chunk.key not in catalog.damaged)
            merging.merge(self._archive, sound, now, encoding.in_force(view))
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
                self._archive,
                self._clock.now,
                generation=generation,
                label=duty.label,
                lineage=lineage,
                encoding=encoding.in_force(view),
            )

    def prune(self, duty: jobs.Prune, view: View) -> None:
        archive, policy, now = self._archive, view.settings.backups, view.now
        archive.delete(sorted(retention.keys_to_delete(duty.catalog, policy, now, duty.good)))
        archive.delete(retention.set_aside_to_delete(self._store.entries(SET_ASIDE), policy, now))
        merging.sweep(archive, duty.catalog, now - policy.window)

    def copy(self, duty: jobs.CopyToSecondStore, view: View) -> jobs.Copied:
        assert view.me.identity
        lineage, began = tag(view.me.identity.lineage), self._clock.now()
        wanted = duty.url, lineage, self._archives.has_copy_credentials
        if self._copy is None or self._copy_of != wanted:
            self._copy = Copy(self._archive, self._archives.second(duty.url), lineage)
            self._copy_of = wanted
        now = began if duty.may_prune else None
        caught_up = self._copy.catch_up(view.settings.backups, now, encoding.in_force(view))
        return jobs.Copied(began if caught_up else 0.0, self._copy.key_ids)
