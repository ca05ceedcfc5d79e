"""The promises, checked against what is true and not against what any agent believes."""

from __future__ import annotations

import contextlib

from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.backup import REPLACED, Backup
from etcd_bootstrap.formats.orders import NEWEST
from etcd_bootstrap.formats.record import Role
from etcd_bootstrap.formats.takeover import Stage
from etcd_bootstrap.rules.model import actions
from etcd_bootstrap.rules.record_copies import supersedes
from etcd_bootstrap.rules.upkeep.encoding import is_pending
from etcd_bootstrap.rules.upkeep.new_agent import HUNG
from tests.support.simulation import archive


class Broken(AssertionError):
    pass


class NotPromised(Exception):
    """The seed has done what the limits of the promises forbid, so it proves nothing further."""


def require(condition, promise):
    if not condition:
        raise Broken(promise)


class Promises:
    def __init__(self, world):
        self.world = world
        self.token = ""
        """Of the cluster that served last."""
        self.acknowledged = self.revision = 0
        self.restores = 0
        self._ended, self._begun_under_auth = set(), set()
        self._writes = 0
        self._checked = None
        self._members = ()
        self._written = {}
        """When each revision was."""
        self._published = 0
        """The highest revision that a status has shown."""
        self._orders = {}
        """By token: the order, or None, on which that generation was restored."""
        self._unsaved = {}
        """By disk: the generation whose restore left out writes that only that disk has."""
        self._duds, self._tried_by = {}, {}
        self._reports = {}
        """By token: the token before it, and the report of the restore between."""
        self.keys_held = {}
        """By machine: the encryption keys that it has been able to use."""
        self._keys_used, self._encrypting = set(), set()
        self._finishing = False

    def storing(self, view, encoding):
        """An agent is about to store keys and values."""
        # An agent that has yet to learn of the first key says so, and `pulumi up` waits for it.
        unaware = is_pending(view) and view.me.machine.id not in self._encrypting
        excused = encoding.key_id or unaware or not self._keys_used
        require(excused, "15: data was stored in the clear")
        self._encrypting |= {view.me.machine.id} if encoding.key_id else set()
        if encoding.key_id not in {"", *self._keys_used} and view.record and view.record.encoding:
            held = (self.keys_held.get(member.name, ()) for member in view.record.members)
            require(all(encoding.key_id in keys for keys in held), "9: a member cannot restore")
        self._keys_used |= {encoding.key_id} - {""}

    def next_write(self):
        self._writes += 1
        return 1 << self._writes

    def acknowledge(self, log):
        self.check()
        require(log.revision > self.revision, "5: a revision went back")
        self.acknowledged, self.revision = log.writes, log.revision
        self._written[log.revision] = self.world.now

    def broken_agent(self, host, attempt):
        again = host.agent_failure and host.agent_failure.attempt == attempt
        require(not again, "to stop: a broken agent was tried again")
        if not (host.etcd and host.copy and host.copy.live):
            return  # Nobody waits for a machine that is no member, and no client needs it.
        first, since = self._tried_by.setdefault(attempt, (host, self.world.now))
        unheard = not first.answer() or first.side != host.side
        # Only the first knows how it went, and the others do not wait for it for ever.
        forgotten = first not in self.world.hosts or (unheard and self.world.now > since + HUNG)
        stalled = host.looked_at < since  # It decided before the first had begun.
        require(
            first is host or forgotten or stalled, "to stop: a broken agent reached a second member"
        )

    def published(self, status):
        self._published = status.revision or self._published

    def check(self):
        leaders = self.world.raft.leaders
        require(len(leaders) <= 1, "1: two clusters serve")
        for token, (leader, _) in leaders.items():
            log = leader.etcd.log
            if token != self.token:
                self._succeed(log)
            require(not self.acknowledged & ~log.writes, "2: an acknowledged write is lost")
            self._members = log.members
            self._check_record(log)
            if self.world.guests and self.world.settings.adopt:
                self._check_takeover(log)
            if self.world.settings.auth:
                self._check_rights(token)

    def _guest_ids(self):
        return {guest.directory.member_id for guest in self.world.guests}

    def _check_takeover(self, log):
        """Until the finish the old members all stay, and keep a quorum of their own."""
        if log.token == self.world.guests[0].directory.log.token and not self._finishing:
            old, voters = self._guest_ids(), {member.id for member in log.voters}
            require(old <= voters, "17: an old member was removed before the finish")
            require(len(voters - old) < max(len(old), 3 * (len(old) == 1)), "17: too many joined")

    def changing_what_is_shared(self, host):
        listed = {member.id for member in host.etcd.log.members} if host.etcd else set()
        require(not listed & self._guest_ids(), "17: auth or the history changed beside guests")

    def _check_rights(self, token):
        """Data that is restored under auth admits no client before its rights have been set."""
        if token in self._begun_under_auth and not self.world.grants.get(token):
            members = (h.etcd for h in self.world.hosts if h.etcd and h.etcd.log.token == token)
            held = all(member.disk_state.clients_held for member in members)
            require(held, "15: a client was served with the rights of a backup")

    def _check_record(self, log):
        """What promises 1 and 5 rest on: a restore judges the quorum from this list."""
        record = self.world.store and self.world.store.record
        if record and record.token == log.token and (record, log.members) != self._checked:
            self._checked = record, log.members
            unsure = {
                s.member_id for s in record.members if s.role in (Role.PROMOTING, Role.REMOVING)
            }
            voters = {member.id for member in log.voters} - unsure - self._guest_ids()
            recorded = {voter.member_id for voter in record.voters}
            if record.takeover and record.takeover.stage is not Stage.FINISHED:
                return  # Nothing is restored by it.
            if record.ending and record.ending.from_traces:
                return  # It lists only the members with data, and an operator has ended it.
            # An agent that stalls while the record is lost twice can store an old one. That is
            # like a store that was rolled back, which the others' copies show.
            newer = any(h.copy and supersedes(h.copy, record) for h in self.world.hosts)
            outdated = newer and self.world.store.records_lost > 1
            require(voters == recorded or outdated, "5: the store's record misstates the voters")

    def _succeed(self, log):
        require(log.token not in self._ended, "1: a cluster came back after its successor")
        require(not log.writes & 1, "5: a write that a later leader overruled was restored")
        require(not log.wrong, "13: data that the cluster never held was restored")
        report = self._reports.get(log.token)
        if report and self.token == report[0]:
            lost = self.acknowledged & ~log.writes
            require(not (report[1].complete and lost), "13: a loss was reported as none")
        if log.token not in self._orders and self.token:
            # The documented exception: with no store, the loss of every declared member's disk
            # looks like a first boot.
            declared = {member.peer_url for member in log.members}
            ids = {member.id for member in self._members if member.peer_url in declared}
            kept = ids & {directory.member_id for directory in self._survivors(self.token)}
            forgotten = self.world.store is None and not kept
            require(forgotten, "1: an empty cluster was founded where there was data")
            self.revision = 0
        if self.world.grants.get(self.token):
            self._begun_under_auth.add(log.token)
        self._ended.add(self.token)
        self.token, self.acknowledged = log.token, log.writes

    def can_come_back(self, token):
        """Whether the disks that are left could elect a leader, were they all running."""
        alive = self._survivors(token)
        disks = [d for d in self.world.platform.disks.values() if not d.destroyed]
        unborn = {
            directory.disk_state.identity.member_id
            for disk in disks
            for directory in (disk.directory, disk.staged)
            if directory and disk.directory and directory.disk_state.identity
            if directory.disk_state.identity.token == token
            and directory.disk_state.data_id == disk.directory.disk_state.data_id
            and not (directory.disk_state.had_log or directory.damaged or directory in alive)
        }
        alive = [d for d in alive if d.disk_state.fenced < d.disk_state.identity.generation]
        for candidate in alive:
            voters = {member.id for member in candidate.log.voters}
            behind = {d.member_id for d in alive if d.log.index <= candidate.log.index} | unborn
            if candidate.member_id in voters and 2 * len(voters & behind) > len(voters):
                return True
        return False

    def _survivors(self, token):
        found = [
            *self.world.directories(),
            *(g.directory for g in self.world.guests if not g.removed),
        ]
        return [d for d in found if d.log and d.log.token == token and not d.damaged]

    @contextlib.contextmanager
    def acting(self, host, action, view, undisturbed):
        """`undisturbed`: no fault has struck since the agent looked."""
        kind, directory = action.kind, host.disk.directory
        if kind is actions.WriteRecord and self.world.store is None:
            self.recording(host, action.record)
        if kind in (actions.SetAside, actions.Activate) and directory and directory.log:
            log, serving = directory.log, self.world.raft.leaders.get(directory.log.token)
            wanted = serving and directory.member_id not in serving[0].etcd.log.removed
            told = self._orders or view.restore_order
            require(not wanted or told or log.index == 0, "6: a member's data was set aside")
        if kind is actions.Replace:
            self._check_replacing(action.machine, view)
            self._check_not_hasty(action.machine, view)
        if kind in (actions.Replace, actions.Release):
            self._check_best_copy(action.machine, view)
        chosen = kind in (actions.StartTrial, actions.Defragment, actions.Remove, actions.Promote)
        with self._keeping_quorum(host, chosen and undisturbed, kind.__name__):
            yield

    def ending(self, host):
        return self._keeping_quorum(host, host.doomed_at == self.world.faults, "Replace")

    @contextlib.contextmanager
    def _keeping_quorum(self, host, applies, what):
        leaders = list(self.world.raft.leaders.values())
        doomed = any(other.ends_at is not None and other is not host for other in self.world.hosts)
        yield
        if applies and leaders and not self.world.raft.leaders:
            log = leaders[0][0].etcd.log if leaders[0][0].etcd else host.disk.directory.log
            alone = len(log.voters) == 1 and what != "Remove"
            # In a cluster of two, the loss of one that is broken cannot be helped.
            # Nor can that of one which stops, unseen as yet, for a restore.
            ending = any(other.copy and other.copy.ending for other in self.world.hosts)
            require(alone or ending or (doomed and what == "Remove"), f"3: {what} cost the quorum")

    def _check_replacing(self, machine, view):
        if self.world.elastic and view.record:
            sole = [member.machine.storage_id for member in view.record.members] == [
                machine.storage_id
            ]
            require(not sole or view.guests, "2: the only copy of the data was given up")

    def _check_not_hasty(self, machine, view):
        for host in [h for h in self.world.hosts if h.machine.id == machine.id]:
            at_work = host.loading and not (host.loading.hung or host.loading.end)
            seen = at_work and view.report_from(machine) and view.now > host.started + 10
            require(not seen, "to wait: a member lost its machine while it loaded")
            if host.dud:
                # In `stable` each member has its own count.
                whose = "" if self.world.elastic else machine.name
                duds = self._duds.setdefault((view.attempt, whose), set())
                duds.add(machine.id)
                require(len(duds) <= 3, "to stop: machine after machine is replaced in vain")

    def _check_best_copy(self, machine, view):
        record, order = view.record, view.orders.replace
        # A record that was rebuilt knows of no restore.
        known = record.restored and record.generation > self._unsaved.get(machine.storage_id, 10**6)
        told = order and order.machine_id == machine.id and order.member_id in record.removed
        require(not known or told, "6: a disk went with the only copy of some writes")

    def _note_unsaved(self, old):
        backups = list(self.world.store.backups)
        places = [(s.generation, s.revision) for s in (*backups, old.start_plan.source) if s]
        for member in old.voters:
            disk = self.world.platform.disks.get(member.machine.storage_id)
            log = disk and disk.directory and disk.directory.log
            if (
                log
                and log.token == old.token
                and all((old.generation, log.revision) > p for p in places)
            ):
                self._unsaved[disk.id] = old.generation

    def recording(self, host, new):
        old, stage = host.copy, new.takeover and new.takeover.stage
        if stage is Stage.FINISHING:
            require(self.world.settings.adopt.finish, "17: a takeover finished unasked")
            self._finishing = True
        if old is None or old.generation == 0:
            if new.generation and self.world.store is None and self._only_outsiders_have_data(host):
                raise NotPromised("with no store, the size was lowered to only empty members")
            return
        latest, cited = host.view.orders.restore, old.ending and old.ending.order
        order = latest if latest and latest.generation == old.generation else cited
        if order and self.world.store and order not in self.world.given:
            order = None
        if new.ending and not old.ending and not order:
            require(not self.can_come_back(old.token), "5: a cluster that could return was ended")
        if new.generation > old.generation:
            self._orders[new.token] = order
            self._reports[new.token] = old.token, new.restored
            self.restores += 1
            self._check_source(old, order, host.view.settings)
            self._check_way_back(old, host)
            if self.world.elastic:
                self._note_unsaved(old)
        removing = {member.member_id for member in new.members if member.role is Role.REMOVING}
        for member in old.voters:
            if member.member_id in removing:
                require(self._may_remove(host, old, member), "4: a sound member was removed")

    def _only_outsiders_have_data(self, founder):
        """Whether there is data, and all of it on machines that the founder was not told of."""
        declared = {member.name for member in founder.view.settings.members}
        directories = ((host.machine.name, host.disk.directory) for host in self.world.hosts)
        holders = {name for name, directory in directories if directory and directory.log}
        return bool(holders) and not holders & declared

    def _check_source(self, old, order, settings):
        source = old.start_plan.source
        if order and (order.source != NEWEST or order.force):
            return
        require(source, "1: an empty cluster was started where there was data")
        members = {member.member_id for member in old.members if member.role is not Role.DISCARDING}
        known = [
            (old.generation, d.log.revision)
            for d in self._survivors(old.token)
            if d.member_id in members and not (d.wrong or d.parted_at)
        ]
        backups = self.world.store.backups if self.world.store else {}
        ours = [b for b in backups if b.generation <= old.generation and b.label != REPLACED]
        known += [(b.generation, b.revision) for b in ours if backups[b] and not backups[b].wrong]
        known += self._shipped(old)
        taken = source.generation, source.revision
        require(source.generation <= old.generation, "12: a stray backup was restored")
        keys = {source.key, Backup.parse(source.key).plain_key} if source.key else set()
        if old.restored and keys & {old.restored.source, old.restored.start.key}:
            taken = old.generation, old.floor
        require(taken >= max(known, default=(0, 0)), "5: newer data was passed over")
        lost = [at for n, at in self._written.items() if taken[1] < n <= self._published]
        if lost and not order:
            # A survivor's age is known only to within half of the limit, and a status lags.
            limit = 1.5 * settings.max_loss + 4
            require(max(lost) - min(lost) <= limit, "10: more than max_loss was given up unasked")

    def _shipped(self, record):
        """How far a sound snapshot and the sound chunks after it go."""
        store = self.world.store
        if not self.world.ships or archive.ALTERED in store.chunks.values():
            return []
        # Once an altered chunk has been met, nothing is taken past the last good checkpoint.
        found = (flaw for host in self.world.hosts for flaw in host.flaws)
        if any("replays wrongly" in flaw.reason for flaw in found):
            return []
        plan = archive.catalog(store, record).with_findings(archive.damage_in(store)).plan()
        return [(plan.end.generation, plan.end.revision)] if isinstance(plan, Plan) else []

    def pruning(self, backup, policy, order):
        require(not order or order.source != backup.key, "11: an ordered backup was deleted")
        age = self.world.now - self.world.store.stored_at[backup]
        # A result is named for the time of its data, which is earlier. A second keeps only one.
        alone = sum(other.time == backup.time for other in self.world.store.backups) == 1
        taken = alone and backup.label in ("scheduled", "undated")
        require(not taken or age > policy.retention - 3, "14: a backup was deleted before its time")

    def is_protected(self):
        """Whether the loss of every disk now would cost no more than this second's write."""
        store, ((leader, _),) = self.world.store, self.world.raft.leaders.values()
        plan = archive.catalog(store, leader.copy).with_findings(archive.damage_in(store)).plan()
        if not isinstance(plan, Plan) or plan.end.generation != leader.copy.generation:
            return False
        flaw, log = archive.replay(self.world, plan)
        return not flaw and not log.wrong and log.revision >= leader.etcd.log.revision - 1

    def _check_way_back(self, old, host):
        """Unless a fault has kept a survivor from the store."""
        source, world = old.start_plan.source, self.world
        if not world.store or (source and source.data_id) or world.store.ever_failed:
            return
        data_ids = {member.data_id for member in old.start_plan.members}
        # A rebuilt record can have a later generation than its members.
        generations = {d.disk_state.identity.generation for d in self._survivors(old.token)}
        kept = [b.revision for b in world.store.backups if b.generation in generations]
        held = [
            d.log.revision for d in self._survivors(old.token) if d.disk_state.data_id in data_ids
        ]
        if len(held) == len(self._survivors(old.token)):
            require(max(held, default=0) <= max(kept, default=0), "11: a restore cannot be undone")

    def _may_remove(self, host, record, member):
        settings, order = host.view.settings, host.view.orders.replace
        holding = [d for d in self.world.directories() if d.disk_state.data_id == member.data_id]
        ending = [h for h in self.world.hosts if h.ends_at is not None]
        return (
            not holding
            or (record.takeover and record.takeover.stage in (Stage.CALLING_OFF, Stage.CALLED_OFF))
            or holding[0].damaged
            or holding[0].wrong
            or (holding[0].disk_state.had_log and not holding[0].log)
            or holding[0].disk_state.fenced >= record.generation  # It has promised never to run.
            or (order and order.member_id == member.member_id)
            or (self.world.elastic and any(h.disk.directory is holding[0] for h in ending))
            or (self.world.elastic and len(record.voters) > settings.size)
            or (settings.members and all(m.name != member.name for m in settings.members))
        )
