"""`pulumi-etcd changes`: every put and delete, with its time, revision and client."""

from __future__ import annotations

import base64
import json
import os
import sys
from collections.abc import Iterator

from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.store_keys import SETTINGS
from pulumi_etcd.changes.change import OPEN, Break, Change
from pulumi_etcd.changes.witness import Query
from pulumi_etcd.cli import points, selecting
from pulumi_etcd.cli.display import moment, quoted, say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.selecting import Selection
from pulumi_etcd.cli.target import Target

_FOLD_FROM = 10
"""So many deletes of one revision are shown in one line."""


def show(target: Target, selection: Selection, values: bool, as_json: bool) -> None:
    count = 0

    def found(changes: list[Change]) -> None:
        nonlocal count
        if selection.by in (None, changes[0].client):
            count += len(changes)
            lines = (_as_json(c, values) for c in changes) if as_json else as_text(changes, values)
            sys.stdout.write("".join(f"{line}\n" for line in lines))

    def broken(found: Break) -> None:
        sys.stdout.flush()
        say(f"! {found.text[0].upper()}{found.text[1:]}.")

    require_log(target)
    keys = selection.keys
    query = Query(selection.since, selection.until, keys, found, keys if values else None)
    with points.scratch() as file:
        end = selecting.search(target, target.catalog(), query, file, broken)
    sys.stdout.flush()
    ends = f" The log ends at revision {end.revision}, of {moment(end.time)}."
    say(f"{count} change{'s' * (count != 1)}.{ends if selection.until == OPEN else ''}")


def require_log(target: Target) -> None:
    settings = target.load(Settings, SETTINGS)
    if settings and not settings.backups.continuous:
        raise CommandError(f"{target.name} does not ship its log: turn backups.continuous on")


def as_text(changes: list[Change], values: bool = False) -> Iterator[str]:
    """Yield the lines for the changes of one revision."""
    first, deleted = changes[0], [change.key for change in changes if change.new is None]
    start = f"{moment(first.time)}  {first.revision}  {client_name(first.client)}"
    folded = len(deleted) >= _FOLD_FROM and not values
    if folded:
        under = os.path.commonprefix(deleted) or b""  # noqa: RUF071
        yield f"{start}  delete  {len(deleted)} keys that start with {quoted(under)}"
    for change in (change for change in changes if change.new or not folded):
        old, new = (quoted(kv.value) if kv else "none" for kv in (change.old, change.new))
        shown = f"  {old} -> {new}" if values else ""
        yield f"{start}  {'put' if change.new else 'delete'}  {quoted(change.key)}{shown}"


def client_name(client: str | None) -> str:
    if client is None:
        return "-"
    return client if client.isprintable() and " " not in client else repr(client)


def as_fields(name: str, data: bytes | None) -> dict[str, str | None]:
    """Return bytes as a field of JSON. If they are not UTF-8, a second field has them exactly."""
    try:
        return {name: None if data is None else data.decode()}
    except UnicodeDecodeError as error:
        exact = base64.b64encode(error.object).decode()
        return {name: error.object.decode(errors="backslashreplace"), f"{name}_base64": exact}


def _as_json(change: Change, values: bool) -> str:
    fields = {
        "time": change.time,
        "revision": change.revision,
        "client": change.client,
        "type": "put" if change.new else "delete",
        **as_fields("key", change.key),
    }
    for name, version in (("old_value", change.old), ("value", change.new)) if values else ():
        fields.update(as_fields(name, version.value if version else None))
    return json.dumps(fields)
