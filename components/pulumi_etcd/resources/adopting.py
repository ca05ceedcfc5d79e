"""How the guard checks `adopt`, and which version a cluster runs while it is being taken over."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pulumi.output import contains_unknowns

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.takeover import Stage
from etcd_bootstrap.rules.takeover import checks
from pulumi_etcd.arguments.spec import Spec
from pulumi_etcd.resources import old_cluster
from pulumi_etcd.resources.offer import Offer
from pulumi_etcd.resources.provider import Props
from pulumi_etcd.resources.versioning import Judgement, Statuses

OLD_CLUSTER = "oldCluster"
"""The guard's input with the endpoints and the login. It is kept out of the state."""
_ADOPT, _JOIN, _FINISH = "adopt", "join", "finish"
_REVERSIBLE = (Stage.CHECKING, Stage.JOINING)


def inputs(spec: Spec) -> Props:
    if spec.adopt is None:
        return {}
    return {
        _ADOPT: _FINISH if spec.adopt.finish else _JOIN,
        OLD_CLUSTER: {"endpoints": list(spec.adopt.endpoints), "login": spec.adopt.login},
    }


def begins_finish(olds: Mapping[str, object], news: Mapping[str, object]) -> bool:
    """Return whether the guard's new inputs ask for the finish, and its old ones did not."""
    return news.get(_ADOPT) == _FINISH != olds.get(_ADOPT)


def refusal(olds: Props, news: Props, statuses: Statuses) -> str:
    """Return why `adopt` may not change as asked, or ""."""
    before, now = olds.get(_ADOPT), news.get(_ADOPT)
    if before == now or (not olds and now is None):
        return ""
    latest = _latest(statuses())
    stage = latest.takeover.stage if latest and latest.takeover else None
    has_data = latest is not None and latest.generation > 0
    if now is None and not (has_data and stage in (None, Stage.HANDING_OVER)):
        return (
            "adopt cannot be removed until the statuses show that the takeover has finished. Put "
            "it back, and set adopt.finish. To call the takeover off, run `pulumi destroy`."
        )
    if olds and before is None and has_data:
        return "adopt is only for a new cluster, and this one has data. Put it in a new stack."
    if now == _FINISH and not has_data:
        return (
            "adopt.finish needs a takeover that is under way. Run `pulumi up` without it first, "
            "and move the clients."
        )
    if (before, now) == (_FINISH, _JOIN) and stage not in _REVERSIBLE:
        return "adopt.finish cannot be taken back once the finish has begun. Set it again."
    return ""


def warnings(news: Props, statuses: Statuses) -> Iterator[str]:
    if news.get(_ADOPT) != _FINISH:
        return
    guests = (guest for s in statuses() if s.takeover for guest in s.takeover.guests)
    if in_use := sorted({guest.name for guest in guests if guest.in_use}):
        yield (
            f"clients still write, watch or keep leases through {', '.join(in_use)}, which "
            "adopt.finish removes. Those that know no new member will lose the cluster"
        )


def version(olds: Props, news: Props, statuses: Statuses) -> Judgement | None:
    """Choose or check the version while a takeover holds it, and otherwise return None."""
    if _ADOPT not in news and not olds:
        return None
    latest = _latest(statuses()) if _ADOPT in news or not news["requested"] else None
    wanted, current = news["requested"], olds.get("version", "")
    state = {"version": wanted or current, "reached": "", "checksums": olds.get("checksums", {})}
    if latest is None or not latest.generation:
        if _ADOPT not in news:
            return None
        return Judgement(state) if wanted else _of_the_old_cluster(news, state)
    if latest.takeover is None or not current:
        return None
    state["reached"] = olds.get("reached", "")
    if wanted and versions.minor(wanted) != versions.minor(current):
        return Judgement(
            state, f"version {wanted} cannot follow {current} until the takeover has finished"
        )
    return Judgement(state)


def _of_the_old_cluster(news: Props, state: Props) -> Judgement:
    """Choose a release of the old cluster's minor version. The agents check one that is set."""
    offer, given = Offer(**news["offer"]), news[OLD_CLUSTER]
    if contains_unknowns(given):  # It is chosen again, before anything uses it.
        return Judgement({**state, "version": state["version"] or offer.fallback})
    old = old_cluster.survey(given["endpoints"], given["login"])
    if not old.answers:
        cause = (
            f"version is needed, since the old cluster does not answer from here "
            f"({next(iter(old.errors.values()))}). Set it to a release of that cluster's minor "
            "version"
        )
        return Judgement(state, "" if state["version"] else cause)
    if cause := checks.version(old, ""):
        return Judgement(state, cause)
    (series,) = checks.series_of(old.answers)
    ours = [r for r in (*offer.at_hand, *offer.releases) if r.startswith(f"{series}.")]
    ours = [release for release in ours if release not in offer.refusals] or ours
    return Judgement({**state, "version": ours[0]})


def _latest(statuses: list[Status]) -> Status | None:
    return max(statuses, key=lambda status: (status.generation, status.time), default=None)
