"""The agent's status, in Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterator

from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.reporting import conditions

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_Gauge = tuple[str, str, float]
"""A gauge's name with its labels, its help text, and its value."""


def render(status: Status, now: float, backups: BackupPolicy | None = None) -> bytes:
    """Return the metrics page. `backups` is None where there is no store."""
    lines = []
    for series, meaning, value in _gauges(status, now, backups):
        name = f"pulumi_etcd_{series.partition('{')[0]}"
        lines += [f"# HELP {name} {meaning}", f"# TYPE {name} gauge"]
        lines.append(f"pulumi_etcd_{series} {float(value)}")
    return "\n".join([*lines, ""]).encode()


def _gauges(status: Status, now: float, backups: BackupPolicy | None) -> Iterator[_Gauge]:
    in_state = max(0, now - status.since) if status.since else 0
    waiting = in_state if status.state == "waiting" else 0
    labels = f"member={_quoted(status.name)},version={_quoted(status.version)}"
    yield f"info{{{labels}}}", "The member's name and its etcd version.", 1
    yield f"state{{state={_quoted(status.state)}}}", "What the agent is doing.", 1
    yield "state_seconds", "Time in that state.", in_state
    yield "waiting_seconds", "Time spent waiting, or 0.", waiting
    yield "status_age_seconds", "Time since the agent last looked.", max(0, now - status.time)
    yield "serving", "Whether the member answers linearizable reads.", status.serving
    yield "size", "The members that the settings ask for.", status.size
    yield "paused", "Whether an operator has paused the agent.", status.paused
    yield "settings_current", "Whether the published settings are in effect.", status.current
    yield "settings_failed", "Whether the settings need a person.", bool(status.failure)
    needed = sum(condition.needs_action for condition in conditions.of(status))
    yield "conditions_needing_action", "The number of conditions that need action.", needed
    yield "generation", "Rises with each restore.", status.generation
    for name in ("NOSPACE", "CORRUPT"):
        yield f"alarm_{name.lower()}", f"Whether etcd's {name} alarm is on.", name in status.alarms
    yield "members_disagreeing", "Members whose data is in dispute.", len(status.disagreeing)
    yield "history_uncompacted", "Whether history grows and nobody compacts it.", status.uncompacted
    if status.certificates_expire:
        meaning = "When the first certificate or CA expires."
        yield "certificate_expiry_timestamp_seconds", meaning, status.certificates_expire
    interval = backups.usual_interval if backups else 0
    yield "backup_interval_seconds", "Time between backups, or 0 if they are off.", interval
    yield "backup_failing", "Whether the last attempt failed.", bool(status.backup_error)
    yield "backups_damaged", "Backups that failed verification.", len(status.damaged_backups)
    if backup := status.last_backup:
        yield "backup_age_seconds", "Time since the last good backup.", max(0, now - backup.time)
        yield "backup_size_bytes", "The size of the last good backup.", backup.size
    shipped, copied = bool(backups and backups.continuous), bool(backups and backups.copy_to)
    yield "log_enabled", "Whether etcd's log is to be shipped.", shipped
    yield "copy_enabled", "Whether a second store is to be kept current.", copied
    for name, what, lag in (
        ("log", "shipped log", status.log),
        ("copy", "second store", status.copy),
    ):
        if lag:
            yield f"{name}_behind_seconds", f"How far the {what} is behind.", lag.seconds
            yield f"{name}_failing", f"Whether the {what} is in trouble.", bool(lag.trouble)
    if proof := status.proof:
        yield "restore_proved_timestamp_seconds", "When a drill last passed, or 0.", proof.proved
        yield "restore_drill_failed", "Whether the last drill failed.", bool(proof.failed)
    if restored := status.restored:
        yield "restore_timestamp_seconds", "When the cluster was last restored.", restored.time
        meaning = "The time spanned by the writes that the last restore is known to have lost."
        counted = restored.lost_revisions is not None
        at_most = restored.time - restored.data_time
        yield "restore_lost_seconds", meaning, restored.lost_seconds if counted else max(0, at_most)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'
