"""How the cluster is: for an operator, for a load balancer, and for `pulumi up`."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.reporting import conditions
from etcd_bootstrap.rules.reporting.conditions import Condition, Kind


class Verdict(enum.Enum):
    WHOLE = "whole"
    """Every member serves, and nobody needs to act."""
    DEGRADED = "degraded"
    """There is a quorum, but a member does not serve, or a condition needs action."""
    NO_QUORUM = "no quorum"
    NOT_KNOWN = "not known"
    """No member is known to serve, and those that are unheard could make a quorum."""


def of(size: int, voters: int, serving: int, unheard: int, found: Iterable[Condition]) -> Verdict:
    """`serving` and `unheard` count voters."""
    if serving:
        well = serving >= max(size, voters) and not any(each.needs_action for each in found)
        return Verdict.WHOLE if well else Verdict.DEGRADED
    may_serve_unheard = quorum.majority(unheard, voters) or not voters
    return Verdict.NOT_KNOWN if may_serve_unheard else Verdict.NO_QUORUM


def takes_clients(status: Status) -> bool:
    """For the health route, by which a load balancer chooses members."""
    return status.serving and all(
        each.kind is not Kind.WRONG_DATA for each in conditions.of(status)
    )


@dataclass(frozen=True)
class Progress:
    done: bool
    failed: bool
    reason: str


def progress(statuses: Iterable[Status], settings: str, size: int) -> Progress:
    """Whether the cluster has caught up with the settings whose fingerprint is given.

    The caller leaves out the statuses that are stale.
    """
    fresh = sorted(statuses, key=lambda s: s.name)
    informed = [s for s in fresh if s.settings == settings]
    for condition in (each for status in informed for each in conditions.of(status)):
        if condition.kind is Kind.NEEDS_OPERATOR:
            return Progress(False, True, str(condition))
    ready = {s.name: s for s in informed if s.serving and s.current and len(s.voters) == size}
    for status in ready.values():
        if all(name in ready and ready[name].voters == status.voters for name in status.voters):
            return Progress(True, False, f"{size} of {size} members serve")
    if not fresh:
        return Progress(False, False, "no agent has published its status yet")
    return Progress(False, False, "; ".join(f"{s.name}: {_as_known(s, fresh)}" for s in fresh))


def missed_by(status: Status, others: Iterable[Status]) -> str:
    """An agent that has had no answer from this one since it published, or nothing.

    Both sides of a split miss each other, and each knows best whether it serves.
    """
    later = (other for other in others if other.time > status.time)
    return min(
        (o.name for o in later if status.name in o.silent and o.name not in status.silent),
        default="",
    )


def _as_known(status: Status, others: Iterable[Status]) -> str:
    witness = missed_by(status, others)
    return f"{witness} gets no answer from it, after: " * bool(witness) + status.sentence
