"""One pass of a plan's log through a replaying etcd, with every check on the way."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Optional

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

Send = Callable[[list[bytes], Optional[Callable[[], None]]], None]


@dataclass(frozen=True)
class Replayed:
    point: Point
    entries: int
    matched: Checkpoint | None
    """The last checkpoint whose hash the replay matched."""
    damage: Flaw | None
    """The flaw of a damaged chunk that ended the replay before its goal."""


class Mismatch(Exception):
    """The replay gave something other than what the cluster recorded."""

    def __init__(self, flaw: Flaw, in_a_block: bool) -> None:
        super().__init__(flaw.reason)
        self.flaw = flaw
        self.in_a_block = in_a_block
        """Whether checking after every block may show more exactly where the mismatch begins."""


class Pass:
    """Feeds a plan's entries to etcd, and checks the revisions and hashes that result.

    Asking etcd for its revision is slow, so that is done once for each batch of blocks.
    """

    def __init__(
        self,
        plan: Plan,
        etcd: Replayer,
        start: int,
        each_block_after: float,
        send: Send | None = None,
    ) -> None:
        """`etcd` holds the log up to the entry `start`.

        After the entry `each_block_after`, the revision is checked at the end of every block.
        `send` stands in for `etcd.send`.
        """
        self._plan, self._etcd, self._each_block_after = plan, etcd, each_block_after
        self._send_to_etcd = send or etcd.send
        self._index = start
        """The last entry that was read."""
        self._revision_checked_at = start
        """The last entry at which the revision is known to be right."""
        self._hash_checked_at = start
        """The last entry at which the hash is known to be right."""
        self._time = plan.origin.point.time
        self._entries = 0
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._revision_at_most = etcd.revision()
        """An upper bound on etcd's revision once it has applied all that was read."""
        self._matched: Checkpoint | None = None
        self._deferred: Checkpoint | None = None
        """A checkpoint that cannot be compared until a compaction later in the log is replayed."""
        self._kept: tuple[Point, int] | None = None
        """The point and the number of entries of the result, once it has been saved."""

    def run(self, items: Iterable[Item]) -> Replayed:
        """Replay the items, and leave the result in the replayer's target. Raises `Mismatch`."""
        if 0 < self._plan.goal.revision < self._revision_at_most:
            raise PastTheGoal
        try:
            self._check_origin()
            damage = self._feed(items)
            point, entries = self._kept or self._keep(go_on=False)
        except Crashed as error:
            raise self._mismatch(str(error), self._revision_checked_at, self._index, True) from None
        return Replayed(point, entries, self._matched, damage)

    def _check_origin(self) -> None:
        earlier = (c for c in self._plan.checkpoints if c.index <= self._index)
        same_revision = [c for c in earlier if c.revision == self._revision_at_most]
        if same_revision:
            self._compare(checking.keys_only(same_revision[-1]))

    def _feed(self, items: Iterable[Item]) -> Flaw | None:
        """Replay the items. Return the flaw of a chunk that ended that before the goal, if any."""
        last_hash = max((checkpoint.index for checkpoint in self._plan.checkpoints), default=0)
        end = BlockEnd(self._index)
        try:
            for item in items:
                if isinstance(item, Write):
                    self._write(item)
                elif isinstance(item, Checkpoint):
                    self._reach_checkpoint(item)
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
        # A later checkpoint with the same revision has the same keys, so it can check the end.
        revision = self._etcd.revision()
        later = (c for c in self._plan.checkpoints if c.index > self._index)
        same_revision = [c for c in later if c.revision == revision]
        if same_revision:
            self._compare(checking.keys_only(same_revision[0]))

    def _write(self, write: Write) -> None:
        if self._kept is None and self._is_at_goal(write.entry):
            # Save the result, but replay on: only a later check can confirm the last entries.
            self._kept = self._keep(go_on=True)
        self._unsent.append(write.request)
        self._unsent_bytes += len(write.request)
        self._index, self._time = write.entry, max(self._time, write.time)
        self._entries += 1
        self._revision_at_most += 1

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
        self._send_to_etcd(unsent, check)

    def _check_revision(self, end: BlockEnd) -> None:
        found = self._etcd.revision()
        if not end.least <= found <= end.most:
            had = end.least if found < end.least else end.most
            how = f"it has revision {found} at entry {end.entry}, and the cluster had {had}"
            raise self._mismatch(how, self._revision_checked_at, end.entry, True)
        if end.least == end.most:
            self._revision_checked_at = end.entry

    def _reach_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._index = checkpoint.index
        self._send()
        self._check_revision(BlockEnd(checkpoint.index, checkpoint.revision, checkpoint.revision))
        self._compare(checkpoint)
        early = self._matched is not checkpoint and self._is_before_compaction_of(checkpoint)
        self._deferred = checking.keys_only(checkpoint) if early else None

    def _retry_deferred(self) -> None:
        """Compare with the deferred checkpoint, if its compaction has been replayed by now.

        Before etcd 3.5 a database's index is not saved with a compaction, so a checkpoint can have
        an index from before the compaction that its hash depends on.
        """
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
                self._matched, self._hash_checked_at = (
                    checkpoint,
                    max(self._hash_checked_at, proved),
                )
        except Differs as error:
            if not self._entries:
                raise Damaged(str(error)) from None
            raise self._mismatch(
                str(error), self._hash_checked_at, checkpoint.index, False
            ) from None

    def _mismatch(self, how: str, good: int, wrong: int, in_a_block: bool) -> Exception:
        """Return the error for a check that passed at the entry `good` and failed at `wrong`.

        If the plan has no log after `good`, the origin is to blame, and the error is `Damaged`.
        """
        plan = self._plan
        if good >= plan.end.index:
            return Damaged(how)
        key = next(chunk.key for chunk in plan.chunks if chunk.last > good)
        reason = f"the log replays wrongly after entry {good}, from {key} on: {how}"
        suspect = "" if self._matched else plan.origin.key
        return Mismatch(Flaw(key, reason, good, wrong, suspect), in_a_block)

    def _keep(self, go_on: bool) -> tuple[Point, int]:
        """Save etcd's database as the result. Return its point and the count of entries."""
        self._send()
        point = Point(self._plan.end.generation, self._index, self._etcd.revision(), self._time)
        self._etcd.keep(go_on)
        return point, self._entries
