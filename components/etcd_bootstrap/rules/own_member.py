"""An agent's duties to its own disk and its own etcd."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.formats.ledger import Claim, Ledger
from etcd_bootstrap.formats.record import Record, Role, initial_cluster, seat_of
from etcd_bootstrap.rules import minor_steps, trial
from etcd_bootstrap.rules.model import prose
from etcd_bootstrap.rules.model.actions import (
    Action,
    Activate,
    Fence,
    Note,
    Prepare,
    Restart,
    SetAside,
    Start,
    Step,
    Stop,
    StopFrozen,
    wait,
)
from etcd_bootstrap.rules.model.view import CRASH_LOOP, Clock, View
from etcd_bootstrap.rules.recovery import way_back
from etcd_bootstrap.rules.trial import installed

_REPLAY = 2.0
_ANNOUNCING, _QUICK_START = 0.1, 5.5


def next_step(view: View, ledger: Ledger) -> Step | None:
    record, claim = view.record, ledger.claim
    if _has_amnesia(view, ledger):
        return _stopped(view, SetAside(), "rejoining", "etcd's log has vanished from my disk")
    if record and record.generation and claim and claim.lineage != record.lineage:
        return wait("my disk holds another cluster's data: give me an empty one", stuck=True)
    # A copy from before my generation says nothing about my disk.
    informed = record and not (claim and claim.generation > record.generation)
    step = _follow(view, ledger, record) if record and informed else None
    salvaging = ledger.log and record and record.ending and informed
    if step or claim is None or ledger.fenced >= claim.generation or salvaging:
        return step
    return _supervise(view, ledger, claim)


def _has_amnesia(view: View, ledger: Ledger) -> bool:
    """A member that forgot its votes and its log must never run under its old ID."""
    return ledger.spent and not view.me.has_log


def _follow(view: View, ledger: Ledger, record: Record) -> Step | None:
    """Bring the disk into line with the record."""
    me, claim = view.me, ledger.claim
    seat = seat_of(record.seats, ledger.nonce)
    current = claim is not None and claim.token == record.token
    if me.prepared and me.prepared == record.token and not current:
        return _stopped(
            view,
            Activate(),
            "starting",
            "the restored data is in place" if record.restored else "the new cluster is ready",
        )
    unfenced = claim is not None and ledger.fenced < claim.generation
    if record.ending and current and unfenced and ledger.log and not me.running:
        return None  # `tails` goes on from here.
    if claim and unfenced and claim.generation < record.generation:
        return Step(Fence(claim.generation), "stopping", "the cluster has been restored since")
    if record.ending and (seat or claim) and ledger.fenced < record.generation:
        if current and unfenced and not _database_is_whole(view):
            return Step(None, "stopping", "etcd replays its log first") if me.running else None
        return Step(Fence(record.generation), "stopping", record.ending.reason)
    if not record.live:
        return way_back.copy_first(view, record) or _prepare(view, ledger, record)
    if current and claim and _is_removed(view, record, claim.member_id):
        reason = f"my member {prose.short(claim.member_id)} is removed, so its data is set aside"
        return _stopped(view, SetAside(), "leaving", reason)
    if seat and seat.founder and not current:
        return Step(SetAside(), "rejoining", "the data that I prepared is missing")
    if seat and me.empty and not seat.leaving:
        config = minor_steps.for_joiner(view, record.config)
        claim = Claim(record.lineage, record.generation, record.token, seat.member_id, config)
        reason = f"my disk is empty, and learner {prose.short(seat.member_id)} is mine"
        return Step(Note(replace(ledger, claim=claim)), "joining", reason)
    unseated = all(seat.name != me.name for seat in record.seats)
    if me.has_data and not current and unseated and any(peer.serving for peer in view.peers):
        reason = "the cluster serves without my data, so it is set aside"
        return _stopped(view, SetAside(), "rejoining", reason)
    return None


def _is_removed(view: View, record: Record, member_id: int) -> bool:
    if member_id in record.removed or view.expelled:
        return True
    # A record that was rebuilt remembers no removals: etcd's own list must then agree with it.
    lists = [peer.members for peer in view.peers if peer.serving]
    known = {seat.member_id for seat in record.seats} | {m.id for ms in lists for m in ms}
    return bool(lists) and member_id not in known


def _database_is_whole(view: View) -> bool:
    """An etcd that was killed, or never ran, has writes in its log that its database lacks."""
    if view.me.running:
        hung = view.longer(Clock.STALLED, view.timeouts.trial)
        return view.me.ready or view.longer(Clock.REPLAYING, _REPLAY) or hung
    return view.failures(Start) >= CRASH_LOOP


def _prepare(view: View, ledger: Ledger, record: Record) -> Step | None:
    charter = record.charter
    seat = seat_of(charter.seats, ledger.nonce) if charter else None
    if charter is None or seat is None or view.me.prepared == charter.token:
        return None
    source = charter.source
    if source and source.id in view.me.damaged_sources:
        return None
    if source and source.nonce and all(report.nonce != source.nonce for report in view.reports):
        return None
    claim = Claim(
        record.lineage,
        record.generation + 1,
        charter.token,
        seat.member_id,
        charter.config,
        initial_cluster(charter.seats),
    )
    action = Prepare(charter, Ledger(ledger.nonce, claim))
    if source:
        step = Step(action, "restoring", f"copying the data of {source}")
    else:
        step = Step(action, "founding", f"preparing a new cluster of {prose.names(charter.seats)}")
    return installed(view, charter.config.version, step)


def _supervise(view: View, ledger: Ledger, claim: Claim) -> Step | None:
    me, config = view.me, ledger.trial or claim.config
    if me.has_log and not ledger.spent:
        return Step(Note(replace(ledger, spent=True)), "starting", "etcd has written its log")
    step = trial.next_step(view, ledger, claim)
    lapsed = config.trust != view.desired.trust and 0 < config.trust_ends < view.now
    if lapsed and me.running and not ledger.trial:
        # It takes no turn: once restarted, it could reach no member that still waited for one.
        return Step(Stop(), "restarting", "the CA that etcd trusts has expired")
    if step or me.running:
        return step or _announce_again(view, ledger, claim) or _restart_frozen(view, ledger)
    if not ledger.trial and config.trust != view.desired.trust:
        # etcd reads the CA files as it starts, so it is about to trust the current ones.
        config = replace(config, trust=view.desired.trust, trust_ends=view.desired.trust_ends)
        claim = replace(claim, config=config)
        return Step(Note(replace(ledger, claim=claim)), "starting", "noting the current CAs")
    seats = view.record.seats if view.record else ()
    start = Start(
        config,
        claim.token,
        claim.founders or initial_cluster(seats),
        new=bool(claim.founders) and not me.has_log,
    )
    if me.has_log:
        step = Step(start, "starting", f"etcd {config.version} is not running")
    elif claim.founders:
        step = Step(start, "founding", "every member of the new cluster is ready")
    else:
        step = Step(start, "joining", "starting as a learner")
    return installed(view, config.version, step)


def _announce_again(view: View, ledger: Ledger, claim: Claim) -> Step | None:
    """A new member announces itself through raft, and serves once it has applied that entry.

    If the entry reaches it inside a snapshot, etcd overlooks it, and tries again only after 7 s.
    A restart only loads the database, and is quicker unless those seconds are nearly over.
    """
    seat = seat_of(view.record.seats, ledger.nonce) if view.record else None
    action = Restart(claim.member_id)
    if seat is None or seat.role is not Role.LEARNER or action in view.done:
        return None
    if view.longer(Clock.ANNOUNCED, _ANNOUNCING) and not view.longer(Clock.DOWN, _QUICK_START):
        return Step(action, "joining", "restarting etcd, which has missed its own announcement")
    return None


def _restart_frozen(view: View, ledger: Ledger) -> Step | None:
    """One that only lacks a quorum still answers its peers. New settings have their own limit."""
    frozen = view.longer(Clock.FROZEN, view.timeouts.frozen)
    if not frozen or ledger.trial or StopFrozen() in view.done:
        return None
    silence = f"etcd has not answered or made progress for {prose.duration(view.timeouts.frozen)}"
    return Step(StopFrozen(), "restarting", silence + prose.last_logged(view))


def _stopped(view: View, action: Action, state: str, reason: str) -> Step:
    """The action, once etcd has stopped."""
    return Step(Stop() if view.me.running else action, state, reason)
