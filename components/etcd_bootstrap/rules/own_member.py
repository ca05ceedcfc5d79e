"""What an agent does about its own disk and its own etcd: start, stop, fence, stage, set aside."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.formats.disk_state import DiskState, MemberIdentity
from etcd_bootstrap.formats.record import Record, Role, initial_cluster, member_with_data
from etcd_bootstrap.rules import minor_steps, trial
from etcd_bootstrap.rules.model import guests, prose
from etcd_bootstrap.rules.model.actions import (
    Action,
    Activate,
    Fence,
    Prepare,
    Restart,
    SaveDiskState,
    SetAside,
    Start,
    Step,
    Stop,
    StopFrozen,
    wait,
)
from etcd_bootstrap.rules.model.view import CRASH_LOOP, Timer, View
from etcd_bootstrap.rules.recovery import undo_copies
from etcd_bootstrap.rules.trial import install_first
from etcd_bootstrap.rules.upkeep import access

_REPLAY_TIME = 2.0
"""Seconds without progress after which etcd is taken to have applied its whole log."""
_ANNOUNCEMENT_GRACE = 0.1
"""Seconds that a learner gets to become ready, once the member list shows its name."""
_RESTART_DEADLINE = 5.5
"""Seconds after etcd's start from which waiting for its own retry is quicker than a restart."""


def next_step(view: View, disk_state: DiskState) -> Step | None:
    """Bring the disk into line with the record, and then keep etcd running on it."""
    record, identity = view.record, disk_state.identity
    if _has_amnesia(view, disk_state):
        return _after_stopping(
            view, SetAside(), "rejoining", "etcd's log has vanished from my disk"
        )
    if record and record.generation and identity and identity.lineage != record.lineage:
        return wait("my disk holds another cluster's data: give me an empty one", stuck=True)
    # A record from before this disk's generation says nothing about the disk.
    record_applies = record and not (identity and identity.generation > record.generation)
    step = _follow_record(view, disk_state, record) if record and record_applies else None
    salvaging = disk_state.log and record and record.ending and record_applies
    if step or identity is None or disk_state.fenced >= identity.generation or salvaging:
        return step
    return _supervise(view, disk_state, identity)


def _has_amnesia(view: View, disk_state: DiskState) -> bool:
    """Whether etcd's log has vanished from the disk.

    Such a member has forgotten its votes and writes, so it must never run under its old ID.
    """
    return disk_state.had_log and not view.me.has_log


def _follow_record(view: View, disk_state: DiskState, record: Record) -> Step | None:
    """Bring the disk into line with the record."""
    me, identity = view.me, disk_state.identity
    member = member_with_data(record.members, disk_state.data_id)
    current = identity is not None and identity.token == record.token
    # A restore waits only for the members in the record, and a rebuilt record may lack this one.
    overlooked = record.ending is not None and member is None
    if me.prepared and me.prepared == record.token and not (current or overlooked):
        return _after_stopping(
            view,
            Activate(),
            "starting",
            "the restored data is in place" if record.restored else "the new cluster is ready",
        )
    unfenced = identity is not None and disk_state.fenced < identity.generation
    if record.ending and current and unfenced and disk_state.log and not me.running:
        return None  # `survivor_logs.offer` applies the log, and then fences.
    if identity and unfenced and identity.generation < record.generation:
        return Step(Fence(identity.generation), "stopping", "the cluster has been restored since")
    if record.ending and (member or identity) and disk_state.fenced < record.generation:
        if current and unfenced and not _database_is_whole(view):
            return Step(None, "stopping", "etcd replays its log first") if me.running else None
        return Step(Fence(record.generation), "stopping", record.ending.reason)
    if not record.live:
        return undo_copies.copy_first(view, record) or _prepare(view, disk_state, record)
    if current and identity and _is_removed(view, record, identity.member_id):
        reason = f"my member {prose.short(identity.member_id)} is removed, so its data is set aside"
        return _after_stopping(view, SetAside(), "leaving", reason)
    if member and member.founder and not current:
        return Step(SetAside(), "rejoining", "the data that I prepared is missing")
    if member and me.empty and not member.leaving:
        config = replace(minor_steps.for_joiner(view, record.config), plain_peers=member.plain)
        identity = MemberIdentity(
            record.lineage, record.generation, record.token, member.member_id, config
        )
        reason = f"my disk is empty, and learner {prose.short(member.member_id)} is mine"
        held = access.holds_clients_at_first(view)
        joining = replace(disk_state, identity=identity, clients_held=held)
        return Step(SaveDiskState(joining), "joining", reason)
    not_in_record = all(member.name != me.name for member in record.members)
    if me.has_data and not current and not_in_record and any(peer.serving for peer in view.peers):
        reason = "the cluster serves without my data, so it is set aside"
        return _after_stopping(view, SetAside(), "rejoining", reason)
    return None


def _is_removed(view: View, record: Record, member_id: int) -> bool:
    if member_id in record.removed or view.expelled:
        return True
    # A record that was rebuilt remembers no removals: etcd's own list must then agree with it.
    lists = [peer.members for peer in view.peers if peer.serving]
    lists += [answer.members for answer in guests.serving(view).values()]
    known = {member.member_id for member in record.members} | {m.id for ms in lists for m in ms}
    return bool(lists) and member_id not in known


