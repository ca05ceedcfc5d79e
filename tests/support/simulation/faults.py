"""Everything that can happen to a world. Transcripts name these, and the simulation draws them."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.backup import REPLACED, Backup
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.member import Member
from etcd_bootstrap.formats.orders import NEWEST, NOTHING, ReplaceOrder, RestoreOrder
from etcd_bootstrap.formats.record import Ending
from etcd_bootstrap.formats.settings import Grant, NotifyPolicy, RecoveryPolicy
from etcd_bootstrap.rules.model.actions import UpgradeAgent
from tests.support.simulation import archive, minors
from tests.support.simulation.host import BAD_FLAG, EARLIER, FULL, KILLED, Mishap
from tests.support.simulation.raft import Log, Unapplied
from tests.support.simulation.space import MIB
from tests.support.simulation.webhook import MINUTE, Webhook


def kill_etcd(world, host):
    if host.etcd:
        host.exit("killed")


def load_slowly(world, host, seconds=40):
    """This and the next two befall etcd when it is next started."""
    host.mishaps = [Mishap(seconds)]


def kill_twice(world, host):
    host.mishaps = [Mishap(2, KILLED)] * 2


def fill_disk(world, host):
    host.mishaps = [Mishap(0, FULL)] * 7


def hang_etcd(world, host):
    """This and the next last as long as the machine does."""
    _ruin(world, host, Mishap(10**6, hung=True))


def freeze_etcd(world, host):
    """It answers nobody until it is restarted."""
    if host.etcd:
        host.loading, host.started, host.ready = Mishap(10**6, hung=True), world.now, False
        world.froze_a_trial |= bool(host.etcd.disk_state.trial)


def stick_behind_snapshot(world, host):
    """As if it had just started, and been sent the whole log as a snapshot."""
    host.stuck_at = world.raft.leader_of(host).etcd.log.index


def snapshot_slowly(world, host):
    host.slow_snapshots = True


def write_less(world):
    for host in world.hosts:
        host.slow_snapshots = host.behind = False
    world.changes += 1


def slow_down(world, host, milliseconds=400):
    host.latency = milliseconds / 1000


def raise_corrupt(world, host):
    """etcd's own check names this member."""
    world.alarms = ((host.etcd.member_id, "CORRUPT"),)


def add_by_hand(world):
    """A voter that never starts."""
    ((leader, _),) = world.raft.leaders.values()
    stranger = Member(0xBAD, "", "https://stranger:2380")
    world.raft.commit(leader, members=(*leader.etcd.log.members, stranger))


def crash_slowly(world, host, seconds=10):
    _ruin(world, host, Mishap(seconds, Exit("panic: runtime error")))


def make_duds(world, host):
    """It breaks, and no new machine boots until an operator has mended the cause."""
    world.platform.makes_duds |= _ruin(world, host, Mishap(10**6, hung=True))


def _ruin(world, host, mishap):
    """Only where the agents can get over it: by a quorum of the others, and a new machine."""
    sound = world.converged() and world.settings.size > 1 and world.platform.can_replace
    if sound:
        host.mishaps = [mishap] * 1000
        kill_etcd(world, host)
    return sound


def kill_behind(world, host):
    """Its power is cut just after an acknowledged write, which only its log holds."""
    directory = host.etcd
    while not (directory.before and directory.log.revision == world.promises.revision):
        world.tick()
    power_off(world, host)
    directory.unapplied = Unapplied(directory.log, directory.before, directory.log)


def depose(world):
    """The leader is cut off, and logs many writes that nobody else will ever take."""
    ((leader, _),) = world.raft.leaders.values()
    log = leader.etcd.log
    whole = replace(log, revision=log.revision + 1000, writes=log.writes | 1)
    leader.etcd.unapplied = Unapplied(log, log, whole)
    power_off(world, leader)


def kill_agent(world, host, seconds=5):
    host.crash(seconds)


def hang_agent(world, host):
    """For longer than the grace period, while its etcd runs on."""
    host.crash(90)


def stall(world, host, seconds=30):
    host.asleep_until = host.awake_since = world.now + seconds


def power_off(world, host):
    kill_etcd(world, host)
    host.crash()
    host.powered = False


def power_on(world, host):
    host.powered, host.awake_since = True, world.now


def detach(world, host):
    """It reboots, and its disk is slow to come back."""
    kill_etcd(world, host)
    host.crash()
    host.mounted = False


def attach(world, host):
    host.mounted = True


def wipe(world, host):
    kill_etcd(world, host)
    host.crash()
    host.disk.directory = host.disk.staged = host.disk.copy = None


def lose_log(world, host):
    """etcd's files go, and the agent's disk state stays."""
    directory = host.disk.directory
    if directory and directory.disk_state.had_log:
        kill_etcd(world, host)
        host.crash()
        directory.log = None


