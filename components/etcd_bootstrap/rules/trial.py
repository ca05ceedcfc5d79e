"""Settings on trial: when they are proven, and when they, and nothing else, are to blame."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.disk_state import DiskState, Failure, MemberIdentity
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules import minor_steps
from etcd_bootstrap.rules.model import quorum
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

_KILLS = 5
"""So many in one trial are no accident: new settings can make etcd outgrow the memory."""
_RETRY = 8
"""Exits after which a member that fails with both its old and its new settings swaps again."""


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
        return _judge(view, disk_state, identity)
    return _acquit(view, disk_state) or _rescue(view, disk_state, identity)


def _judge(view: View, disk_state: DiskState, identity: MemberIdentity) -> Step | None:
    first = minor_steps.first_try(identity.config, view.desired)
    if view.me.ready and disk_state.trial == first != view.desired:
        if view.record and view.me.serving and quorum.others_serve(view, view.record):
            return installed(view, view.desired.version, restart(view, view.desired))
        return wait("I restart a second time once every member serves")
    if view.me.ready and disk_state.trial:
        proven = replace(
            disk_state, identity=replace(identity, config=disk_state.trial), trial=None
        )
        return Step(SaveDiskState(proven), "rolling", "etcd runs with its new settings")
    my_turn = view.record is not None and view.record.turn == identity.member_id
    if view.me.damaged and not my_turn:
        return None  # The old settings failed too, and hid this. The others will remove it.
    # The settings may have been corrected while these were on trial.
    asked_for = disk_state.trial in (first, view.desired)
    reason = _charge(view)
    if not (reason or asked_for or view.me.running) and view.failures(Start) >= CRASH_LOOP:
        reason = "the settings on trial are no longer asked for"
    if not reason:
        return None
    failed_before = disk_state.failure is not None and disk_state.failure.attempt == view.attempt
    failure = Failure(view.attempt, reason, my_turn and not failed_before) if asked_for else None
    back = replace(disk_state, trial=None, failure=failure)
    return Step(Stop() if view.me.running else SaveDiskState(back), "reverting", reason)


def _charge(view: View) -> str:
    """What there is against the settings. Under a disk that fails, the old ones do no better."""
    own = [end for end in view.exits if not (end.killed or end.disk_failed)]
    if len(own) >= CRASH_LOOP:
        return f"etcd does not start with the new settings: {own[-1].reason}"
    if sum(end.killed for end in view.exits) >= _KILLS:
        return f"etcd was killed {_KILLS} times on trial: see whether the machine ran out of memory"
    between_runs = view.exits and not view.me.running
    if view.has_lasted(Timer.TRIAL, view.timeouts.trial) and not between_runs:
        return "etcd does not serve with the new settings"
    return ""


def _acquit(view: View, disk_state: DiskState) -> Step | None:
    """The new settings are to blame only if the old ones then work."""
    failure = disk_state.failure
    if failure is None:
        return None
    if view.me.serving and not failure.halts:
        return Step(
            SaveDiskState(replace(disk_state, failure=None)), "rolling", "etcd serves again"
        )
    fails = len(view.exits) >= CRASH_LOOP or view.has_lasted(Timer.STALLED, view.timeouts.trial)
    if failure.halts and fails and not view.me.ready:
        acquitted = replace(disk_state, failure=replace(failure, halts=False))
        return Step(SaveDiskState(acquitted), "starting", "etcd fails with its old settings too")
    return None


def _rescue(view: View, disk_state: DiskState, identity: MemberIdentity) -> Step | None:
    """A member that is down anyway needs no turn to try settings that may bring it up."""
    desired, me = view.desired, view.me
    failure = (
        disk_state.failure
        if disk_state.failure and disk_state.failure.attempt == view.attempt
        else None
    )
    if view.version_too_old and view.record and view.failures(Start) >= _RETRY // 2:
        # Once the last member has run a minor version, even briefly, etcd closes the way back.
        newer = max(desired, view.record.config, key=lambda config: versions.minor(config.version))
        if versions.minor(newer.version) > versions.minor(identity.config.version):
            reason = f"the cluster has moved on to etcd {newer.version}, and I must follow"
            return installed(view, newer.version, Step(StartTrial(newer), "rolling", reason))
    if desired == identity.config or (failure and (failure.halts or view.failures(Start) < _RETRY)):
        return None
    if desired.trust != identity.config.trust and view.has_lasted(
        Timer.STALLED, view.timeouts.trial
    ):
        return Step(Stop(), "restarting", "I do not serve, and the CAs have changed")
    same_minor = versions.minor(desired.version) == versions.minor(identity.config.version)
    unborn = bool(identity.founders) and not me.has_log
    if view.failures(Start) >= CRASH_LOOP and not me.running and (same_minor or unborn):
        step = Step(StartTrial(desired), "rolling", "etcd does not start with its old settings")
        return None if me.damaged else installed(view, desired.version, step)
    return None


def restart(view: View, config: EtcdConfig) -> Step:
    if config == view.desired:
        reason = f"restarting as etcd {config.version} with the new settings"
    else:
        reason = f"restarting to take a raft snapshot before etcd {view.desired.version}"
    return Step(StartTrial(config), "rolling", reason)


def installed(view: View, version: str, then: Step) -> Step:
    if version in view.installed:
        return then
    return Step(Install(version), "installing", f"etcd {version} is not on this machine")
