"""The flags by which `changes` and `undo` select changes, and running a search for them."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Goal
from etcd_bootstrap.formats.point import Point
from pulumi_etcd.changes.change import OPEN, Bound, Break, Change, Keys
from pulumi_etcd.changes.search import Search
from pulumi_etcd.changes.witness import Query
from pulumi_etcd.cli import points
from pulumi_etcd.cli.display import moment, say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target

_AN_HOUR_AGO = points.Ago(3600.0)
_PROGRESS_EVERY = 5.0


@dataclass(frozen=True)
class Selection:
    since: Bound
    until: Bound
    keys: Keys
    by: str | None

    @classmethod
    def of(cls, target: Target, given: argparse.Namespace) -> Selection:
        since = _bound(target, given.since or _AN_HOUR_AGO, "--since")
        until = _bound(target, given.until, "--until") if given.until else OPEN
        if bool(since.revision) == bool(until.revision) and since.is_after(
            until.time, until.revision
        ):
            default = "" if given.since else ", which is an hour ago by default"
            raise CommandError(f"--until lies before --since{default}")
        prefixes, exact = (map(os.fsencode, typed or ()) for typed in (given.prefix, given.key))
        return cls(since, until, Keys(tuple(prefixes), frozenset(exact)), given.by)

    def has(self, change: Change) -> bool:
        """Whether a change from `since` on is selected."""
        within = not self.until.is_before(change.time, change.revision)
        return within and change.key in self.keys and self.by in (None, change.client)

    @property
    def key_flags(self) -> str:
        given = (("--prefix", self.keys.prefixes), ("--key", sorted(self.keys.exact)))
        flags = (f"{flag}={os.fsdecode(key)}" for flag, keys in given for key in keys)
        return shlex.join(flags)


def end_of_window(text: str) -> Goal | points.Ago:
    """Parse the value of `--since` or `--until`."""
    if re.fullmatch(r"\s*\d+\s*", text, re.ASCII):
        return points.revision(text.strip())
    try:
        return points.at(text)
    except ValueError as error:
        raise ValueError(f"{error}. It may also be a revision") from None


def search(
    target: Target, catalog: Catalog, query: Query, file: Path, broken: Callable[[Break], None]
) -> Point:
    """Run a search, say how far it has got while it is long, and return where it has ended."""
    said_at, end = time.monotonic(), min(query.until.time, target.now())

    def progress(reached: float) -> None:
        nonlocal said_at
        if time.monotonic() - said_at >= _PROGRESS_EVERY:
            said_at = time.monotonic()
            say(f"Replayed the log to {moment(reached)}, of {moment(end)}.")

    query = replace(query, progress=progress)
    running = Search(catalog, target.archive, points.tools_of(target), file, query, broken)
    running.run()
    assert running.reached
    return running.reached


def _bound(target: Target, typed: Goal | points.Ago, flag: str) -> Bound:
    goal = points.goal(target, typed, flag)
    assert goal
    return Bound(goal.time, goal.revision)
