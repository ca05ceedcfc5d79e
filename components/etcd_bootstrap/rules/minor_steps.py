"""What etcd needs before a member may restart on another minor version, up or down."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Downgrade, Step
from etcd_bootstrap.rules.model.view import View

_STRICT = (3, 6)
"""From here etcd versions its storage, and panics on old kinds of entry in its log."""


def refusal(view: View) -> str:
    """Why the members cannot go to the desired version, or nothing."""
    reports = [view.report_of(member) for member in (view.record.voters if view.record else ())]
    configs = [r.disk_state.config for r in reports if r and r.disk_state and r.disk_state.config]
    if not configs or len(configs) < len(reports):
        return ""
    # etcd runs at its oldest member's version, so until the last one moves there is a way back.
    oldest = min((config.version for config in configs), key=versions.parse)
    serves_v2 = any("enable-v2" in config.flags for config in configs)
    return versions.step_error(oldest, view.desired.version, serves_v2)


def first_try(config: EtcdConfig, desired: EtcdConfig) -> EtcdConfig:
    """The desired config, or on the way up one under which the old etcd takes a raft snapshot.

    The new etcd then replays none of the old one's v2 entries, which no API can get rid of.
    """
    rises = versions.minor(config.version) < versions.minor(desired.version) >= _STRICT
    if rises and not versions.step_error(config.version, desired.version):
        return replace(config, flags={**config.flags, "snapshot-count": "1"})
    return desired


def prepare(view: View) -> Step | None:
    """Until this member's data is in the form of the older of the two versions."""
    assert view.me.identity
    mine, wanted = (versions.minor(c.version) for c in (view.me.identity.config, view.desired))
    if mine == wanted or mine < _STRICT:
        return None
    older = versions.series(min(mine, wanted))
    running = {
        versions.minor(r.identity.config.version) for r in view.reports if r.identity and r.serving
    }
    if wanted < mine and running == {mine} and view.downgrade_to != f"{older}.0":
        return Step(Downgrade(older), "rolling", f"asking etcd to prepare a downgrade to {older}")
    if view.storage_version != f"{older}.0":
        return Step(None, "rolling", f"etcd is bringing its storage to version {older}")
    return None


def call_off(view: View) -> Step | None:
    """A downgrade that is left on would hold the cluster at the old version for good."""
    target = view.downgrade_to
    if target and versions.minor(target) < versions.minor(view.desired.version):
        step = Step(Downgrade(""), "rolling", "calling off the downgrade")
        return step if quorum.same_settings(view) else None
    return None


def for_joiner(view: View, proven: EtcdConfig) -> EtcdConfig:
    """A joiner replays the leader's log, which a later minor version may not understand."""
    for report in view.peers:
        leaders = report.identity.config if report.leader and report.identity else proven
        if versions.minor(leaders.version) < versions.minor(proven.version):
            return leaders
    return proven