def damage(world, host):
    if host.disk.directory and host.disk.directory.log:
        kill_etcd(world, host)
        host.disk.directory.damaged = True


def terminate(world, host, listed_for=0):
    """In `stable` the disk outlives it."""
    power_off(world, host)
    world.platform.terminate(host, listed_for)


def destroy(world, host):
    """The machine and its disk."""
    host.disk.destroyed = True
    world.platform.end(host)


def move(world, host):
    kill_etcd(world, host)
    host.crash()
    name, address = host.machine.name, world.fresh("host")
    host.machine = replace(host.machine, host=address)
    if not world.elastic:
        declared: dict[str, Machine] = world.platform.declared
        declared[name] = replace(declared[name], host=address)
        world.publish()


def cut(world, host, side=None):
    host.side = side or max(other.side for other in world.etcds) + 1


def heal(world):
    for host in world.etcds:
        host.side = 0


def discovery(world, mode):
    world.platform.discovery = mode


def store(world, state):
    if world.store:
        world.store.state = state
        world.store.ever_failed |= state != "up"


def lose_record(world):
    """Only once the coordinator has stored the second copy of this generation's record."""
    second_copy = world.store and world.store.founded
    if second_copy and world.store.record and second_copy.token == world.store.record.token:
        world.store.record = None
        world.store.records_lost += 1


def lose_copies(world):
    """Every agent restarts, and the copies of the record on the disks are gone."""
    for host in world.hosts:
        host.crash()
        host.disk.copy = None


def back_up(world):
    for host in world.members()[:1]:
        if world.store and world.reaches_store(host):
            world.back_up("scheduled", host)


def damage_backup(world):
    if world.store and world.store.backups:
        world.store.backups[max(world.store.backups)] = None


def stray_backup(world):
    """Named as a later generation's, and empty."""
    if world.store and world.store.record and world.store.record.generation:
        backup = Backup(99, 5, world.now, "3.5.30", "scheduled")
        world.store.backups[backup] = Log("stray", ())


def forge_order(world):
    """The record says that an operator ordered an empty start."""
    record = world.store and world.store.record
    if record and record.live:
        order = RestoreOrder(record.generation, NOTHING, force=True)
        ending = Ending("an operator ordered a restore", order)
        world.store.record = replace(record, serial=record.serial + 1, ending=ending)


def idle(world):
    """The client stops writing."""
    world.idle = True


def max_loss(world, seconds):
    world.publish(recovery=RecoveryPolicy(max_loss=seconds))


def resize(world, size):
    world.publish(size=size)


def change(world, what):
    """A `setting`, a `bad` one, its `revert`, an `image`, an `agent`, a `broken` one, a version."""
    etcd, fresh = world.settings.etcd, world.fresh(what)
    flags = {"setting": {"snapshot-count": fresh}, "bad": {BAD_FLAG: fresh}, "revert": {}}
    if what in flags:
        world.publish(etcd=replace(etcd, flags=flags[what]))
    elif what in ("image", "agent", "broken"):
        world.publish(**{"template" if what == "image" else "agent": fresh})
    else:
        world.publish(etcd=replace(etcd, version=what))
        world.changes_minor |= what == minors.NEWER


def order_replace(world, host):
    if host.etcd:
        world.order(replace=ReplaceOrder(host.machine.name, host.etcd.member_id, host.machine.id))


def pause(world, paused=1):
    world.order(paused=bool(paused))


def order_oldest(world):
    """An operator goes back in time."""
    good = [b for b, log in (world.store.backups if world.store else {}).items() if log]
    good = [backup for backup in good if not world.store.backups[backup].wrong]
    if good and min(good).generation != 99:
        order_restore(world, min(good).key)


def order_empty(world):
    order_restore(world, NOTHING)


def order_undo(world):
    order_restore(world, max(b for b in world.store.backups if b.label == REPLACED).key)


def resume(world):
    world.platform.makes_duds = False
    world.order(paused=False)


def order_restore(world, source=NEWEST, force=False):
    records = [host.copy for host in world.hosts] + [world.store and world.store.record]
    generation = max((record.generation for record in records if record), default=0)
    world.order(restore=RestoreOrder(generation, source, force))


def lose_chunk(world):
    """This and the next two befall one of the last few."""
    for chunk in _recent_chunk(world):
        del world.store.chunks[chunk]


def damage_chunk(world):
    for chunk in _recent_chunk(world):
        world.store.chunks[chunk] = archive.DAMAGED


def alter_chunk(world):
    """With a right checksum, and only where a checkpoint is at its end: nothing else could tell."""
    checked = {(one.generation, one.index) for one in world.store.checkpoints}
    for chunk in sorted(c for c in world.store.chunks if (c.generation, c.last) in checked)[-1:]:
        world.store.chunks[chunk] = archive.ALTERED


