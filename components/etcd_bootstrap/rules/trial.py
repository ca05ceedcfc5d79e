"""Trying new etcd settings on this member: when they are kept, and when they are reverted.

A failed trial halts the roll only if the new settings, and nothing else, are to blame.
"""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.disk_state import DiskState, Failure, MemberIdentity
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules import minor_steps
from etcd_bootstrap.rules.model import quorum, roster
from etcd_bootstrap.rules.model.actions import (
    Install,
    SaveDiskState,
    Start,
    StartTrial,
    Step,
    Stop,
    wait,
)
from etcd_bootstrap.rules.model.view import CRASH_LOOP, Timer, View

_MAX_KILLS = 5
"""This many kills in one trial fail it: new settings can make etcd run out of memory."""
_EXITS_BEFORE_RETRY = 8
"""A member that fails with both its old and new settings tries the new again after so many
exits."""


def next_step(view: View, disk_state: DiskState, identity: MemberIdentity) -> Step | None:
    if (
        disk_state.failure
        and disk_state.failure.attempt != view.attempt
        and quorum.same_settings(view)
    ):
        # The same settings may be asked for again, once what made them fail has been mended.
        return Step(
            SaveDiskState(replace(disk_state, failure=None)),
            "rolling",
            "the failed settings are gone",
        )
    if disk_state.trial:
        second_restart = _end_first_stage(view, disk_state.trial, identity)
        return second_restart or _keep_or_revert(view, disk_state, identity)
    return _reconsider_failure(view, disk_state) or _try_settings_while_down(
        view, disk_state, identity
    )


def _end_first_stage(view: View, trial: EtcdConfig, identity: MemberIdentity) -> Step | None:
    """Go on with an upgrade whose trial has two stages, or undo the first if it is called off.

    See `minor_steps.first_try` for the stages.
    """
    first = minor_steps.first_try(identity.config, view.desired)
    goes_on = trial == first != view.desired
    in_first_stage = trial == minor_steps.taking_snapshots(identity.config)
    called_off = in_first_stage and trial not in (first, identity.config)
    if not (view.me.ready and (goes_on or called_off)) or _must_make_way(view):
        return None
    if not _may_restart_again(view, identity):
        return wait("I restart a second time once every member serves")
    if called_off:
        return Step(StartTrial(identity.config), "reverting", "the upgrade is called off")
    return install_first(view, view.desired.version, restart(view, view.desired))


def _keep_or_revert(view: View, disk_state: DiskState, identity: MemberIdentity) -> Step | None:
    """Keep the settings on trial once etcd is ready, or revert them if the trial has failed."""
    if view.me.ready and disk_state.trial:
        proven = replace(
            disk_state, identity=replace(identity, config=disk_state.trial), trial=None
        )
        return Step(SaveDiskState(proven), "rolling", "etcd runs with its new settings")
    my_turn = view.record is not None and view.record.turn == identity.member_id
    if view.me.damaged and not my_turn:
        # The data is damaged, which the failure of the old settings hid. The others remove it.
        return None
    # The settings may have been corrected while these were on trial.
    first = minor_steps.first_try(identity.config, view.desired)
    asked_for = disk_state.trial in (first, view.desired)
    reason = _why_trial_failed(view)
    if not (reason or asked_for or view.me.running) and view.failures(Start) >= CRASH_LOOP:
        reason = "the settings on trial are no longer asked for"
    if not reason:
        return None
    failed_before = disk_state.failure is not None and disk_state.failure.attempt == view.attempt
    failure = Failure(view.attempt, reason, my_turn and not failed_before) if asked_for else None
    reverted = replace(disk_state, trial=None, failure=failure)
    return Step(Stop() if view.me.running else SaveDiskState(reverted), "reverting", reason)


def _must_make_way(view: View) -> bool:
    """Whether this member must end its turn, since no member that serves is removed during one."""
    record = view.record
    if record is None or not view.me.serving:
        return False
    # With two voters the second restart cannot come first: see `_may_restart_again`.
    one_is_to_leave = len(record.voters) == 2 and roster.leavers(view, record)
    return bool(one_is_to_leave) or any(member.leaving for member in record.members)


