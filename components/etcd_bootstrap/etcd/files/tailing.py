"""Follows the log of a running etcd, and gives each entry once it is known to be committed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import wal
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.net.grpc.protobuf import decode


class Gap(AgentError):
    """This member's log cannot give the next entry, now or later."""


class Cursor:
    def __init__(self, folder: Path, after: int) -> None:
        self.index = after
        """Of the last entry that was given."""
        self._folder = folder
        self._segment: Path | None = None
        self._offset = self._commit = 0
        self._crc: int | None = None
        self._pending: deque[Entry] = deque()
        """Those after `index` that have been read. A later leader may replace them."""

    def through(self, applied: int, term: int) -> Iterator[Entry]:
        """As many as can be given now, when etcd has said that it applied this much in this term.

        etcd writes down what is committed late, and from 3.6 may apply an entry before it logs it.
        An entry of that index and term is the one applied, and vouches for all before it.
        """
        pending, records = self._pending, self._records()
        try:
            while self.index < applied:
                if self._has(applied, term):
                    self._commit = max(self._commit, applied)
                while pending and self.index < min(self._commit, applied):
                    self.index += 1
                    yield pending.popleft()
                record = next(records, None) if self.index < applied else None
                if record is None:
                    return
                self._take(record)
        except (FileNotFoundError, ValueError) as error:
            raise Gap(f"the log cannot be read after entry {self.index}: {error}") from None

    def _has(self, index: int, term: int) -> bool:
        place = index - self.index - 1
        return 0 <= place < len(self._pending) and self._pending[place].term == term

    def _take(self, record: wal.Record) -> None:
        pending = self._pending
        if record.type == wal.ENTRY_TYPE:
            entry = wal.entry(record.data)
            while pending and pending[-1].number >= entry.number:
                pending.pop()
            if entry.number > self.index + len(pending) + 1:
                raise Gap(f"the log lacks entry {self.index + len(pending) + 1}")
            if entry.number > self.index:
                pending.append(entry)
        elif record.type == wal.STATE_TYPE:
            self._commit = max(self._commit, decode(wal.HARD_STATE, record.data).commit)
        elif record.type == wal.SNAPSHOT_TYPE:
            taken = decode(wal.SNAPSHOT, record.data)
            if taken.index > self.index and not self._has(taken.index, taken.term):
                raise Gap(f"a leader's snapshot replaced the log up to entry {taken.index}")

    def _records(self) -> Iterator[wal.Record]:
        """Up to the first that is not wholly written yet."""
        while True:
            segments = wal.segments(self._folder)
            if not segments:
                raise Gap("the log is missing")
            if self._segment is None:
                first = wal.needed(segments, self.index)[0]
                self._segment, self._offset = first, wal.skim(first, self.index)
            # Listed first: once a later segment is there, nothing more is added to this one.
            later = next((path for path in segments if path > self._segment), None)
            with open(self._segment, "rb") as file:
                for start, size, padded in wal.frames(file, self._offset):
                    data = file.read(padded)
                    record = wal.checked(data[:size], self._crc) if len(data) == padded else None
                    if record is None:
                        if later:
                            raise Gap(f"byte {start} of {self._segment.name} is damaged")
                        return
                    self._offset, self._crc = start + wal.FRAME + padded, record.crc
                    yield record
            if later is None:
                return
            self._segment, self._offset = later, 0
