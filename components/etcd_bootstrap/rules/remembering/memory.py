"""What an agent remembers between views. A crash loses it, which is safe.

Every wait then starts again, and an action that was backing off may be repeated sooner. The caller
supplies the time, from a clock that never goes back.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats.notifying import Notifying
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules.duties import comparing, inspecting, keys
from etcd_bootstrap.rules.model.actions import (
    Action,
    Activate,
    AddLearner,
    Compact,
    Defragment,
    Downgrade,
    Fence,
    Install,
    MoveLeader,
    Prepare,
    Promote,
    Release,
    Remove,
    Replace,
    Replay,
    Restart,
    SetAside,
    Start,
    StartTrial,
    Stop,
    StopDiverged,
    StopFrozen,
    WriteRecord,
)
from etcd_bootstrap.rules.model.jobs import RecordCheckpoint, Ship
from etcd_bootstrap.rules.model.view import FailedAction, Timer, View
from etcd_bootstrap.rules.remembering import timers
from etcd_bootstrap.rules.remembering.absences import Absences
from etcd_bootstrap.rules.remembering.latencies import Latencies
from etcd_bootstrap.rules.takeover import beginning, config
from etcd_bootstrap.rules.upkeep import space, turns

_MAX_BACKOFF = {
    AddLearner: 0.2,
    Promote: 0.2,
    Remove: 0.5,
    WriteRecord: 2.0,
    Start: 10.0,
    Replay: 5.0,
}
"""The longest wait before a retry, in seconds, for the actions that do not use the usual 15. etcd
refuses membership changes for some seconds after each one, and only asking again shows when that is
over."""
_MIN_BACKOFF: dict[type[Action], float] = {Defragment: 600.0}
_NOT_REPEATED = Replace, Release, Compact, Defragment, Restart, StopFrozen, MoveLeader, Downgrade
"""The kinds of action that go into `View.done`."""
_STEADY = 5.0
"""An etcd that has answered for this long is not in a crash loop."""
_FORGET_FAILURES_AFTER = 120.0
_FAILURES_WITHOUT_PROGRESS = 4
"""After so many failures in a row, activity on the disk is the same work again, and no progress."""
_EXITS_KEPT = 8
_FORGERY_NOTICE = 3600.0
"""Seconds for which the status mentions a forged order."""


class _Failures(NamedTuple):
    """The latest failures of one kind of action."""

    in_a_row: int = 0
    reason: str = ""
    retry_at: float = 0.0


class Memory:
    def __init__(self) -> None:
        self._stopwatch = timers.Stopwatch()
        self._exits: tuple[Exit, ...] = ()
        self._config: EtcdConfig | None = None
        self._done: dict[Action, float] = {}
        """When each action of `View.done` succeeded."""
        self._failed: dict[type[Action], _Failures] = {}
        self.absences = Absences()
        self.etcd_should_run = False
        self.notifying: Notifying | None = None
        """The `Notifier.part` of the last view."""
        self._damaged = False
        self._expelled = self._version_too_old = False
        self._latencies = Latencies()
        self._positions: comparing.Positions = {}
        self._contradictions = 0
        self._forged_at = -math.inf

    def succeeded(self, action: Action, now: float) -> None:
        if isinstance(action, (Start, StartTrial)):
            # Each config on trial, and each run of etcd, gets the whole timeout. A crash loop fails
            # the trial by its exits.
            self._stopwatch.reset(Timer.TRIAL)
        if isinstance(action, Start):
            self.etcd_should_run, self._expelled = True, False
            return
        self._failed.pop(action.kind, None)
        stops = isinstance(action, (Stop, StopFrozen, Restart, StartTrial, Fence, StopDiverged))
        if stops or action == Defragment(online=False):
            self.etcd_should_run = False
        if isinstance(action, (StartTrial, SetAside, Activate)):
            self._failed.pop(Start, None)
            self._exits = ()
            self._damaged = self._expelled = self._version_too_old = False
        if isinstance(action, _NOT_REPEATED):
            self._done[action] = now

    def failed(self, kind: type[Action], reason: str, now: float) -> None:
        count = self._failed.get(kind, _Failures()).in_a_row + 1
        backoff = min(0.05 * (3 ** min(count - 1, 9) - 1), _MAX_BACKOFF.get(kind, 15.0))
        retry_at = now + max(backoff, _MIN_BACKOFF.get(kind, 0.0))
        self._failed[kind] = _Failures(count, reason, retry_at)

    def exited(self, how: Exit, now: float) -> None:
        """Note that etcd has exited, though the agent did not stop it."""
        self.failed(Start, how.reason, now)
        self._exits = (*self._exits, how)[-_EXITS_KEPT:]
        self.etcd_should_run = False
        self._expelled = how.removed
        self._version_too_old = how.version_too_old
        self._damaged = how.damaged and self._failed[Start].in_a_row > 1

    def progress(self, measured: int) -> int:
        """The count of progress that this agent reports to its peers."""
        kinds = Start, Install, Prepare, Defragment
        counts = (self._failed.get(kind, _Failures()).in_a_row for kind in kinds)
        return (
            min(measured, timers.STILL) if max(counts) >= _FAILURES_WITHOUT_PROGRESS else measured
        )

    def next_try(self, now: float) -> float:
        """Seconds until an action that failed may be tried again."""
        waits = (each.retry_at - now for each in self._failed.values() if each.retry_at > now)
        return min(waits, default=_FORGET_FAILURES_AFTER)

    def complete(self, view: View, now: float) -> View:
        """Add what is remembered, and what follows from it, to what has just been seen."""
        self.etcd_should_run |= view.me.running
        if view.me.ready and self._stopwatch.held(Timer.READY, now) >= _STEADY:
            self._failed.pop(Start, None)
            self._damaged, self._exits = False, ()
        if view.me.disk_state and view.me.disk_state.config != self._config:
            self._config, self._exits = view.me.disk_state.config, ()
        grace = view.timeouts.broken
        # An etcd that stays frozen waits longer for its next restart than for a new machine.
        still_frozen = 0.0 if view.me.ready else 2 * grace
        self._done = {
            action: at
            for action, at in self._done.items()
            if now - at < (still_frozen if isinstance(action, StopFrozen) else grace)
        }
        if view.me.serving and not space.full(view):
            self._done = {a: at for a, at in self._done.items() if not isinstance(a, Defragment)}
        # The count of failed starts is kept while etcd loads, however long that takes.
        loading = Start if view.me.running and not view.me.ready else None
        self._failed = {
            kind: failures
            for kind, failures in self._failed.items()
            if now - failures.retry_at < _FORGET_FAILURES_AFTER or kind is loading
        }
        before, self._positions = self._positions, comparing.positions(view)
        self._contradictions += comparing.revisions_contradict(self._positions, before)
        self._forged_at = now if view.forged_order else self._forged_at
        view = replace(
            view,
            contradictions=view.contradictions + self._contradictions,
            recently_forged=now - self._forged_at < _FORGERY_NOTICE,
            gone=self.absences.gone(view, now),
            done=frozenset(self._done),
            failed_actions={
                kind: FailedAction(count, reason, now < retry_at)
                for kind, (count, reason, retry_at) in self._failed.items()
            },
            expelled=self._expelled,
            version_too_old=self._version_too_old,
            exits=self._exits,
        )
        view = replace(view, desired=config.desired(view))
        view = replace(view, me=replace(view.me, obstacle=beginning.obstacle(view)))
        view = replace(view, timers=self._stopwatch.read(view, now))
        if disagreement := comparing.own_finding(view):
            view = replace(view, me=replace(view.me, disagreement=disagreement))
        replay_failures, replay_error, _ = self._failed.get(Replay, _Failures())
        shipment = view.job(Ship).result
        me = replace(
            view.me,
            want=turns.want(view),
            damaged=self._damaged,
            progress=self.progress(view.me.progress),
            latency=self._latencies.median(view, now),
            yielded=any(isinstance(action, MoveLeader) and action.slow for action in self._done),
            key_ids=keys.usable(view),
            notifying=self.notifying,
            shipped=shipment.stored if shipment else 0,
            protection=inspecting.protection(view),
            disputed=view.job(RecordCheckpoint).result or 0,
            replay_failures=replay_failures,
            replay_error=replay_error,
        )
        return replace(view, me=me)
