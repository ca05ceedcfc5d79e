"""One pass of a plan's log through a replaying etcd, with every check on the way."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from etcd_bootstrap.archive import checking
from etcd_bootstrap.archive.checking import Differs
from etcd_bootstrap.archive.chunks import DamagedChunk
from etcd_bootstrap.archive.feed import BlockEnd, Item, PastTheGoal, Write
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files.replay import BATCH_BYTES, BATCH_ENTRIES, Crashed, Replayer
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.point import Point


@dataclass(frozen=True)
class Replayed:
    point: Point
    entries: int
    matched: Checkpoint | None
    """The last checkpoint whose hash the replay had."""
    damage: Flaw | None
    """Of a chunk that ended the replay before its goal."""


class Mismatch(Exception):
    def __init__(self, flaw: Flaw, in_a_block: bool) -> None:
        super().__init__(flaw.reason)
        self.flaw = flaw
        self.in_a_block = in_a_block
        """Checking each block by itself may show more exactly where it begins."""


class Pass:
    """Asking etcd for its revision is slow, so that is done once for a batch of blocks."""

    def __init__(self, plan: Plan, etcd: Replayer, start: int, each_block_after: float) -> None:
        """etcd holds the log up to `start`."""
        self._plan, self._etcd, self._each_block_after = plan, etcd, each_block_after
        self._index = self._right_revision = self._right_hash = start
        """The last entry that was read, and the last at which each check is known to hold."""
        self._time, self._entries = plan.origin.point.time, 0
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._revision_at_most = etcd.revision()
        self._matched: Checkpoint | None = None
        self._deferred: Checkpoint | None = None
        """One whose hash was taken after a compaction that comes later in the log."""
        self._kept: tuple[Point, int] | None = None

    def run(self, items: Iterable[Item]) -> Replayed:
        """Leaves the result in the replayer's target. Raises `Mismatch`."""
        if 0 < self._plan.goal.revision < self._revision_at_most:
            raise PastTheGoal
        try:
            self._check_origin()
            damage = self._feed(items)
            point, entries = self._kept or self._keep(go_on=False)
        except Crashed as error:
            raise self._mismatch(str(error), self._right_revision, self._index, True) from None
        return Replayed(point, entries, self._matched, damage)

    def _check_origin(self) -> None:
        held = (one for one in self._plan.checkpoints if one.index <= self._index)
        for checkpoint in [one for one in held if one.revision == self._revision_at_most][-1:]:
            self._compare(checking.keys_only(checkpoint))

    def _feed(self, items: Iterable[Item]) -> Flaw | None:
        """Gives the damage that ended it before its goal, if any did."""
        last_hash = max((checkpoint.index for checkpoint in self._plan.checkpoints), default=0)
        end = BlockEnd(self._index)
        try:
            for item in items:
                if isinstance(item, Write):
                    self._write(item)
                elif isinstance(item, Checkpoint):
                    self._pass(item)
                    if self._kept and self._matched is item:
                        return None
                else:
                    end, self._index = item, item.entry
                    self._retry_deferred()
                    if self._kept and last_hash <= end.entry and not self._deferred:
                        break
                    if self._is_batch_full() or end.entry > self._each_block_after:
                        self._send(functools.partial(self._check_revision, end))
        except DamagedChunk as error:
            self._finish(end)
            return None if self._kept else error.flaw
        self._finish(end)
        return None

    def _finish(self, end: BlockEnd) -> None:
        self._send()
        self._check_revision(end)
        # No entry that changes a key lies between the log's end and such a checkpoint.
        revision = self._etcd.revision()
        past = (one for one in self._plan.checkpoints if one.index > self._index)
        for checkpoint in [one for one in past if one.revision == revision][:1]:
            self._compare(checking.keys_only(checkpoint))

    def _write(self, write: Write) -> None:
        if self._kept is None and self._is_at_goal(write.entry):
            # Only a later check can vouch for the last entries, so the replay goes on to one.
            self._kept = self._keep(go_on=True)
        self._unsent.append(write.request)
        self._unsent_bytes += len(write.request)
        self._index, self._time = write.entry, max(self._time, write.time)
        self._entries, self._revision_at_most = self._entries + 1, self._revision_at_most + 1

    def _is_at_goal(self, next_entry: int) -> bool:
        goal = self._plan.goal.revision
        # No entry raises the revision by more than one, so etcd need seldom be asked.
        if 0 < goal <= self._revision_at_most:
            self._send()
            self._revision_at_most = self._etcd.revision()
            return goal <= self._revision_at_most
        return next_entry > self._plan.stop

    def _is_batch_full(self) -> bool:
        return len(self._unsent) >= BATCH_ENTRIES or self._unsent_bytes >= BATCH_BYTES

    def _send(self, check: Callable[[], None] | None = None) -> None:
        unsent, self._unsent, self._unsent_bytes = self._unsent, [], 0
        self._etcd.send(unsent, check)

    def _check_revision(self, end: BlockEnd) -> None:
        found = self._etcd.revision()
        if not end.least <= found <= end.most:
            had = end.least if found < end.least else end.most
            how = f"it has revision {found} at entry {end.entry}, and the cluster had {had}"
            raise self._mismatch(how, self._right_revision, end.entry, True)
        if end.least == end.most:
            self._right_revision = end.entry

    def _pass(self, checkpoint: Checkpoint) -> None:
        self._index = checkpoint.index
        self._send()
        self._check_revision(BlockEnd(checkpoint.index, checkpoint.revision, checkpoint.revision))
        self._compare(checkpoint)
        early = self._matched is not checkpoint and self._is_before_compaction_of(checkpoint)
        self._deferred = checking.keys_only(checkpoint) if early else None

    def _retry_deferred(self) -> None:
        """Before 3.5 a database's index is not saved with a compaction, and so can lag it."""
        if self._deferred:
            self._send()
            if not self._is_before_compaction_of(self._deferred):
                checkpoint, self._deferred = self._deferred, None
                self._compare(checkpoint)

    def _is_before_compaction_of(self, checkpoint: Checkpoint) -> bool:
        return self._etcd.contents().compacted < checkpoint.compacted

    def _compare(self, checkpoint: Checkpoint) -> None:
        try:
            if checking.compare(self._etcd, checkpoint):
                proved = min(self._index, checkpoint.index)
                self._matched, self._right_hash = checkpoint, max(self._right_hash, proved)
        except Differs as error:
            if not self._entries:
                raise Damaged(str(error)) from None
            raise self._mismatch(str(error), self._right_hash, checkpoint.index, False) from None

    def _mismatch(self, how: str, good: int, wrong: int, in_a_block: bool) -> Exception:
        plan = self._plan
        if good >= plan.end.index:
            return Damaged(how)
        key = next(chunk.key for chunk in plan.chunks if chunk.last > good)
        reason = f"the log replays wrongly after entry {good}, from {key} on: {how}"
        suspect = "" if self._matched else plan.origin.key
        return Mismatch(Flaw(key, reason, good, wrong, suspect), in_a_block)

    def _keep(self, go_on: bool) -> tuple[Point, int]:
        self._send()
        point = Point(self._plan.end.generation, self._index, self._etcd.revision(), self._time)
        self._etcd.keep(go_on)
        return point, self._entries
