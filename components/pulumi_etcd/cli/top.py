"""`pulumi-etcd top`: what fills the database and who writes most, from the store alone."""

from __future__ import annotations

import json
import math
import os
from collections import Counter
from pathlib import Path

from etcd_bootstrap.archive import restoring
from etcd_bootstrap.archive.plans import NEWEST, Plan
from etcd_bootstrap.formats.point import Point
from pulumi_etcd.changes.change import OPEN, Bound
from pulumi_etcd.changes.usage import Share, Usage
from pulumi_etcd.changes.witness import Query
from pulumi_etcd.cli import changes, display, points, selecting
from pulumi_etcd.cli.display import moment, quoted, say
from pulumi_etcd.cli.target import Target

_MINUTES = 10
_ROWS, _WRITERS = 30, 10


def show(target: Target, prefix: str, depth: int, as_json: bool) -> None:
    usage = Usage(os.fsencode(prefix), depth)
    with points.scratch() as file:
        end, minutes = _rebuild(target, usage, file)
        usage.count_contents(file)
    shares = sorted(
        usage.shares.items(), key=lambda row: (-row[1].bytes - row[1].history_bytes, row[0])
    )
    if as_json:
        for group, share in shares:
            sizes = {"keys": share.keys, "bytes": share.bytes, "history_bytes": share.history_bytes}
            rate = share.writes.total() / minutes if minutes else None
            writes = {"writes_per_minute": rate, "top_writer": _top_writer(share)}
            print(json.dumps({**changes.as_fields("prefix", group), **sizes, **writes}))
    else:
        _print_tables(shares, minutes)
    counted = f"over the last {minutes:.3g} minutes" if minutes else "only while the log is shipped"
    say(f"That is revision {end.revision}, of {moment(end.time)}. Writes are counted {counted}.")


def _rebuild(target: Target, usage: Usage, file: Path) -> tuple[Point, float]:
    """Make the newest data, and return its point and the minutes in which writes were counted."""
    catalog, now = target.catalog(), target.now()
    plan = catalog.plan()
    if not (isinstance(plan, Plan) and plan.origin.takes_log and catalog.chunks):
        made = restoring.make(catalog, NEWEST, target.archive, points.tools_of(target), file)
        return made.done.point, 0.0
    since = max(now - 60 * _MINUTES, math.nextafter(catalog.ranges[-1].start.time, math.inf))
    query = Query(Bound(since), OPEN, usage.keys, usage.count_writes)
    end = selecting.search(target, catalog, query, file, lambda _: None)
    return end, max(now - since, 1.0) / 60


def _print_tables(shares: list[tuple[bytes, Share]], minutes: float) -> None:
    def rate(writes: int) -> str:
        return f"{writes / minutes:.1f}" if minutes else "-"

    rows = [
        (
            quoted(group),
            str(share.keys),
            display.size(share.bytes),
            display.size(share.history_bytes),
            rate(share.writes.total()),
            changes.client_name(_top_writer(share)),
        )
        for group, share in shares[:_ROWS]
    ]
    print(display.table([("PREFIX", "KEYS", "LIVE", "HISTORY", "WRITES/MIN", "MOST BY"), *rows]))
    if len(shares) > _ROWS:
        print(f"and {len(shares) - _ROWS} smaller ones, which --json lists")
    writes: Counter[str | None] = Counter()
    for _, share in shares:
        writes.update(share.writes)
    if writes:
        most = ((changes.client_name(name), rate(n)) for name, n in writes.most_common(_WRITERS))
        print(f"\n{display.table([('CLIENT', 'WRITES/MIN'), *most])}")


def _top_writer(share: Share) -> str | None:
    return next((client for client, _ in share.writes.most_common(1)), None)
