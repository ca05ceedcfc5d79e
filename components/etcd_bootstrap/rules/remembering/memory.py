"""What an agent remembers between views. A crash loses it, which is safe.

Every wait then starts again, and an action that was to rest may be repeated sooner. The caller
supplies the time, from a clock that never goes back.
"""

from __future__ import annotations

import math
from dataclasses import replace

from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules.duties import comparing, inspecting
from etcd_bootstrap.rules.model.actions import (
    Action,
    Activate,
    AddLearner,
    Compact,
    Defragment,
    Fence,
    Install,
    MoveLeader,
    Prepare,
    Promote,
    Release,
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
from etcd_bootstrap.rules.model.jobs import RecordCheckpoint
from etcd_bootstrap.rules.model.view import FailedAction, Timer, View
from etcd_bootstrap.rules.remembering import timers
from etcd_bootstrap.rules.remembering.absences import Absences
from etcd_bootstrap.rules.remembering.latencies import Latencies
from etcd_bootstrap.rules.upkeep import space, turns

_LONGEST_REST = {AddLearner: 0.2, Promote: 0.2, WriteRecord: 2.0, Start: 10.0, Replay: 5.0}
"""etcd refuses changes for some seconds after each one: asking again is how to learn when."""
_SHORTEST_REST: dict[type[Action], float] = {Defragment: 600.0}
_STEADY = 5.0
"""An etcd that has answered for this long is not in a crash loop."""
_FORGOTTEN = 120.0
_FUTILE = 4
"""After so many failures in a row, activity on the disk is the same work again, and no progress."""
_EXITS = 8
_FORGERY_NOTICE = 3600.0


class Memory:
    def __init__(self) -> None:
        self._watch = timers.Stopwatch()
        self._exits: tuple[Exit, ...] = ()
        self._config: EtcdConfig | None = None
        self._done: dict[Action, float] = {}
        self._failed: dict[type[Action], tuple[int, str, float]] = {}
        self.absences = Absences()
        self.etcd_should_run = False
        self._damaged = False
        self._expelled = self._version_too_old = False
        self._latencies = Latencies()
        self._positions: comparing.Positions = {}
        self._contradictions = 0
        self._forged_at = -math.inf

    def succeeded(self, action: Action, now: float) -> None:
        if isinstance(action, Start):
            self.etcd_should_run, self._expelled = True, False
            self._watch.reset(Timer.TRIAL)  # Each run has all of its time. The exits are counted.
            return
        self._failed.pop(type(action), None)
        stops = isinstance(action, (Stop, StopFrozen, Restart, StartTrial, Fence, StopDiverged))
        if stops or action == Defragment(online=False):
            self.etcd_should_run = False
        if isinstance(action, (StartTrial, SetAside, Activate)):
            self._failed.pop(Start, None)
            self._exits = ()
            self._damaged = self._expelled = self._version_too_old = False
        if isinstance(
            action, (Replace, Release, Compact, Defragment, Restart, StopFrozen, MoveLeader)
        ):
            self._done[action] = now

    def failed(self, kind: type[Action], reason: str, now: float) -> None:
        count = self._failed.get(kind, (0, "", 0.0))[0] + 1
        rest = min(0.05 * (3 ** min(count - 1, 9) - 1), _LONGEST_REST.get(kind, 15.0))
        self._failed[kind] = count, reason, now + max(rest, _SHORTEST_REST.get(kind, 0.0))

    def exited(self, how: Exit, now: float) -> None:
        """etcd has stopped, and not because the agent stopped it."""
        self.failed(Start, how.reason, now)
        self._exits = (*self._exits, how)[-_EXITS:]
        self.etcd_should_run, self._expelled, self._version_too_old = (
            False,
            how.removed,
            how.version_too_old,
        )
        self._damaged = how.damaged and self._failed[Start][0] > 1

    def progress(self, measured: int) -> int:
        """The count of progress that this agent reports to its peers."""
        failed = self._failed
        counts = (failed.get(kind, (0,))[0] for kind in (Start, Install, Prepare, Defragment))
        return min(measured, timers.STILL) if max(counts) >= _FUTILE else measured

    def next_try(self, now: float) -> float:
        """Seconds until an action that failed may be tried again."""
        return min((t - now for _, _, t in self._failed.values() if t > now), default=_FORGOTTEN)

    def complete(self, view: View, now: float) -> View:
        """Add what is remembered, and what follows from it, to what has just been seen."""
        self.etcd_should_run |= view.me.running
        if view.me.ready and self._watch.held(Timer.READY, now) >= _STEADY:
            self._failed.pop(Start, None)
            self._damaged, self._exits = False, ()
        if view.me.disk_state and view.me.disk_state.config != self._config:
            self._config, self._exits = view.me.disk_state.config, ()
        grace = view.timeouts.broken
        self._done = {
            action: at
            for action, at in self._done.items()
            if (not view.me.ready if isinstance(action, StopFrozen) else now - at < grace)
        }
        if view.me.serving and not space.full(view):
            self._done = {a: at for a, at in self._done.items() if not isinstance(a, Defragment)}
        # The count of failed starts is kept while etcd loads, however long that takes.
        loading = Start if view.me.running and not view.me.ready else None
        self._failed = {
            k: f for k, f in self._failed.items() if now - f[2] < _FORGOTTEN or k is loading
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
            troubles={k: FailedAction(n, why, now < t) for k, (n, why, t) in self._failed.items()},
            expelled=self._expelled,
            version_too_old=self._version_too_old,
            exits=self._exits,
        )
        view = replace(view, held=self._watch.read(view, now))
        if disagreement := comparing.own_finding(view):
            view = replace(view, me=replace(view.me, disagreement=disagreement))
        replay_failures, replay_error, _ = self._failed.get(Replay, (0, "", 0.0))
        me = replace(
            view.me,
            want=turns.want(view),
            damaged=self._damaged,
            progress=self.progress(view.me.progress),
            latency=self._latencies.median(view, now),
            yielded=any(isinstance(action, MoveLeader) and action.slow for action in self._done),
            protection=inspecting.protection(view),
            disputed=view.job(RecordCheckpoint).result or 0,
            replay_failures=replay_failures,
            replay_error=replay_error,
        )
        return replace(view, me=me)
