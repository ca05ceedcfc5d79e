"""Chooses the version of a cluster whose `version` is unset.

A new cluster gets the newest release that can be had. A running one takes one step towards it in
each `pulumi up`, or stays and says why. Nothing here makes an `up` fail.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pulumi.output import contains_unknowns

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.documents import fingerprint
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.reporting import conditions
from pulumi_etcd.resources.agent_clock import AgentClock
from pulumi_etcd.resources.offer import Offer
from pulumi_etcd.resources.releases import Releases, Unavailable

HOLD_VERSION = "PULUMI_ETCD_HOLD_VERSION"
"""While this variable is set, a running cluster keeps the version that it was last given."""
_NONE_SERVES = "no member has lately said that it serves"


@dataclass(frozen=True)
class Choice:
    version: str
    remark: str = ""
    """What the user is told about the choice, or ""."""
    checksums: dict[str, str] = field(default_factory=dict)
    """The checksums that etcd's own hosts gave, to be passed on to the agents."""


@dataclass(frozen=True)
class Running:
    """What is known of a cluster that has a version."""

    version: str
    statuses: Sequence[Status] | None
    """None during a preview that does not know the store's address yet."""
    clock: AgentClock
    """A clock that has observed those statuses."""
    refusal: Callable[[str], str]
    """Returns why the guard would refuse the step to a release, or ""."""
    served_v2: bool
    """Whether `v2_api` is known ever to have been on."""
    failed_step: str
    """A release that the cluster failed to reach with the same offer, or ""."""


def attempt(offer: Offer) -> str:
    """Return a digest of all that, if changed, could make a failed upgrade succeed."""
    mirror = "" if contains_unknowns(offer.mirror) else offer.mirror
    given = [offer.releases, mirror, offer.checksums, offer.flags]
    return fingerprint(json.dumps(given, sort_keys=True).encode())


def for_new_cluster(offer: Offer, releases: Releases) -> Choice:
    if not offer.mirror or contains_unknowns(offer.mirror) or not offer.allowed:
        return Choice(offer.fallback)
    passed_over = ""
    # On 3.4 the agents cannot restore by themselves, so it is taken only if the settings
    # allow nothing else.
    candidates = [release for release in offer.allowed if versions.best([release], offer.checksums)]
    for release in candidates:
        try:
            learned = releases.verify(release)
        except Unavailable as cause:
            passed_over = passed_over or str(cause)
        else:
            remark = passed_over and f"it starts on etcd {release}: {passed_over}"
            return Choice(release, remark, learned)
    release = next(filter(releases.holds, candidates), offer.fallback)
    remark = f"it starts on etcd {release}, which could not be checked from here: {passed_over}"
    return Choice(release, remark if passed_over else "")


def for_running_cluster(cluster: Running, offer: Offer, releases: Releases) -> Choice:
    current = versions.parse(cluster.version)
    later = [release for release in offer.releases if versions.parse(release) > current]
    # A release that is more than one step away is reached by way of the others.
    steps = [release for release in later if not versions.step_error(cluster.version, release)]
    if not steps:
        return Choice(cluster.version)
    causes = []
    for release in steps:
        if cause := _against_release(cluster, offer, release):
            causes.append(cause)
            continue
        if cause := _against_any_step(cluster, offer):
            return _stay(cluster, cause)
        step = f"from etcd {current} to {release}, as version is unset. To stay, set version"
        if cluster.statuses is None or contains_unknowns(offer.mirror):
            # The preview shows the most that `up` can do.
            return Choice(release, f"once more is known, it may go {step}")
        try:
            return Choice(release, f"it goes {step}", releases.verify(release, cluster.version))
        except Unavailable as unavailable:
            causes.append(str(unavailable))
    return _stay(cluster, causes[0])


def after_unfinished_step(reached: str, declared: str, statuses: Sequence[Status]) -> Choice:
    """Choose when an earlier `up` asked for `declared`, and some member still runs `reached`."""
    failure = next((f"{s.name}: {s.failure}" for s in statuses if s.failure and not s.paused), "")
    if failure and all(status.version != declared for status in statuses):
        return Choice(
            reached,
            f"it stays on etcd {reached}, since the step to {declared} failed ({failure}). "
            f"{_try_again(declared)}",
        )
    return Choice(
        declared,
        f"it is still on its way from etcd {reached} to {declared}. To call that off, set "
        f"version to {reached}",
    )


def _stay(cluster: Running, cause: str) -> Choice:
    return Choice(cluster.version, f"it stays on etcd {cluster.version}: {cause}")


def _try_again(release: str) -> str:
    return f"Once that is mended, set version to {release} for one `pulumi up`"


def _against_release(cluster: Running, offer: Offer, release: str) -> str:
    """Return why the cluster should not move to this release, or ""."""
    if cause := offer.refusals.get(release) or cluster.refusal(release):
        return cause
    if cluster.served_v2 and versions.has_v2(cluster.version) and not versions.has_v2(release):
        return (
            f"v2_api has been on, so it may hold v2 keys, with which {release} does not start. "
            f"If they are deleted, set version to {release} for one `pulumi up`"
        )
    return ""


def _against_any_step(cluster: Running, offer: Offer) -> str:
    """Return why the cluster should not be upgraded now, to any release, or ""."""
    if cluster.failed_step:
        return f"the step to {cluster.failed_step} failed. {_try_again(cluster.failed_step)}"
    if cluster.statuses is None:
        return ""
    if not cluster.statuses:
        return "Pulumi cannot read the members' statuses. To upgrade without them, set version"
    if cause := _not_whole(cluster.statuses, int(offer.size), cluster.clock):
        return f"{cause}. A later `pulumi up` upgrades it, once it is whole"
    expiries = [status.certificates_expire for status in cluster.statuses]
    if any(0 < expiry < cluster.clock.now() + offer.renew_before for expiry in expiries):
        return "its certificates are due for renewal, which goes first"
    return ""


def _not_whole(statuses: Sequence[Status], size: int, clock: AgentClock) -> str:
    """Return why the cluster does not count as whole, or "" if it does."""
    fresh = {status.name: status for status in statuses if clock.is_fresh(status)}
    serving = [status for status in fresh.values() if status.serving]
    if not serving:
        return "; ".join(filter(None, [_NONE_SERVES, clock.warning()]))
    voters = max(serving, key=lambda status: status.time).voters
    for name in voters:
        status = fresh.get(name)
        if status is None or any(name in other.silent for other in serving):
            return f"{name} does not answer"
        if needs := [each for each in conditions.of(status) if each.needs_action]:
            return str(needs[0])
        if not (status.serving and status.current):
            return f"{name} is not settled ({status.sentence})"
    return "" if len(voters) == size else f"size is {size}, and the voters number {len(voters)}"
