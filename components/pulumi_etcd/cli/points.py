"""`--at` and `--revision`: making the data of a past moment, on this computer."""

from __future__ import annotations

import contextlib
import re
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from etcd_bootstrap.archive.rebuilding import Goal, Rebuilt
from etcd_bootstrap.formats.settings import Downloads, Settings
from etcd_bootstrap.formats.status import furthest
from etcd_bootstrap.formats.store_keys import SETTINGS
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.statuses import read_statuses
from pulumi_etcd.arguments import values
from pulumi_etcd.cli.display import moment, say
from pulumi_etcd.cli.target import Target
from pulumi_etcd.local.folder import Folder
from pulumi_etcd.store import binaries
from pulumi_etcd.store.archive import Archive, Tools

_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)? ?(Z|[+-]\d\d:?\d\d)?", re.ASCII)


def at(text: str) -> Goal:
    text, now = text.strip(), time.time()
    if text.lower().endswith("ago"):
        return Goal(time=max(0.0, now - values.duration(text[:-3])))
    match = _STAMP.fullmatch(text.upper())
    if match is None:
        raise ValueError(f'must be a time such as "{moment(now)}", or "10m ago"')
    day, clock, fraction, zone = match.groups("")
    if not zone:
        raise ValueError("must say its time zone: end it with Z for UTC, or with one like +02:00")
    whole = datetime.strptime(f"{day}T{clock}{zone}", "%Y-%m-%dT%H:%M:%S%z").timestamp()
    if whole > now + 1:
        raise ValueError(f"is in the future: it is {moment(now)} now")
    return Goal(time=whole + float(fraction or 0))


def revision(text: str) -> Goal:
    return Goal(revision=values.integer(1, 2**63 - 1)(text))


def tools_of(target: Target) -> Tools:
    settings, store = target.load(Settings, SETTINGS), target.store
    shelves = []
    if target.platform == "local" and isinstance(store, DirectoryStore):
        shelves.append(Folder(store.path.parent).binaries)
    return binaries.replayers(settings.downloads if settings else Downloads(), *shelves)


@contextlib.contextmanager
def scratch(within: Path | None = None) -> Iterator[Path]:
    """A file's name, in a private folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix=".pulumi-etcd-", dir=within) as folder:
        yield Path(folder, "point.db")


def make(target: Target, goal: Goal, file: Path) -> Rebuilt:
    say("Replaying the log")
    # Before the log is listed, so that they are no newer than it.
    known = list(filter(None, map(furthest, read_statuses(target.store))))
    archive = Archive.read(target.store, target.record())
    rebuilt = archive.make(goal, tools_of(target), file, known)
    say(f"That is revision {rebuilt.backup.revision}, last changed by {moment(rebuilt.time)}.")
    return rebuilt
