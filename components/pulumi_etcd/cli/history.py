"""`pulumi-etcd history` and `logs`."""

from __future__ import annotations

import json
import re

from etcd_bootstrap.formats.history import Event, History, Logs
from etcd_bootstrap.formats.store_keys import HISTORY, LOGS
from etcd_bootstrap.stores.history import parsed
from pulumi_etcd.cli import display
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
"""Control characters are replaced, so that what a member wrote cannot control the terminal."""


def events_of(target: Target) -> list[Event]:
    return sorted(parsed(History, target.store.read(HISTORY)).events, key=lambda e: e.time)


def show(target: Target, as_json: bool) -> None:
    events = events_of(target)
    if as_json:
        listed = [{key: getattr(e, key) for key in ("time", "kind", "text", "by")} for e in events]
        print(json.dumps({"format": 1, "events": listed}, indent=2))
    elif events:
        _print([(event.time, event.kind, event.text) for event in events])
    else:
        display.say(f"{target.name} has no history yet.")


def logs(target: Target, member: str) -> None:
    keys = {e.key[len(LOGS) :].removesuffix(".json"): e.key for e in target.store.entries(LOGS)}
    if member not in keys:
        choice = f"choose from {', '.join(keys)}" if keys else "no agent has stored one yet"
        raise CommandError(f"the store has no log of {member}: {choice}")
    lines = parsed(Logs, target.store.read(keys[member])).lines
    _print([(line.time, line.source, line.text) for line in lines])


def _print(rows: list[tuple[float, str, str]]) -> None:
    for when, kind, text in rows:
        print(_CONTROL.sub(" ", f"{display.moment(when)}  {kind:7}  {text}"))
