"""Standing between a replay and its etcd, and reading what each batch of requests has changed."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from etcd_bootstrap.archive.feed import BlockEnd, Item, Write
from etcd_bootstrap.etcd.client import KeyValue
from etcd_bootstrap.etcd.files.replay import Replayer
from pulumi_etcd.changes import authors, records
from pulumi_etcd.changes.change import Bound, Change, Keys
from pulumi_etcd.changes.latest import Latest


@dataclass(frozen=True)
class Query:
    since: Bound
    until: Bound
    keys: Keys
    found: Callable[[list[Change]], None]
    """Is given the changes of each revision, in order."""
    with_old_values: Keys | None = None
    """The keys whose changes are to have their old values."""
    progress: Callable[[float], None] = lambda _: None
    """Is often given the time that the replay has reached."""


class Witness:
    def __init__(self, etcd: Replayer, query: Query, latest: Latest, after: int) -> None:
        """No change up to the revision `after` is reported."""
        self._etcd, self._query, self._latest, self._after = etcd, query, latest, after
        self._watching = self._in_window = False
        self._unwatched = 0
        """How many of the requests that are still to be sent lie before the window."""
        self._read_through = 0
        self._unreported: deque[tuple[authors.Batch, list[bytes], int]] = deque()
        """Each batch that was applied, with its pages and the revision before it."""
        self._times: deque[tuple[float, float]] = deque()
        """For each block: the highest revision that it may have made, and its time."""
        self.is_past_the_window = False

    def passing(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass a replay's items through, as far as the window goes, and note the blocks' times."""
        query = self._query
        block: list[Item] = []
        for item in items:
            block.append(item)
            if isinstance(item, BlockEnd):
                query.progress(item.time)
                most = item.least + 1 if item.most == math.inf and item.least else item.most
                self._in_window |= not query.since.is_after(item.time, int(min(most, 2**63)))
                if self._in_window:
                    self._times.append((most, item.time))
                else:
                    self._unwatched += sum(isinstance(each, Write) for each in block)
                yield from block
                block = []
                if query.until.is_before(item.time, item.least + 1):
                    self.is_past_the_window = True
                    return

    def send(self, requests: list[bytes], check: Callable[[], None] | None) -> None:
        """Like `Replayer.send`. The requests must be those that `passing` has given."""
        early, requests = requests[: self._unwatched], requests[self._unwatched :]
        self._unwatched -= len(early)
        self._etcd.send(early, None if requests else check)
        if not requests:
            return
        if not self._watching:
            self._begin()
        *earlier, last = (
            b for b in authors.batches(requests, self._query.keys.needles) if b.requests
        )
        for batch in earlier:
            self._etcd.send(batch.requests, functools.partial(self._read, batch, None))
        self._etcd.send(last.requests, functools.partial(self._read, last, check))
        self._report()  # While etcd is at work.

    def finish(self) -> None:
        self._report()

    def _begin(self) -> None:
        self._watching, self._read_through = True, self._etcd.contents().revision
        if (keys := self._query.with_old_values) is not None:
            self._etcd.read(lambda file: self._latest.load(records.of_file(file, keys)))

    def _read(self, batch: authors.Batch, check: Callable[[], None] | None) -> None:
        if batch.compacts:
            self._etcd.contents()  # It waits until the compaction has stopped writing to the file.
        before = self._read_through
        pages = self._etcd.read(lambda file: records.pages_after(file, before))
        self._read_through = max([before, *map(records.last_revision, pages[-1:])])
        self._unreported.append((batch, pages, before))
        if check:
            check()

    def _report(self) -> None:
        while self._unreported:
            batch, pages, before = self._unreported.popleft()
            changes: list[Change] = []
            for record in records.of_pages(pages, self._query.keys, before):
                if changes and changes[0].revision != record[0]:
                    self._give(changes)
                    changes = []
                changes.append(self._change(batch, *record))
            self._give(changes)
            self._time_of(before)

    def _change(
        self, batch: authors.Batch, revision: int, key: bytes, new: KeyValue | None
    ) -> Change:
        remembered = self._query.with_old_values
        old = (
            self._latest.replace(key, new) if remembered is not None and key in remembered else None
        )
        client = batch.author(key, new.value if new else None)
        return Change(self._time_of(revision), revision, client, key, new, old)

    def _time_of(self, revision: int) -> float:
        """The time of the first block that had reached it. Earlier blocks are forgotten."""
        while len(self._times) > 1 and self._times[0][0] < revision:
            self._times.popleft()
        return self._times[0][1]

    def _give(self, changes: list[Change]) -> None:
        if changes:
            query, place = self._query, changes[0][:2]
            inside = not (query.since.is_after(*place) or query.until.is_before(*place))
            if inside and changes[0].revision > self._after:
                query.found(changes)
