"""What etcd needs before a member may restart on another minor version, up or down."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.record import Record, Source
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Downgrade, Step
from etcd_bootstrap.rules.model.view import Timer, View

_VERSIONED_STORAGE = (3, 6)
"""From this version on, etcd versions its storage, and panics on old kinds of entry in its log."""
_LEARNER_STARTS = 5.0
"""Seconds after which a learner that makes no progress may have been refused."""


def refusal(view: View) -> str:
    """Return why the members cannot go to the desired version, or ""."""
    reports = [view.report_of(member) for member in (view.record.voters if view.record else ())]
    configs = [r.disk_state.config for r in reports if r and r.disk_state and r.disk_state.config]
    if not configs or len(configs) < len(reports):
        return ""
    # etcd runs at its oldest member's version, so until the last one moves there is a way back.
    oldest = min((config.version for config in configs), key=versions.parse)
    serves_v2 = any("enable-v2" in config.flags for config in configs)
    return versions.step_error(oldest, view.desired.version, serves_v2)


def first_try(config: EtcdConfig, desired: EtcdConfig) -> EtcdConfig:
    """Return the config to restart with first on the way from `config` to `desired`.

    That is usually `desired`. Before an upgrade to 3.6 or later, it is the old config with a flag
    that makes etcd take a raft snapshot. The new etcd then replays none of the old one's v2
    entries, which no API can get rid of.
    """
    rises = versions.minor(config.version) < versions.minor(desired.version) >= _VERSIONED_STORAGE
    if rises and not versions.step_error(config.version, desired.version):
        return taking_snapshots(config)
    return desired


def taking_snapshots(config: EtcdConfig) -> EtcdConfig:
    return replace(config, flags={**config.flags, "snapshot-count": "1"})


def prepare(view: View) -> Step | None:
    """Before a change of minor version, get this member's storage into the older version's form.

    Returns None once it is, or if nothing is needed. A downgrade must be asked of etcd first.
    """
    assert view.me.identity
    mine, wanted = (versions.minor(c.version) for c in (view.me.identity.config, view.desired))
    if mine == wanted or mine < _VERSIONED_STORAGE:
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
    """Cancel a downgrade that the settings no longer ask for.

    If it were left on, it would hold the cluster at the old version for good.
    """
    target = view.downgrade_to
    if target and versions.minor(target) < versions.minor(view.desired.version):
        step = Step(Downgrade(""), "rolling", "calling off the downgrade")
        return step if quorum.same_settings(view) else None
    return None


def admit_learner(view: View, record: Record) -> Step | None:
    """Cancel a downgrade for a learner, since etcd lets no member of any version join during one.

    The members that have moved hold the cluster at the older version. If none has, the next turn
    asks for the downgrade again.
    """
    learner = next((member for member in record.members if member.joining), None)
    if learner is None or view.me.identity is None:
        return None
    cancel = Downgrade("")
    suspected = (
        versions.hides_downgrade(view.me.identity.config.version)
        and view.has_lasted(Timer.IDLE, _LEARNER_STARTS, learner.member_id)
        and cancel not in view.done
    )
    reason = f"ending any downgrade in etcd, so that {learner.name} can join"
    return Step(cancel, "growing", reason) if view.downgrade_to or suspected else None


def for_joiner(view: View, proven: EtcdConfig) -> EtcdConfig:
    """Return the config for a new member: `proven`, or the leader's if `proven` may not join.

    A new member replays the leader's log, which a later minor version may not understand. And once
    all the members run a later minor version, etcd admits no earlier one.
    """
    serving = [(r.leader, r.identity.config) for r in view.peers if r.serving and r.identity]
    recorded = versions.minor(proven.version)
    moved_on = all(versions.minor(config.version) > recorded for _, config in serving)
    for leads, config in serving:
        if leads and (moved_on or versions.minor(config.version) < recorded):
            return config
    return proven


def for_restore(view: View, proven: EtcdConfig, source: Source | None) -> EtcdConfig:
    """Return the config for a restore: `proven`, or a later one if the source may need that.

    The record learns of a new minor version only at the end of a turn. By then the data can be in
    that version's form, which the older etcd cannot open.
    """
    states = [report.disk_state for report in view.reports if report.disk_state]
    backup = Backup.parse(source.key) if source else None
    survivor = [s.config for s in states if source and s.data_id == source.data_id and s.config]
    written_by = backup.version if backup else (*survivor, proven)[0].version
    needed = versions.minor(written_by)
    if needed <= versions.minor(proven.version):
        return proven
    known = (
        *(state.identity.config for state in states if state.identity),
        view.desired,
        *survivor,
    )
    # With no such config, the version was set back. A roll can carry that out after the restore.
    can_go_back = not versions.step_error(written_by, proven.version)
    otherwise = replace(proven, version=written_by) if can_go_back else proven
    return next((config for config in known if versions.minor(config.version) == needed), otherwise)
