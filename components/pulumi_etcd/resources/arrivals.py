"""How far each machine has got while the gate waits, and whether it will ever arrive."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pulumi

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.status import NO_ROUTE, Status
from pulumi_etcd.resources import kinds

_EVERY = 10.0
"""Seconds between questions to the platform, and before the first."""
AT_ONCE, RETRIED, NEVER = 0.0, 90.0, math.inf
"""How long a trouble must last to end the wait. A platform tries again, and a new role or grant
takes a minute to count."""
_SHUT_OUT = 45.0
_LINE = re.compile(r"pulumi-etcd(?:\[\d+\])?: ([^\r\n]*)")


@dataclass(frozen=True)
class Arrival:
    name: str
    machine_id: str = ""
    """Empty if the platform has launched nothing."""
    booted: bool = False
    trouble: str = ""
    """With its fix."""
    patience: float = NEVER


class LaunchReader(Protocol):
    """One of the readers that `kinds` names."""

    def read(self, address: Mapping[str, Any], heard: Collection[str]) -> list[Arrival]:
        """The machines that are wanted, but for those whose IDs are `heard`."""


@dataclass(frozen=True)
class Launches:
    kind: str
    address: Mapping[str, pulumi.Input[Any]]


def from_console(name: str, machine_id: str, console: str) -> Arrival:
    """Only our last line counts: what came before it is over."""
    last = (_LINE.findall(console) or [""])[-1]
    if NO_ROUTE in last:
        return Arrival(name, machine_id, True, last[last.index(NO_ROUTE) :], AT_ONCE)
    if last.startswith("boot failed"):
        return Arrival(name, machine_id, True, last, AT_ONCE)
    unable = "cannot fetch the agent" in last or "I have no settings or keys" in last
    return Arrival(name, machine_id, bool(last), last if unable else "")


class Watch:
    def __init__(self, launches: Mapping[str, Any] | None) -> None:
        self._launches = launches
        self._asked_at = time.monotonic()
        self._arrivals: list[Arrival] = []
        self._since: dict[str, float] = {}
        self._blind = ""
        self._formed: bool | None = None

    def hopeless(self, fresh: Sequence[Status], new: Sequence[Status] = ()) -> str:
        """Why waiting will not help, or nothing. `new` were published since the wait began."""
        now = time.monotonic()
        if self._launches and now - self._asked_at >= _EVERY:
            self._ask(self._launches, fresh)
        # An older one may be from before the route was mended.
        for status in (s for s in new if s.stranded and not s.current):
            return f"{status.name}: {status.stranded}"
        # Only vSphere's agents can say this: they publish beside the store, and its key is fixed.
        shut_out = [
            Arrival(s.name, trouble=f"the store refuses it ({s.store_error})", patience=_SHUT_OUT)
            for s in fresh
            if s.store_error
            and not (s.serving or s.generation)
            and "does not answer" not in s.store_error
        ]
        troubled = {one.name: one for one in (*self._arrivals, *shut_out) if one.trouble}
        self._since = {name: self._since.get(name, now) for name in troubled}
        for name, one in troubled.items():
            if now - self._since[name] >= one.patience:
                return f"{name}: {one.trouble}"
        return ""

    def _ask(self, launches: Mapping[str, Any], fresh: Sequence[Status]) -> None:
        reader: LaunchReader = kinds.load(launches["kind"])
        heard = {status.machine_id for status in fresh} - {""}
        try:
            self._arrivals, self._blind = reader.read(launches["address"], heard), ""
        except AgentError as error:
            self._arrivals, self._blind = [], f"the machines cannot be watched: {error}"
        self._asked_at = time.monotonic()

    def describe(self, fresh: Sequence[Status], settings: str, size: int) -> str:
        """Progress, in words that do not read like a fault unless there is one."""
        if self._formed is None:
            self._formed = any(status.serving for status in fresh)
        newest = max((s for s in fresh if s.serving), key=lambda s: s.time, default=None)
        voters = [s for s in fresh if s.serving and newest and s.name in newest.voters]
        done = [s for s in voters if s.current and s.settings == settings]
        if self._formed and len(voters) <= size:
            parts = [f"{len(done)} of {size} members updated"]
        else:
            parts = [f"{len(voters)} of {size} members serve"]
        heard = {status.machine_id for status in fresh}
        stages = {s.name: _stage(s, self._formed) for s in fresh if not s.serving}
        stages |= {
            one.name: _launch(one) for one in self._arrivals if one.machine_id not in heard - {""}
        }
        parts += [f"{name} {stage}" for name, stage in sorted(stages.items())]
        return "; ".join([*parts, *filter(None, [self._blind])])


def _stage(status: Status, formed: bool) -> str:
    if status.state in ("spare", "leaving"):
        return "is leaving"
    if formed and status.member_id:
        return "is catching up" if status.state == "joining" else "is restarting"
    if status.has_disk and status.has_etcd:
        return "has etcd and its disk"
    return "has its disk" if status.has_disk else "has etcd" if status.has_etcd else "has booted"


def _launch(one: Arrival) -> str:
    stage = "has booted" if one.booted else "is launched" if one.machine_id else "is to be launched"
    return f"{stage} ({one.trouble})" if one.trouble else stage