def _database_is_whole(view: View) -> bool:
    """Whether etcd has had its chance to apply its log to its database, so it can be fenced.

    An etcd that was killed, or never ran, has writes in its log that its database lacks. One that
    hangs or keeps crashing is not waited for.
    """
    if view.me.running:
        hung = view.has_lasted(Timer.STALLED, view.timeouts.trial)
        return view.me.ready or view.has_lasted(Timer.REPLAYING, _REPLAY_TIME) or hung
    return view.failures(Start) >= CRASH_LOOP


def _prepare(view: View, disk_state: DiskState, record: Record) -> Step | None:
    """Stage the next generation's data, if the start plan names this disk and the source is
    usable."""
    start_plan = record.start_plan
    member = member_with_data(start_plan.members, disk_state.data_id) if start_plan else None
    if start_plan is None or member is None or view.me.prepared == start_plan.token:
        return None
    source = start_plan.source
    if source and source.id in view.me.damaged_sources:
        return None
    if (
        source
        and source.data_id
        and all(report.data_id != source.data_id for report in view.reports)
    ):
        return None
    identity = MemberIdentity(
        record.lineage,
        record.generation + 1,
        start_plan.token,
        member.member_id,
        start_plan.config,
        initial_cluster(start_plan.members),
    )
    held = access.holds_clients_at_first(view)
    action = Prepare(start_plan, DiskState(disk_state.data_id, identity, clients_held=held))
    if source:
        step = Step(action, "restoring", f"copying the data of {source}")
    else:
        step = Step(
            action, "founding", f"preparing a new cluster of {prose.names(start_plan.members)}"
        )
    return install_first(view, start_plan.config.version, step)


def _supervise(view: View, disk_state: DiskState, identity: MemberIdentity) -> Step | None:
    """Keep etcd running with the right config: start it, restart it, or judge new settings."""
    me, config = view.me, disk_state.trial or identity.config
    if me.has_log and not disk_state.had_log:
        return Step(
            SaveDiskState(replace(disk_state, had_log=True)), "starting", "etcd has written its log"
        )
    step = trial.next_step(view, disk_state, identity)
    ca_expired = config.trust != view.desired.trust and 0 < config.trust_ends < view.now
    if ca_expired and me.running and not disk_state.trial:
        # All members restart without a turn: one that had restarted could not reach those that
        # still waited for theirs.
        return Step(Stop(), "restarting", "the CA that etcd trusts has expired")
    if step or me.running:
        return (
            step or _announce_again(view, disk_state, identity) or _restart_frozen(view, disk_state)
        )
    if not disk_state.trial and config.trust != view.desired.trust:
        # etcd reads the CA files as it starts, so it is about to trust the current ones.
        config = replace(config, trust=view.desired.trust, trust_ends=view.desired.trust_ends)
        identity = replace(identity, config=config)
        return Step(
            SaveDiskState(replace(disk_state, identity=identity)),
            "starting",
            "noting the current CAs",
        )
    members = view.record.members if view.record else ()
    start = Start(
        config,
        identity.token,
        identity.founders or initial_cluster(members, view.guests),
        new=bool(identity.founders) and not me.has_log,
    )
    if me.has_log:
        step = Step(start, "starting", f"etcd {config.version} is not running")
    elif identity.founders:
        step = Step(start, "founding", "every member of the new cluster is ready")
    else:
        step = Step(start, "joining", "starting as a learner")
    return install_first(view, config.version, step)


def _announce_again(view: View, disk_state: DiskState, identity: MemberIdentity) -> Step | None:
    """Restart a new learner's etcd if it has missed its own announcement.

    A new member announces itself through raft, and serves once it has applied that entry. If the
    entry reaches it inside a snapshot, etcd overlooks it, and tries again only after 7 s. A restart
    only loads the database, and is quicker unless those seconds are nearly over.
    """
    member = member_with_data(view.record.members, disk_state.data_id) if view.record else None
    action = Restart(identity.member_id)
    if member is None or member.role is not Role.LEARNER or action in view.done:
        return None
    missed = view.has_lasted(Timer.ANNOUNCED, _ANNOUNCEMENT_GRACE)
    if missed and not view.has_lasted(Timer.DOWN, _RESTART_DEADLINE):
        return Step(action, "joining", "restarting etcd, which has missed its own announcement")
    return None


def _restart_frozen(view: View, disk_state: DiskState) -> Step | None:
    """Restart an etcd that answers nobody and makes no progress, but not again for a long while.

    An etcd that only lacks a quorum still answers its peers, so it is left alone. So is one with
    settings on trial, which has its own timeout.
    """
    frozen = view.has_lasted(Timer.FROZEN, view.timeouts.frozen)
    if not frozen or disk_state.trial or StopFrozen() in view.done:
        return None
    silence = f"etcd has not answered or made progress for {prose.duration(view.timeouts.frozen)}"
    return Step(StopFrozen(), "restarting", silence + prose.last_logged(view))


def _after_stopping(view: View, action: Action, state: str, reason: str) -> Step:
    """Return a step that stops etcd if it runs, and otherwise one that does the action."""
    return Step(Stop() if view.me.running else action, state, reason)