def _recent_chunk(world):
    return sorted(world.store.chunks)[-3:][:1]


def lose_snapshots(world):
    world.store.backups.clear()
    world.store.ever_failed = True


def set_clock(world, host, seconds=10**6):
    """All the others are right again: only one clock is wrong at a time."""
    for owner in (*world.hosts, world.store):
        owner.clock = 0
    (host or world.store).clock = seconds


def set_clock_back(world, host):
    set_clock(world, host, -(10**6))


def set_store_clock(world, seconds=10**6):
    set_clock(world, None, seconds)


def break_replays(world, host, broken=1):
    host.cannot_replay = bool(broken)


def spoil(world, host):
    """A value in its database changes. Its revisions stay as they are."""
    host.disk.directory.wrong = True


def diverge(world, host):
    """It refuses a transaction that the others apply."""
    if _may_go_wrong(world, host):
        host.etcd.parted_at, host.etcd.wrong = host.etcd.log.revision, True


def spoil_one(world, host):
    if _may_go_wrong(world, host):
        spoil(world, host)


def _may_go_wrong(world, host):
    """With two wrong members the agents ask a person. With no checkpoint they trust a survivor."""
    if not (host.etcd and world.converged() and world.settings.size > 1):
        return False
    recorded = any(one.generation == host.copy.generation for one in world.store.checkpoints)
    return recorded and not any(directory.wrong for directory in world.directories())


def blame_another(world, host):
    """Its data goes wrong, and etcd raises CORRUPT against a sound member."""
    spoil_one(world, host)
    if host.etcd and host.etcd.wrong:
        for other in [other for other in world.members() if other is not host][:1]:
            raise_corrupt(world, other)


def leave_one_wrong_survivor(world, host):
    """Its data goes wrong just before every other disk is lost."""
    spoil_one(world, host)
    if host.etcd and host.etcd.wrong:
        for other in [other for other in world.hosts if other is not host]:
            wipe(world, other)


def fragment_a_full_disk(world, host):
    fragment(world, host)
    leave_free(world, host, 300)


def second_store(world, state):
    world.second_store.state = state
    world.publish(backups=replace(world.settings.backups, copy_to="the second store"))


def turn_backups_off(world):
    world.publish(backups=replace(world.settings.backups, interval=0.0, continuous=False))


def order_backup(world):
    world.order(backup=world.now)


def lose_every_disk(world):
    for host in world.hosts:
        wipe(world, host)


def earlier_agent(world, host):
    """It runs an agent that cannot read the shipped log, and is slow to change it."""
    host.bundle = EARLIER
    host.memory.failed(UpgradeAgent, "the store is slow", world.now + 20)


def leave_free(world, host, mebibytes):
    host.disk.space.free = mebibytes * MIB


def fragment(world, host, mebibytes=500):
    """Its database has this much in use, and as much again that is not."""
    host.disk.space.live = host.disk.space.unused = mebibytes * MIB


def write_burst(world, mebibytes):
    for host in world.hosts:
        host.disk.space.history += mebibytes * MIB


def compact_by_the_clock(world):
    etcd = world.settings.etcd
    world.publish(etcd=replace(etcd, flags={"auto-compaction-retention": "1h"}))


def set_data_aside(world, host, mebibytes):
    space = host.disk.space
    space.set_aside, space.free = mebibytes * MIB, space.free - mebibytes * MIB


def declare_clients(world, *names):
    world.publish(auth=tuple(map(Grant, names)), inventory="/members")


def encrypt(world, *key_ids):
    """With no IDs, a new key goes in front of those that there are."""
    policy = world.settings.backups
    key_ids = key_ids or (f"{len(policy.key_ids) + 1:08x}", *policy.key_ids)
    world.publish(backups=replace(policy, key_ids=key_ids))


def break_age(world, host, broken=1):
    host.lacks_age = bool(broken)


def purge_log(world, mebibytes=400):
    """So much is written at once that each etcd deletes its log up to here."""
    for host in world.members():
        directory, space = host.etcd, host.disk.space
        if directory.holds_log:
            directory.held_through = directory.log.index
            space.held, space.free = space.held + mebibytes * MIB, space.free - mebibytes * MIB
        else:
            directory.purged_through = directory.log.index


def earlier_release(world):
    """Its `pulumi up` names an agent that reads only format 1."""
    world.publish(agent=EARLIER, format_level=levels.SNAPSHOTS)


def notify(world):
    world.webhook = Webhook(world)
    timeouts = replace(world.settings.timeouts, notify=MINUTE)
    world.publish(notify=NotifyPolicy(True, True, "prod"), timeouts=timeouts)


def webhook(world, state):
    world.webhook.state = state
