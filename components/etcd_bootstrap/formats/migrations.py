"""The only code of the agent that knows an earlier release: 39302a2 and c9bddf5.

Their records, settings, members' files and backups need no migration. A field that they did not
write gets its default, which each field's comment explains. What is left is how much their
agents can read, which their settings and statuses do not say, and the report that agents exchange
in the minutes during which a cluster changes from one of those agents to this one.
"""

from __future__ import annotations

from typing import Any

from etcd_bootstrap.formats import levels

Fields = dict[str, Any]


def after_reading(kind: str, fields: Fields) -> Fields:
    """The fields of a document of this class, as today's release would have written them."""
    if kind == "Settings":
        return {"format_level": levels.LOG, **fields}
    if kind == "Status":
        return {"format_level": levels.SNAPSHOTS, **fields}
    if kind != "Report" or "format_level" in fields:
        return fields
    level = levels.LOG if fields.get("replays") else levels.SNAPSHOTS
    migrated = {**fields, "format_level": level}
    if fields.get("want") == "a new agent":  # Both releases take a turn to change their agent.
        migrated["want"] = "nothing"
    return migrated


def before_writing(kind: str, fields: Fields) -> Fields:
    """The agent of c9bddf5 stops shipping the log unless every report has `replays`."""
    return {**fields, "replays": True} if kind == "Report" else fields
