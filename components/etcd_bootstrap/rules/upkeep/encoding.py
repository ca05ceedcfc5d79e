"""In which format, and under which key, new backups and chunks are stored.

The settings say what is wanted, and the record says what is in force. The coordinator changes the
record only once every member has shown that it can use the new key, since any of them may have to
restore alone. A member that falls silent later changes nothing.
"""

from __future__ import annotations

from collections.abc import Iterable

from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.encoding import PLAIN, Encoding
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model import prose, quorum
from etcd_bootstrap.rules.model.actions import Step
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.upkeep import new_agent


def wanted(view: View) -> Encoding:
    return Encoding(compressed=True, key_id=next(iter(view.settings.backups.key_ids), ""))


def in_force(view: View) -> Encoding:
    """Return how this agent stores an object now.

    An earlier agent makes everyone write format 1, but never in the clear once a key is in force.
    A record that was rebuilt, or that an earlier agent wrote, has no encoding yet.
    """
    recorded = view.record.encoding if view.record else None
    if _has_earlier_agent(view) and not (recorded and recorded.key_id):
        return PLAIN
    return recorded or wanted(view)


def to_record(view: View, record: Record) -> Encoding | None:
    """The encoding for the record of the generation that follows this one."""
    usable = view.store is not StoreState.NONE and not _has_earlier_agent(view)
    return record.encoding or (wanted(view) if usable else None)


def change(view: View, record: Record) -> Step | None:
    """Put the wanted encoding in force, if every member is ready for it."""
    new = wanted(view)
    if record.encoding == new or view.store is StoreState.NONE or _has_earlier_agent(view):
        return None
    if record.encoding and (_unready_members(view, record) or not quorum.same_settings(view)):
        return None
    how = f"encrypted with the key {new.key_id}" if new.key_id else "compressed, and not encrypted"
    return Step(view.amend(record, encoding=new), "serving", f"new backups are {how}")


def is_pending(view: View) -> bool:
    """Whether the settings ask for another key than the one that is in force."""
    return view.store is not StoreState.NONE and in_force(view).key_id != wanted(view).key_id


def why_pending(view: View) -> str:
    """Return which members keep a new key from being used, as a clause, or ""."""
    unready = _unready_members(view, view.record) if view.record and is_pending(view) else ""
    return unready and f"the key {wanted(view).key_id} encrypts once {unready} can use it"


def without_key(view: View, reports: Iterable[Report]) -> list[Report]:
    """Return the reports of the agents that have yet to show that they can use the wanted key."""
    key_id = wanted(view).key_id
    return [report for report in reports if key_id and key_id not in report.key_ids]


def _unready_members(view: View, record: Record) -> str:
    if not wanted(view).key_id:
        return ""
    reports = ((member, view.report_of(member)) for member in record.members)
    return prose.names(m for m, report in reports if report is None or without_key(view, [report]))


def _has_earlier_agent(view: View) -> bool:
    """Whether an agent that cannot read format 2 answers, or is about to be changed to."""
    named = view.settings.format_level < levels.COMPRESSED
    return named or bool(new_agent.unable_to_read(view, levels.COMPRESSED))