def _may_restart_again(view: View, identity: MemberIdentity) -> bool:
    """Whether the first stage of an upgrade is over.

    This member should serve first, since its raft snapshot then covers the others' entries too.
    But it takes a snapshot after every write, and in a busy cluster it may never catch up that way.
    """
    record = view.record
    # A member that joins or leaves may count for the quorum, and two voters cannot spare one.
    if record is None or record.voters != record.members or len(record.voters) == 2:
        return False
    if view.me.serving:
        return quorum.others_serve(view, record)
    mine = [member for member in record.voters if member.member_id == identity.member_id]
    overrun = len(record.voters) > 1 and view.has_lasted(Timer.DOWN, view.timeouts.trial)
    return overrun and quorum.others_serve(view, record, *mine)


def _why_trial_failed(view: View) -> str:
    """Return why the settings on trial count as failed, or "".

    Exits from a failing disk do not count, since the old settings would do no better.
    """
    crashes = [run for run in view.exits if not (run.killed or run.disk_failed)]
    if len(crashes) >= CRASH_LOOP:
        return f'etcd says "{crashes[-1].reason}" and does not start with the new settings'
    if sum(run.killed for run in view.exits) >= _MAX_KILLS:
        advice = "see whether the machine ran out of memory"
        return f"etcd was killed {_MAX_KILLS} times on trial: {advice}"
    between_runs = view.exits and not view.me.running
    if view.has_lasted(Timer.TRIAL, view.timeouts.trial) and not between_runs:
        return "etcd does not serve with the new settings"
    return ""


def _reconsider_failure(view: View, disk_state: DiskState) -> Step | None:
    """Stop blaming the new settings if the old ones fail too.

    Such a failure no longer halts the roll, and is forgotten once the member serves.
    """
    failure = disk_state.failure
    if failure is None:
        return None
    if view.me.serving and not failure.halts:
        return Step(
            SaveDiskState(replace(disk_state, failure=None)), "rolling", "etcd serves again"
        )
    fails = len(view.exits) >= CRASH_LOOP or view.has_lasted(Timer.STALLED, view.timeouts.trial)
    if failure.halts and fails and not view.me.ready:
        not_halting = replace(disk_state, failure=replace(failure, halts=False))
        return Step(SaveDiskState(not_halting), "starting", "etcd fails with its old settings too")
    return None


def _try_settings_while_down(
    view: View, disk_state: DiskState, identity: MemberIdentity
) -> Step | None:
    """Try the desired settings on a member that is down, in case they bring it up.

    This needs no turn, since the member is down anyway.
    """
    desired, me = view.desired, view.me
    failure = disk_state.failure
    if failure and failure.attempt != view.attempt:
        failure = None
    if view.version_too_old and view.record and view.failures(Start) >= _EXITS_BEFORE_RETRY // 2:
        # Once the last member has run a minor version, even briefly, etcd refuses older ones.
        newer = max(desired, view.record.config, key=lambda config: versions.minor(config.version))
        if versions.minor(newer.version) > versions.minor(identity.config.version):
            reason = f"the cluster has moved on to etcd {newer.version}, and I must follow"
            return install_first(view, newer.version, Step(StartTrial(newer), "rolling", reason))
    if desired == identity.config or (
        failure and (failure.halts or view.failures(Start) < _EXITS_BEFORE_RETRY)
    ):
        return None
    stalled = view.has_lasted(Timer.STALLED, view.timeouts.trial)
    if desired.trust != identity.config.trust and stalled:
        return Step(Stop(), "restarting", "I do not serve, and the CAs have changed")
    same_minor = versions.minor(desired.version) == versions.minor(identity.config.version)
    never_started = bool(identity.founders) and not me.has_log
    if view.failures(Start) >= CRASH_LOOP and not me.running and (same_minor or never_started):
        step = Step(StartTrial(desired), "rolling", "etcd does not start with its old settings")
        return None if me.damaged else install_first(view, desired.version, step)
    return None


def restart(view: View, config: EtcdConfig) -> Step:
    """Return the step that restarts etcd with this config on trial."""
    if config == view.desired:
        reason = f"restarting as etcd {config.version} with the new settings"
    else:
        reason = f"restarting to take a raft snapshot before etcd {view.desired.version}"
    return Step(StartTrial(config), "rolling", reason)


def install_first(view: View, version: str, then: Step) -> Step:
    """Return `then` if this version of etcd is installed, and otherwise a step that installs it."""
    if version in view.installed:
        return then
    return Step(Install(version), "installing", f"etcd {version} is not on this machine")
