"""Follows the log of a running etcd, and yields each entry once it is known to be committed."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import wal
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.net.grpc.protobuf import decode


class Gap(AgentError):
    """This member's log cannot give the next entry, now or later."""


class Cursor:
    def __init__(self, folders: Sequence[Path], after: int) -> None:
        """`folders` are etcd's own, and any that holds files which etcd has since deleted."""
        self.index = after
        """The index of the last entry that was yielded."""
        self._folders = folders
        self._segment = ""
        """The name of the file that is being read."""
        self._offset = self._commit = 0
        self._crc: int | None = None
        self._pending: deque[Entry] = deque()
        """The entries after `index` that have been read. A later leader may replace them."""

    def through(self, applied: int, term: int) -> Iterator[Entry]:
        """Yield the next entries that are known to be committed, up to the index `applied`.

        `applied` and `term` are from etcd's status. The log records the commit index late, and from
        3.6 etcd may apply an entry before it logs it, so the log's entry at that index may be an
        old one. If it has that term too, it is the one that etcd applied, which proves that it and
        all before it are committed.
        """
        pending, records = self._pending, self._records()
        try:
            while self.index < applied:
                if self._is_pending(applied, term):
                    self._commit = max(self._commit, applied)
                while pending and self.index < min(self._commit, applied):
                    self.index += 1
                    yield pending.popleft()
                record = next(records, None) if self.index < applied else None
                if record is None:
                    return
                self._handle(record)
        except (FileNotFoundError, ValueError) as error:
            raise Gap(f"the log cannot be read after entry {self.index}: {error}") from None

    def _is_pending(self, index: int, term: int) -> bool:
        place = index - self.index - 1
        return 0 <= place < len(self._pending) and self._pending[place].term == term

    def _handle(self, record: wal.Record) -> None:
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
            if taken.index > self.index and not self._is_pending(taken.index, taken.term):
                raise Gap(f"a leader's snapshot replaced the log up to entry {taken.index}")

    def _records(self) -> Iterator[wal.Record]:
        """Yield the unread records, up to the first that is not completely written yet."""
        while True:
            segments = wal.segments(*self._folders)
            if not segments:
                raise Gap("the log is missing")
            if not self._segment:
                first = wal.needed(segments, self.index)[0]
                self._segment, self._offset = first.name, wal.skim(first, self.index)
            # The segments are listed before this one is read: if a later one exists, this one is
            # complete.
            later = next((path.name for path in segments if path.name > self._segment), None)
            with self._open() as file:
                for start, size, padded in wal.frames(file, self._offset):
                    data = file.read(padded)
                    record = wal.checked(data[:size], self._crc) if len(data) == padded else None
                    if record is None:
                        if later:
                            raise Gap(f"byte {start} of {self._segment} is damaged")
                        return
                    self._offset, self._crc = start + wal.FRAME + padded, record.crc
                    yield record
            if later is None:
                return
            self._segment, self._offset = later, 0

    def _open(self) -> BinaryIO:
        for folder in self._folders:
            with contextlib.suppress(FileNotFoundError):
                return open(folder / self._segment, "rb")
        raise FileNotFoundError(f"etcd has deleted {self._segment}")
