"""How much of its log a survivor gives to a restore.

A member learns that an entry is committed only after the client may have been told, so its log's
uncommitted tail can hold acknowledged writes. But a deposed leader's tail holds writes that later
leaders overruled, and its higher revision would win over their data. So the tail is given unless
something shows a later term.

This is decided before the member is fenced, since other agents plan with the revision that it
reports from then on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.disk_state import Log
from etcd_bootstrap.formats.record import Record, RecordedMember, Source
from etcd_bootstrap.formats.status import furthest
from etcd_bootstrap.rules.model.actions import Salvage, Step
from etcd_bootstrap.rules.model.view import View


def offer(view: View, record: Record, unfenced: Sequence[RecordedMember]) -> Step | None:
    """Apply this member's log and fence it, once every other survivor has shown its term.

    The member is fenced for the record's generation, which is later than its own if the record was
    rebuilt from traces.
    """
    me, identity = view.me, view.me.identity
    log = (
        me.disk_state.log if me.disk_state and identity and identity.token == record.token else None
    )
    if identity is None or log is None or me.running or me.has_fenced(identity.generation):
        return None
    if not all(r and r.disk_state and r.disk_state.log for r in map(view.report_of, unfenced)):
        return None
    doubt = next(_doubts(view, record, identity.generation, log), "")
    reason = f"replaying only what is committed: {doubt}" if doubt else "replaying my log"
    return Step(Salvage(record.generation, doubt), "restoring", reason)


def _doubts(view: View, record: Record, generation: int, log: Log) -> Iterator[str]:
    """Yield each reason to think that a later leader overruled the log's uncommitted tail."""
    signs = ((status.name, furthest(status)) for status in view.statuses or ())
    terms = [(name, m.term) for name, m in signs if m and m.generation == generation]
    terms += [("the shipped log", c.term) for c in view.chunks if c.generation == generation]
    # Data of an unknown term raises a doubt only if it is newer than this member's database.
    unknown = [
        (backup.key, backup.revision)
        for backup in ownership.own(record, view.backups or (), tag(record.lineage))
        if backup.generation == generation
    ]
    for peer in view.peers:
        disk_state = peer.disk_state
        if disk_state and disk_state.identity and disk_state.identity.token == record.token:
            if disk_state.log and disk_state.log.term:
                terms.append((peer.name, disk_state.log.term))
            else:  # Its log could not be read.
                unknown.append((peer.name, disk_state.revision or 0))
    for name, term in terms:
        if term > log.term:
            yield f"its uncommitted entries are of term {log.term}, and {name} reached term {term}"
    for name, revision in unknown:
        if revision > log.revision:
            yield f"{name} has newer data, which may be of a later term"


def log_of(view: View, source: Source | None) -> Log:
    """The `DiskState.log` of the survivor that is the source. Blank for any other source."""
    for report in view.reports:
        if (
            source
            and report.disk_state
            and report.disk_state.log
            and report.data_id == source.data_id
        ):
            return report.disk_state.log
    return Log(0, 0)


def remark(view: View, source: Source) -> str:
    """A clause that says how much of the survivor's log is used, or ""."""
    log = log_of(view, source)
    if log.omission:
        return f", without the end of its log: {log.omission}"
    return f", with its log ({log.uncommitted} uncommitted)" if log.replayed else ""
