"""When the webhook is told something, and when the heartbeat is called.

Each message is sent once, and tried again until the receiver takes it:

- `needs-operator`, once an agent has asked for a person for 10 s;
- `degraded` or `no-quorum`, once that has been the verdict for a minute;
- `restore`, after a restore;
- `whole`, once all has been well for 30 s after a problem that was told.

A kind of problem is told again only after it has been absent for a minute, or after `whole`. Every
agent follows the problems, so whichever becomes the `Sender` knows what is still to be told. The
sender first adds a message to `Told.unsent`, which outlives it, and only then sends it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from etcd_bootstrap.formats.notifying import Message, Notifying, Told
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model.jobs import CallHeartbeat, Duty, KeepTold, Notify
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.reporting import conditions, messages
from etcd_bootstrap.rules.reporting.sender import Sender

_RECENT_RESTORE = 86400.0
"""Seconds. An older restore is no news to a webhook that has only now been set."""
_MOST_UNSENT = 10
"""While the webhook fails, only the latest so many messages are kept for it."""


class Notifier:
    """One agent's. The caller supplies the time, from a clock that never goes back."""

    def __init__(self, told: Told) -> None:
        """`told` is what the last `KeepTold` on this machine has kept."""
        self.part: Notifying | None = None
        """For this agent's next report. None unless the settings have a receiver."""
        self._told, self._sender = told, Sender()
        self._holding: dict[str, float] = {}
        """When each kind of problem that holds now began."""
        self._last_held: dict[str, float] = {}
        self._began: float | None = None
        self._bad_since: float | None = None
        """Since when some problem has held without a pause."""
        self._owed: dict[str, Message] = {}
        """The problems that have lasted and are not told yet, even if they are over."""

    def duties(self, view: View, status: Status, now: float) -> list[Duty[Any]]:
        policy = view.settings.notify
        if not (policy.webhook or policy.heartbeat):
            self.part = None
            return []
        self._learn(view)
        kinds = tuple(dict.fromkeys(each.kind.value for each in conditions.of(status)))
        looks = self.part.looks + 1 if self.part else 1
        part = Notifying(self._told, kinds, messages.command_in(status.failure), looks)
        self._sender.look(view, now)
        self._follow(view, list(messages.problems(view, part)), now)
        sends = self._sender.is_me(view, now)
        if sends and policy.webhook:
            self._decide(view, now)
        self.part = replace(part, told=self._told)
        due = (self._notify(view), self._heartbeat(view)) if sends else ()
        return [duty for duty in (self._keep(view), *due) if duty]

    def _learn(self, view: View) -> None:
        others = [
            *(peer.notifying.told for peer in view.peers if peer.notifying),
            *(status.told for status in view.statuses or () if status.told),
        ]
        before, self._told = self._told, max([self._told, *others])
        kept = self._owed if self._told.recoveries == before.recoveries else {}
        self._owed = {kind: kept[kind] for kind in kept if kind not in self._told.problems}
        sent = view.job(Notify).result
        if sent in self._told.unsent:
            self._change(unsent=tuple(each for each in self._told.unsent if each != sent))

    def _follow(self, view: View, problems: list[Message], now: float) -> None:
        minute = view.timeouts.notify
        self._began = now if self._began is None else self._began
        before = self._holding
        self._holding = {each.kind: before.get(each.kind, now) for each in problems}
        self._last_held.update(dict.fromkeys(self._holding, now))
        self._bad_since = (
            (now if self._bad_since is None else self._bad_since) if problems else None
        )
        for problem in problems if view.settings.notify.webhook and self._sender.is_heard else ():
            lasted = now - self._holding[problem.kind] >= minute / 6
            long_bad = self._bad_since is not None and now - self._bad_since >= minute
            due = lasted and (long_bad or problem.kind == messages.NEEDS_OPERATOR)
            # A verdict that keeps changing between bad ones is told too, but only once.
            due |= long_bad and not (self._told.troubled or self._owed)
            if due and problem.kind not in self._told.problems:
                self._owed[problem.kind] = problem

    def _decide(self, view: View, now: float) -> None:
        """Add to `Told` whatever is to be told now."""
        minute = view.timeouts.notify
        for kind, message in self._owed.items():
            self._tell(message, problems=(*self._told.problems, kind), troubled=True)
        self._owed = {}
        restored = view.record.restored if view.record and view.me.serving else None
        recent = restored and view.now - restored.time < _RECENT_RESTORE
        if restored and recent and restored.time != self._told.restored:
            self._tell(messages.restore(view, restored), restored=restored.time)
        told = self._told
        absent_for = {
            kind: now - self._last_held.get(kind, self._began or 0.0) for kind in messages.PROBLEMS
        }
        standing = tuple(kind for kind in told.problems if absent_for.get(kind, 0.0) < minute)
        if told.troubled and view.me.serving and min(absent_for.values()) >= minute / 2:
            well = messages.whole(view)
            self._tell(well, problems=(), troubled=False, recoveries=told.recoveries + 1)
        elif standing != told.problems:
            self._change(problems=standing)

    def _tell(self, message: Message, **changes: Any) -> None:
        self._change(unsent=(*self._told.unsent, message)[-_MOST_UNSENT:], **changes)

    def _change(self, **changes: Any) -> None:
        self._told = replace(self._told, serial=self._told.serial + 1, **changes)

    def _notify(self, view: View) -> Notify | None:
        """Send the oldest unsent message, once this agent has tried to keep it on its machine."""
        told = self._told
        ready = view.job(KeepTold).duty == KeepTold(told) and view.job(Notify).may_run_again
        wanted = view.settings.notify.webhook and told.unsent
        return Notify(told.unsent[0]) if wanted and ready else None

    def _heartbeat(self, view: View) -> CallHeartbeat | None:
        well = view.me.serving and not self._holding
        # An idle agent has a view every 5 s, so this is at most a minute.
        due = view.job(CallHeartbeat).idle_for(view.timeouts.notify * 0.9)
        return CallHeartbeat() if view.settings.notify.heartbeat and well and due else None

    def _keep(self, view: View) -> KeepTold | None:
        wanted, job = KeepTold(self._told), view.job(KeepTold)
        due = (
            self._told.serial
            and job.idle_for(0.0)
            and (job.duty != wanted or (job.error and job.may_run_again))
        )
        return wanted if due else None
