"""Losing the quorum: wait while it may return; else end the generation and start the next."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.orders import NEWEST, NOTHING
from etcd_bootstrap.formats.record import Ending, Record, RecordedMember, Role, Source
from etcd_bootstrap.rules import minor_steps
from etcd_bootstrap.rules.model import prose, quorum
from etcd_bootstrap.rules.model.actions import Step, wait
from etcd_bootstrap.rules.model.view import StoreState, Timer, View
from etcd_bootstrap.rules.recovery import (
    gathering,
    loss,
    reports,
    sources,
    start_plans,
    survivor_logs,
)
from etcd_bootstrap.rules.takeover import config, restoring

FORGED_ORDER = "the record cited an order to restore that nobody gave, and is ignored"


def recover(view: View) -> Step | None:
    """Return the next step toward a restore, or None if none is needed or ordered."""
    record = view.record
    if record is None or not record.generation:
        return None
    if record.ending:
        return _restore(view, record, record.ending)
    if refusal := restoring.why_not(view, record.takeover):
        return _wait_for_guests(view, refusal)
    if view.restore_order and view.writable:
        return _obey(view, record, view.restore_order.source)
    if view.forged_order and view.store is StoreState.CURRENT and quorum.is_coordinator(view):
        return Step(view.amend(record), "repairing", FORGED_ORDER)
    if any(report.serving for report in view.reports):
        return None
    state = prose.about_members(view, (s for s in record.members if s.data_id != view.me.data_id))
    if not quorum.beyond_repair(view, record):
        if blocked := _why_blocked_by_unstarted_voters(view, record):
            return wait(blocked, stuck=True)
        reason = f"there is no quorum yet{': ' if state else ''}{state}"
        heard = all(
            view.report_of(member) or quorum.why_lost(view, member) for member in record.members
        )
        if heard and view.has_lasted(Timer.NO_QUORUM, view.timeouts.trial):
            reason += f"; if most have moved, {prose.how_to_order(view)}"
        return wait(reason)
    if view.store is StoreState.DOWN:
        return wait(f"the voters that I know of are lost, but {prose.about_store(view)}")
    if not _may_act_alone(view):
        return wait(
            f"the quorum is lost for good ({state}): {prose.how_to_order(view)}", stuck=True
        )
    lost = prose.names(member for member in record.members if quorum.why_disabled(view, member))
    ending = Ending(f"no quorum can come back without the data of {lost}")
    return Step(view.amend(record, ending=ending), "restoring", ending.reason)


def _wait_for_guests(view: View, refusal: str) -> Step | None:
    if view.restore_order:
        return wait(f"{refusal}. `pulumi-etcd restore --cancel` withdraws the order", stuck=True)
    if quorum.is_seen(view) or any(report.serving for report in view.reports):
        return None
    return wait(f"I see no quorum, and {refusal}")


def _why_blocked_by_unstarted_voters(view: View, record: Record) -> str:
    """Return the reason if voters that were added by hand, and never started, block the quorum.

    Such voters count toward the quorum's size. Returns "" if they are not the cause.
    """
    ours = {recorded.member_id for recorded in record.members if recorded.data_id}
    ours.update(record.removed)
    voters = [member for member in view.me.members if not member.learner]
    absent = [member for member in voters if member.id not in ours and not member.name]
    if not absent or quorum.majority(len(voters) - len(absent), len(voters)):
        return ""
    return (
        f"there is no quorum, as a voter that was added by hand has never started "
        f"({', '.join(member.peer_url for member in absent)}): start it, or "
        f"{prose.how_to_order(view)} to go on without it"
    )


def _may_act_alone(view: View) -> bool:
    """Whether the agents may end the generation without an order.

    That needs a store, since only its record is sure to list the current voters.
    """
    automatic = view.settings.recovery.automatic and not view.takeover
    return view.store is StoreState.CURRENT and automatic


def _obey(view: View, record: Record, source: str) -> Step:
    """End the generation as an operator has ordered, unless the backup named is not there."""
    if source not in (NEWEST, NOTHING) and all(b.key != source for b in view.backups or ()):
        reason = f"I am told to restore {source}, which I do not find in the store"
        if view.backups is None:
            return wait(reason)
        fix = f"{prose.how_to_order(view)} to choose other data, or add --cancel to that"
        return Step(None, "waiting", f"{reason}: {fix}", stuck=True)
    ending = Ending("an operator ordered a restore", view.restore_order)
    return Step(view.amend(record, ending=ending), "restoring", ending.reason)


def _restore(view: View, record: Record, ending: Ending) -> Step:
    """Return the next step of the restore of a generation that has ended.

    The survivors stop, a source is chosen, its loss is checked, the machines gather, and
    `start_plans` starts the next generation.
    """
    unread = view.backups is None or (view.statuses is None and view.store is not StoreState.NONE)
    if not view.writable or unread:
        return wait(f"{ending.reason}, and {prose.about_store(view)}")
    if not view.log_listed:
        failure = f" (last try: {view.errors.log})" if view.errors.log else ""
        return wait(f"{ending.reason}, and I am listing the shipped log{failure}")
    unfenced = _unfenced(view, record)
    offer = survivor_logs.offer(view, record, unfenced)
    if offer:
        return offer
    if unfenced:
        return wait(
            f"each survivor must stop before a restore: {prose.about_members(view, unfenced)}"
        )
    obstacle = start_plans.why_not_unanimous(view)
    if obstacle:
        return wait(obstacle)
    choice = sources.choose(view, record)
    if choice.first:
        return choice.first
    source, known = choice.source, sources.known(view, record)
    ids = {
        *(source.id for source in known),
        *(item.key for item in (*view.log, *(view.backups or ()))),
    }
    record = replace(record, passed_over=tuple(sorted(sources.damaged(view, record) & ids)))
    data_loss = loss.of(view, record, source, known) if source else None
    refusal = _refusal(view, record, source, data_loss)
    if refusal:
        strays = ownership.warning(record, view.backups or ())
        remarks = refusal, choice.omission, choice.rejected, strays
        return wait("; ".join(filter(None, remarks)), stuck=True)
    if source and data_loss and data_loss.current:
        source = replace(source, time=data_loss.current)
    founders = gathering.founders(view, record, source)
    if not founders:
        here = f"{len(gathering.available(view))} of {view.settings.size} machines are here"
        return wait(f"{here} to restore {source or 'nothing'}")
    # A rebuilt record does not say which revision its generation began at. But each restore adds
    # at least `REVISION_STEP`, so the generation gives a lower bound.
    reached = max(record.floor, (record.generation - 1) * start_plans.REVISION_STEP)
    revisions = [sign.revision for sign in loss.signs(view, record, known)]
    floor = start_plans.floor_above(max(reached, source.revision if source else 0, *revisions))
    report = reports.draft(view, record, replace(choice, source=source), data_loss)
    etcd = config.without_guests(minor_steps.for_restore(view, record.config, source))
    return start_plans.advance(view, record, founders, etcd, source, floor, report)


def _unfenced(view: View, record: Record) -> list[RecordedMember]:
    """The members that might still run, or hold newer data than any that is known."""
    forced = view.restore_order is not None and view.restore_order.force
    waiting = []
    for member in record.members:
        report = view.report_of(member)
        if report:
            settled = report.has_fenced(record.generation)
        else:
            settled = (
                forced or member.role is Role.DISCARDING or bool(quorum.why_lost(view, member))
            )
        if not settled:
            waiting.append(member)
    return waiting


def _refusal(view: View, record: Record, source: Source | None, data_loss: loss.Loss | None) -> str:
    """Return why this restore needs an operator's order, or a different order, or ""."""
    named, ask = (
        view.restore_order.source if view.restore_order else NEWEST,
        prose.how_to_order(view),
    )
    if source is None or data_loss is None:
        if named == NOTHING:
            return ""
        if named != NEWEST:
            return f"{named} is damaged or missing: {ask} with another backup"
        return (
            "every disk is lost and there is no good backup, and I will not start empty: "
            f"{ask} to choose"
        )
    if view.restore_order:
        return ""
    if not view.settings.recovery.automatic:
        return f"recovery.automatic is off, and I find no order to restore: {ask}"
    too_much = loss.refusal(view, source, data_loss)
    if too_much:
        return f"{too_much}: {ask} to accept that"
    if not versions.can_bump(record.config.version):
        return (
            f"etcd {record.config.version} cannot keep revisions from going back in a restore: "
            f"{ask} to accept that"
        )
    return ""
