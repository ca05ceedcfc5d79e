"""Settings on trial: when they are proven, and when they, and nothing else, are to blame."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.ledger import Claim, Failure, Ledger
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules import minor_steps
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Install, Note, Start, Step, Stop, Try, wait
from etcd_bootstrap.rules.model.view import CRASH_LOOP, Clock, View

_KILLS = 5
"""So many in one trial are no accident: new settings can make etcd outgrow the memory."""
_RETRY = 8
"""Exits after which a member that fails with both its old and its new settings swaps again."""


def next_step(view: View, ledger: Ledger, claim: Claim) -> Step | None:
    if ledger.failure and ledger.failure.attempt != view.attempt and quorum.agreed(view):
        # The same settings may be asked for again, once what made them fail has been mended.
        return Step(Note(replace(ledger, failure=None)), "rolling", "the failed settings are gone")
    if ledger.trial:
        return _judge(view, ledger, claim)
    return _acquit(view, ledger) or _rescue(view, ledger, claim)


def _judge(view: View, ledger: Ledger, claim: Claim) -> Step | None:
    first = minor_steps.first_try(claim.config, view.desired)
    if view.me.ready and ledger.trial == first != view.desired:
        if view.record and view.me.serving and quorum.others_serve(view, view.record):
            return installed(view, view.desired.version, restart(view, view.desired))
        return wait("I restart a second time once every member serves")
    if view.me.ready and ledger.trial:
        proven = replace(ledger, claim=replace(claim, config=ledger.trial), trial=None)
        return Step(Note(proven), "rolling", "etcd runs with its new settings")
    my_turn = view.record is not None and view.record.turn == claim.member_id
    if view.me.damaged and not my_turn:
        return None  # The old settings failed too, and hid this. The others will remove it.
    # The settings may have been corrected while these were on trial.
    asked_for = ledger.trial in (first, view.desired)
    reason = _charge(view)
    if not (reason or asked_for or view.me.running) and view.failures(Start) >= CRASH_LOOP:
        reason = "the settings on trial are no longer asked for"
    if not reason:
        return None
    failed_before = ledger.failure is not None and ledger.failure.attempt == view.attempt
    failure = Failure(view.attempt, reason, my_turn and not failed_before) if asked_for else None
    back = replace(ledger, trial=None, failure=failure)
    return Step(Stop() if view.me.running else Note(back), "reverting", reason)


def _charge(view: View) -> str:
    """What there is against the settings. Under a disk that fails, the old ones do no better."""
    own = [end for end in view.exits if not (end.killed or end.disk_failed)]
    if len(own) >= CRASH_LOOP:
        return f"etcd does not start with the new settings: {own[-1].reason}"
    if sum(end.killed for end in view.exits) >= _KILLS:
        return f"etcd was killed {_KILLS} times on trial: see whether the machine ran out of memory"
    between_runs = view.exits and not view.me.running
    if view.longer(Clock.TRIAL, view.timeouts.trial) and not between_runs:
        return "etcd does not serve with the new settings"
    return ""


def _acquit(view: View, ledger: Ledger) -> Step | None:
    """The new settings are to blame only if the old ones then work."""
    failure = ledger.failure
    if failure is None:
        return None
    if view.me.serving and not failure.halts:
        return Step(Note(replace(ledger, failure=None)), "rolling", "etcd serves again")
    fails = len(view.exits) >= CRASH_LOOP or view.longer(Clock.STALLED, view.timeouts.trial)
    if failure.halts and fails and not view.me.ready:
        acquitted = replace(ledger, failure=replace(failure, halts=False))
        return Step(Note(acquitted), "starting", "etcd fails with its old settings too")
    return None


def _rescue(view: View, ledger: Ledger, claim: Claim) -> Step | None:
    """A member that is down anyway needs no turn to try settings that may bring it up."""
    desired, me = view.desired, view.me
    failure = ledger.failure if ledger.failure and ledger.failure.attempt == view.attempt else None
    if view.version_too_old and view.record and view.failures(Start) >= _RETRY // 2:
        # Once the last member has run a minor version, even briefly, etcd closes the way back.
        newer = max(desired, view.record.config, key=lambda config: versions.minor(config.version))
        if versions.minor(newer.version) > versions.minor(claim.config.version):
            reason = f"the cluster has moved on to etcd {newer.version}, and I must follow"
            return installed(view, newer.version, Step(Try(newer), "rolling", reason))
    if desired == claim.config or (failure and (failure.halts or view.failures(Start) < _RETRY)):
        return None
    if desired.trust != claim.config.trust and view.longer(Clock.STALLED, view.timeouts.trial):
        return Step(Stop(), "restarting", "I do not serve, and the CAs have changed")
    same_minor = versions.minor(desired.version) == versions.minor(claim.config.version)
    unborn = bool(claim.founders) and not me.has_log
    if view.failures(Start) >= CRASH_LOOP and not me.running and (same_minor or unborn):
        step = Step(Try(desired), "rolling", "etcd does not start with its old settings")
        return None if me.damaged else installed(view, desired.version, step)
    return None


def restart(view: View, config: EtcdConfig) -> Step:
    if config == view.desired:
        reason = f"restarting as etcd {config.version} with the new settings"
    else:
        reason = f"restarting to take a raft snapshot before etcd {view.desired.version}"
    return Step(Try(config), "rolling", reason)


def installed(view: View, version: str, then: Step) -> Step:
    if version in view.installed:
        return then
    return Step(Install(version), "installing", f"etcd {version} is not on this machine")
