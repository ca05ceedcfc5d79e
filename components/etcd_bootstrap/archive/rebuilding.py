"""Making the database of a chosen moment from a backup and the log that follows it."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.chunks import Request
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import bolt, replay
from etcd_bootstrap.formats.agreement import Hash
from etcd_bootstrap.formats.backup import POINT, REPLAYED, Backup
from etcd_bootstrap.formats.proof import Checkpoint
from etcd_bootstrap.host import files
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.directory import DirectoryStore


@dataclass(frozen=True)
class Goal:
    """Where to stop. The default is the log's end."""

    time: float = math.inf
    revision: int = 0


END = Goal()


@dataclass(frozen=True)
class Rebuilt:
    backup: Backup
    """A name for it."""
    time: float
    """All in it had been written by then."""
    entries: int
    obstacle: str
    """What ended the replay before its goal and before the log's end."""
    damaged: tuple[str, ...]
    hash: Hash | None = None
    """At the checkpoint. None if the replay did not get there."""


class TooNew(AgentError):
    """The backup holds writes from after the goal, since it took time to begin."""


def version_for(base: Backup, preferred: Iterable[str]) -> str:
    """A log is replayed by the minor version that wrote it."""
    minor = versions.minor(base.version)
    fitting = (version for version in preferred if versions.minor(version) == minor)
    # A backup from the midst of a downgrade names no patch.
    fallback = str(versions.newest(minor)) if base.version.endswith(".0") else base.version
    return next(fitting, fallback)


def rebuild(
    store: Store,
    base: Backup,
    tools: Path,
    target: Path,
    goal: Goal = END,
    checkpoint: Checkpoint | None = None,
) -> Rebuilt:
    """Make `target`, a database with no hash at its end. `Damaged` is about the base."""
    try:
        file = _fetch(store, base, _fetched(target))
        feed = _Feed(store, base, max(bolt.consistent_index(file), base.index), goal.time)
        with replay.replaying(tools, file, target) as replayer:
            _fetched(target).unlink(missing_ok=True)
            found = _hash_at(checkpoint, feed, replayer) if checkpoint else None
            if goal.revision:
                _advance_to(goal.revision, feed, replayer)
            else:
                replayer.apply(feed.through(math.inf))
            revision = replayer.revision()
    finally:
        _fetched(target).unlink(missing_ok=True)
    named = dataclasses.replace(
        base,
        revision=revision,
        time=int(feed.time),
        label=REPLAYED if goal == END else POINT,
        size=target.stat().st_size,
        index=feed.index,
    )
    obstacle = feed.reader.obstacle if feed.exhausted else ""
    damaged = tuple(chunk.key for chunk in feed.reader.damaged)
    return Rebuilt(named, feed.time, feed.count, obstacle, damaged, found)


def discard(target: Path) -> None:
    """Delete what `rebuild` made, or left behind in a crash."""
    replay.discard(target)
    _fetched(target).unlink(missing_ok=True)


def _fetched(target: Path) -> Path:
    return target.with_name(f".{target.name}.base{files.PARTIAL}")


def _fetch(store: Store, base: Backup, copy: Path) -> Path:
    if isinstance(store, DirectoryStore):
        return store.path / base.key
    files.write_scratch(copy, store.download(base.key))
    return copy


def _hash_at(checkpoint: Checkpoint, feed: _Feed, replayer: replay.Replayer) -> Hash | None:
    if feed.index > checkpoint.index:
        raise TooNew("the backup is newer than the hash")
    replayer.apply(feed.through(checkpoint.index))
    revision, wanted = replayer.revision(), checkpoint.hash.revision
    # Asked for the revision of a compaction, etcd answers from memory, or refuses.
    found = replayer.hash(wanted if revision > wanted else 0)
    # The log's last entries may change no data, and then they are in no chunk.
    there = (found.revision, found.compacted) == (wanted, checkpoint.hash.compacted)
    return found if there or feed.reader.reached >= checkpoint.index else None


def _advance_to(revision: int, feed: _Feed, replayer: replay.Replayer) -> None:
    """No entry raises the revision by more than one."""
    lacking = revision - replayer.revision()
    if lacking < 0:
        raise TooNew(f"the backup is past revision {revision}")
    while lacking > 0 and not feed.exhausted:
        replayer.apply(itertools.islice(feed.through(math.inf), lacking))
        lacking = revision - replayer.revision()


class _Feed:
    """The requests that follow a backup's own, up to a time."""

    def __init__(self, store: Store, base: Backup, start: int, until: float) -> None:
        self.reader = chunks.Reader(store, base.lineage, base.generation, base.index)
        self.index, self.time, self.count = start, float(base.time), 0
        """How far it has been read."""
        self.exhausted = False
        self._requests = self._read(base.index, start, until)
        self._held: Request | None = None

    def through(self, index: float) -> Iterator[bytes]:
        while request := self._held or next(self._requests, None):
            self._held = request if request[0] > index else None
            if self._held:
                return
            self.index, self.count = request[0], self.count + 1
            yield request[1]

    def _read(self, certain: int, start: int, until: float) -> Iterator[Request]:
        for block in self.reader:
            if block.time <= until:
                self.time = max(self.time, block.time)
                yield from (request for request in block.requests() if request[0] > self.index)
                self.index = max(self.index, block.last)
            elif any(max(certain, block.first - 1) < n <= start for n, _ in block.requests()):
                raise TooNew("the backup holds writes from after that time")
            elif block.last >= start:
                return
        self.exhausted = True
