"""Carrying out the planner's actions. Nothing here decides anything."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from etcd_bootstrap.agent.act import calls, salvage, staging, upgrade
from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.instructions import InstructionSource
from etcd_bootstrap.agent.observe.observer import Observer
from etcd_bootstrap.agent.observe.old_members import OldMembers
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.agent.runner import Work
from etcd_bootstrap.archive import checking, rebuilding, taking
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd import flags, install
from etcd_bootstrap.etcd.files import contents, received, replay, snapshot
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.host import files
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model import actions as a
from etcd_bootstrap.rules.model.jobs import TakeSnapshot
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, encoding


class Actor:
    def __init__(
        self,
        platform: Platform,
        archive: Archive | None,
        source: InstructionSource,
        data_dir: DataDir,
        etcd: OwnEtcd,
        old: OldMembers,
        observer: Observer,
        take_snapshot: Work | None,
    ) -> None:
        self._platform = platform
        self._archive = archive
        self._source = source
        self._data_dir = data_dir
        self._etcd, self._old = etcd, old
        self._observer = observer
        self._binaries = Path(platform.boot.binaries)
        self._handlers: dict[type[a.Action], Callable[[Any, View], object]] = {
            a.WriteRecord: lambda action, _: observer.records.write(action.record),
            a.AdoptCopies: self._adopt_copies,
            a.SaveDiskState: self._save_disk_state,
            a.Start: self._start,
            a.Stop: lambda *_: etcd.process.stop(),
            a.Restart: lambda *_: etcd.process.stop(),
            a.StopFrozen: lambda *_: etcd.process.stop(),
            a.SetAside: lambda *_: data_dir.set_aside(),
            a.Fence: self._fence,
            a.Salvage: self._salvage,
            a.Replay: self._replay,
            a.CheckOwnData: self._check_own_data,
            a.StopDiverged: self._stop_diverged,
            a.StoreDivergedData: self._store_diverged_data,
            a.Prepare: self._prepare,
            a.Activate: lambda *_: data_dir.activate(),
            **dict.fromkeys(calls.KINDS, lambda action, _: calls.make(action, etcd.client)),
            a.AtOldMember: self._call_old_member,
            a.Downgrade: lambda action, _: etcd.client.downgrade(action.series),
            a.Install: lambda action, view: self._tools(action.version, view),
            a.StartTrial: self._start_trial,
            a.BackUp: lambda action, view: (
                take_snapshot and take_snapshot(TakeSnapshot(action.label), view)
            ),
            a.StoreOwnData: self._store_own_data,
            a.UpgradeAgent: lambda action, view: upgrade.change_to(action.sha256, platform, view),
            a.Replace: lambda action, view: platform.replace(view.settings, action.machine),
            a.Release: lambda action, view: platform.release(view.settings, action.machine),
            a.Compact: lambda action, _: etcd.client.compact(action.revision),
            a.Defragment: self._defragment,
            a.Disarm: lambda action, _: etcd.client.disarm(action.member_id, action.alarm),
        }

    def act(self, action: a.Action, view: View) -> None:
        self._handlers[type(action)](action, view)

    def _tools(self, version: str, view: View) -> Path:
        """Return the folder with that version of etcd, and install it first if need be."""
        downloads, fetch = view.settings.downloads, self._platform.download
        return install.install(version, self._binaries, downloads, fetch, self._platform.releases)

    def _call_old_member(self, action: a.AtOldMember, _view: View) -> None:
        with self._old.client(action.url) as client:
            calls.make(action.call, client)

    def _adopt_copies(self, action: a.AdoptCopies, view: View) -> None:
        self._observer.records.learn(action.record)
        if action.orders != view.orders:
            self._source.keep_orders(action.orders)

    def _save_disk_state(self, action: a.SaveDiskState, _view: View) -> None:
        self._data_dir.note(action.disk_state)
        self._source.write_revoked()

    def _start(self, action: a.Start, view: View) -> None:
        tools, process = self._tools(action.config.version, view), self._etcd.process
        assert self._source.contexts and self._source.latest
        self._source.write_revoked()
        if not process.running():
            received.finish_installing(self._data_dir.database)
        if process.owner:
            files.give_to(self._data_dir.path, process.owner)
            self._link_current(tools)
        arguments = flags.arguments(
            config=action.config,
            me=view.me.machine,
            listen=self._platform.listen_hosts(view.me.machine),
            data_dir=self._data_dir.path,
            tls=self._source.tls,
            peer_name=self._source.contexts.peer_name,
            initial_cluster=action.initial_cluster,
            token=action.token,
            new=action.new,
            check_at_start=agreement.checks_at_start(view),
            signs_tokens=bool(self._source.latest.keys.token_key),
        )
        process.start(tools / "etcd", arguments)

    def _link_current(self, tools: Path) -> None:
        """Point the link `current` at this version. The machine's `etcdctl` follows that link."""
        link = self._binaries / ".current"
        with contextlib.suppress(OSError):
            link.unlink(missing_ok=True)
            link.symlink_to(tools.name)
            link.replace(self._binaries / "current")

    def _fence(self, action: a.Fence, view: View) -> None:
        disk_state = view.me.disk_state
        revision, log = None, None
        assert disk_state
        self._etcd.process.stop()
        if disk_state.identity and disk_state.fenced >= disk_state.identity.generation:
            # It is fenced already, so the data that it offers has not changed.
            self._data_dir.note(replace(disk_state, fenced=action.generation))
            return
        if disk_state.config and self._data_dir.database.exists():
            with contextlib.suppress(Damaged):
                tools = self._tools(disk_state.config.version, view)
                revision = snapshot.revision(tools, self._data_dir.database)
        if (
            revision
            and disk_state.identity
            and view.record
            and disk_state.identity.token == view.record.token
        ):
            log, has_tail = salvage.inspect(self._data_dir, revision)
            if has_tail:  # `Salvage` applies those writes, and then completes the fence.
                self._data_dir.note(replace(disk_state, log=log))
                return
        self._data_dir.note(
            replace(disk_state, fenced=action.generation, revision=revision, log=log)
        )

    def _salvage(self, action: a.Salvage, view: View) -> None:
        disk_state = view.me.disk_state
        assert disk_state and disk_state.config and disk_state.log
        tools = self._tools(disk_state.config.version, view)
        revision, log = salvage.replay(self._data_dir, tools, disk_state.log, action.doubt)
        self._data_dir.note(
            replace(disk_state, fenced=action.generation, revision=revision, log=log)
        )

    def _replay(self, action: a.Replay, view: View) -> None:
        archive, file = self._archive, self._data_dir.rebuilt
        assert archive and view.record
        preferred = view.record.config.version, *sorted(view.installed)

        def tools(written_by: str) -> Path:
            return self._tools(rebuilding.version_for(written_by, preferred), view)

        try:
            outcome = rebuilding.run(action.plan, archive, tools, file)
            if isinstance(outcome, rebuilding.LocalFault):
                raise AgentError(outcome.reason)
            if isinstance(outcome, rebuilding.BadData):
                self._observer.flaws.add(outcome.flaw)
            done = outcome.good if isinstance(outcome, rebuilding.BadData) else outcome
            if done:
                # Each attempt needs another name, since the last one is known as damaged.
                name = replace(done.backup, time=done.backup.time - action.attempt)
                self._store_as(name, file, view)
        finally:
            rebuilding.discard(file)

    def _check_own_data(self, action: a.CheckOwnData, view: View) -> None:
        disk_state, data_dir = view.me.disk_state, self._data_dir
        assert disk_state and disk_state.config
        tools = self._tools(disk_state.config.version, view)
        index = disk_state.log.index if disk_state.log else 0
        database = data_dir.offered(disk_state)
        try:
            checking.check_survivor(
                tools, database, data_dir.log, index, action.checkpoints, data_dir.rebuilt
            )
        except checking.Differs as error:
            reason = f"the data of {view.me.name} is not the cluster's: {error}"
            self._observer.flaws.add(Flaw(action.source_id, reason))
        self._observer.checked = action.source_id

    def _stop_diverged(self, action: a.StopDiverged, view: View) -> None:
        assert view.me.disk_state
        self._etcd.process.stop()
        divergence = action.divergence
        with contextlib.suppress(AgentError, OSError):
            divergence = replace(divergence, reached=contents.revision(self._data_dir.database))
        self._data_dir.note(replace(view.me.disk_state, diverged=divergence))

    def _store_diverged_data(self, action: a.StoreDivergedData, view: View) -> None:
        disk_state = view.me.disk_state
        assert self._archive and disk_state and disk_state.diverged
        taking.put(self._archive, action.key, snapshot.of_database(self._data_dir.database))
        self._data_dir.note(
            replace(disk_state, diverged=replace(disk_state.diverged, copy=action.key))
        )

    def _prepare(self, action: a.Prepare, view: View) -> None:
        start_plan, contexts = action.start_plan, self._source.contexts
        source, tools = start_plan.source, self._tools(start_plan.config.version, view)

        def fill(target: Path) -> None:
            if source and contexts:
                file = staging.fetch(source, view, self._data_dir, self._archive, contexts)
                staging.restore(start_plan, file, view, tools, target)
            elif start_plan.blank:
                replay.empty_database(tools, self._data_dir.incoming)
                staging.restore(start_plan, self._data_dir.incoming, view, tools, target)

        try:
            self._data_dir.stage(action.disk_state, fill)
        except Damaged as error:
            if source:
                self._observer.flaws.add(Flaw(source.id, f"{source.id} is damaged: {error}"))
            raise
        finally:
            self._data_dir.incoming.unlink(missing_ok=True)

    def _store_own_data(self, action: a.StoreOwnData, view: View) -> None:
        assert view.me.disk_state
        backup = replace(action.backup, time=action.backup.time or int(view.now))
        self._store_as(backup, self._data_dir.offered(view.me.disk_state), view)

    def _store_as(self, backup: Backup, database: Path, view: View) -> None:
        assert self._archive
        key = backup.stored_as(encoding.in_force(view), database.stat().st_size).key
        taking.put(self._archive, key, snapshot.of_database(database))

    def _start_trial(self, action: a.StartTrial, view: View) -> None:
        assert view.me.disk_state
        # Stop first, so that a running etcd always has the config that the disk state names.
        self._etcd.process.stop()
        self._data_dir.note(replace(view.me.disk_state, trial=action.config))

    def _defragment(self, action: a.Defragment, view: View) -> None:
        if action.online:
            self._etcd.client.defragment()
            return
        assert view.me.identity
        self._etcd.process.stop()
        snapshot.defragment(self._tools(view.me.identity.config.version, view), self._data_dir.path)
