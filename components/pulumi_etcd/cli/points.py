"""`--at` and `--revision`: making the data of a past moment, on this computer."""

from __future__ import annotations

import contextlib
import math
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from etcd_bootstrap.archive import restoring
from etcd_bootstrap.archive.moments import Unconfirmed
from etcd_bootstrap.archive.plans import Goal
from etcd_bootstrap.archive.rebuilding import Done, Tools
from etcd_bootstrap.formats.settings import Downloads, Settings
from etcd_bootstrap.formats.status import HEARTBEAT, furthest
from etcd_bootstrap.formats.store_keys import SETTINGS
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.arguments import values
from pulumi_etcd.cli.display import moment, say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.survey import Survey
from pulumi_etcd.cli.target import Target
from pulumi_etcd.local.folder import Folder
from pulumi_etcd.store import binaries

_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)? ?(Z|[+-]\d\d:?\d\d)?", re.ASCII)


@dataclass(frozen=True)
class Ago:
    """A time that is counted back from the agents' clock, since this computer's may be wrong."""

    seconds: float


def at(text: str) -> Goal | Ago:
    """Parse the value of `--at`."""
    text = text.strip()
    if text.lower().endswith("ago"):
        return Ago(values.duration(text[:-3]))
    match = _STAMP.fullmatch(text.upper())
    if match is None:
        raise ValueError(f'must be a time such as "{moment(time.time())}", or "10m ago"')
    day, clock, fraction, zone = match.groups("")
    if not zone:
        raise ValueError("must say its time zone: end it with Z for UTC, or with one like +02:00")
    whole = datetime.strptime(f"{day}T{clock}{zone}", "%Y-%m-%dT%H:%M:%S%z").timestamp()
    return Goal(time=whole + float(fraction or 0))


def revision(text: str) -> Goal:
    return Goal(revision=values.integer(1, 2**63 - 1)(text))


def goal(target: Target, typed: Goal | Ago | None, flag: str = "--at") -> Goal | None:
    """Turn what the user typed into a goal, by the agents' clock. Refuse a time in the future."""
    if isinstance(typed, Ago):
        return Goal(time=max(0.0, target.now() - typed.seconds))
    if typed and target.now() + 1 < typed.time < math.inf:
        warning = target.clock_warning()
        cause = f", and {warning}" if warning else ""
        raise CommandError(f"{flag} is in the future: it is {moment(target.now())} now{cause}")
    return typed


def tools_of(target: Target) -> Tools:
    """Return the function that finds or downloads an etcd to replay this cluster's log with."""
    settings, store = target.load(Settings, SETTINGS), target.store
    folders = []
    if target.platform == "local" and isinstance(store, DirectoryStore):
        folders.append(Folder(store.path.parent).binaries)
    return binaries.replayers(settings.downloads if settings else Downloads(), *folders)


@contextlib.contextmanager
def scratch(within: Path | None = None) -> Iterator[Path]:
    """Yield a path for a file, in a private folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix=".pulumi-etcd-", dir=within) as folder:
        yield Path(folder, "point.db")


def make(target: Target, goal: Goal, file: Path) -> Done:
    """Write the data as it was at `goal` to `file`.

    If the goal is a time past the end of the log, it retries for up to `HEARTBEAT` seconds, until
    the log gets there or a status shows that nothing was written in between.
    """
    say("Replaying the log")
    deadline = time.monotonic() + HEARTBEAT
    survey = Survey(target, ask=False)
    retried = False
    while True:
        try:
            done = _make(target, goal, file, survey)
            break
        except restoring.Unreachable as error:
            if not isinstance(error.why, Unconfirmed) or time.monotonic() > deadline:
                raise
            time.sleep(1.0 if retried else 0.0)
            survey = Survey(target, ask=True)
            if retried and not any(status.serving for status in survey.live_statuses):
                raise
            retried = True
    say(f"That is revision {done.point.revision}, last changed by {moment(done.point.time)}.")
    return done


def _make(target: Target, goal: Goal, file: Path, survey: Survey) -> Done:
    """Make one attempt. The statuses were read first, so they are no newer than the log."""
    statuses = [*survey.published, *(status for status in survey.asked.values() if status.settings)]
    doubt = next((status.clock_doubt for status in survey.live_statuses if status.clock_doubt), "")
    if doubt and goal.time < math.inf:
        raise CommandError(f"no time can be trusted, as {doubt}: set it right, or give --revision")
    catalog = target.catalog().with_findings(reached=filter(None, map(furthest, statuses)))
    return restoring.make(catalog, goal, target.archive, tools_of(target), file).done
