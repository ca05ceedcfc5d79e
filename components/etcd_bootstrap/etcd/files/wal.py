"""Reads etcd's write-ahead log, one record at a time.

The log is only appended to, so an index that comes again replaces that entry and all later ones.
A first pass learns which term each index ends up with. An index and a term identify one entry, so
a second pass can then yield the right entries without holding any in memory.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files import crc32c
from etcd_bootstrap.net.grpc.protobuf import Table, decode, flat

HARD_STATE: Table = {"commit": (3, int)}
SNAPSHOT: Table = {"index": (1, int), "term": (2, int)}
_TYPES = range(1, 6)
_METADATA_TYPE, ENTRY_TYPE, STATE_TYPE, _CRC_TYPE, SNAPSHOT_TYPE = _TYPES
FRAME = 8
"""The bytes before each record, which give its size and its padding."""
_SECTOR = 512
_MAX_RECORD = 60 << 20
"""A larger record counts as damage. It is far above the 10 MiB that etcd advises for a request."""
_BUSY_AFTER_WRITE = 2.0
"""Seconds after a write to the log in which its entries are expected to be applied."""
_SKIM_STRIDE = 1 << 15
"""`skim` stops to look for an entry after every so many bytes."""
_SKIM_RECORDS = 4
"""How many records `skim` decodes at each stop, at most."""


class Record(NamedTuple):
    type: int
    crc: int
    data: bytes


class Entry(NamedTuple):
    number: int
    """The entry's raft index."""
    term: int
    normal: bool
    """False for a change of membership."""
    data: bytes


class Tail:
    """The part of a stopped member's log after an index. Raises `Damaged` unless that is intact."""

    def __init__(self, folder: Path, after: int) -> None:
        self.after = after
        self.last = after
        """The index of the tail's last entry, or `after` if it has none."""
        self.commit = after
        """The last index that the member knew to be committed."""
        self.term = 0
        """The term of the log's last entry, even if that is not in the tail."""
        self._terms: list[tuple[int, int]] = []
        """Each term in the tail, as (its first index, the term)."""
        all_segments = segments(folder)
        if not all_segments:
            raise Damaged("the log is missing")
        try:
            self._segments = needed(all_segments, after)
            self._offset = skim(self._segments[0], after)
            for record in self._records():
                self._handle(record)
        except ValueError as error:
            raise Damaged(f"the log is damaged: {error}") from None
        if self.commit > self.last:
            raise Damaged(f"the log lacks entry {self.last + 1}")

    def entries(self, through: int) -> Iterator[Entry]:
        wanted, through = self.after + 1, min(through, self.last)
        records = self._records()
        while wanted <= through:
            record = next(records, None)
            if record is None:
                raise Damaged(f"the log lacks entry {wanted}")
            found = entry(record.data) if record.type == ENTRY_TYPE else None
            if found and (found.number, found.term) == (wanted, self._term_at(wanted)):
                yield found
                wanted += 1

    def _handle(self, record: Record) -> None:
        if record.type == STATE_TYPE:
            self.commit = max(self.commit, decode(HARD_STATE, record.data).commit)
        elif record.type == ENTRY_TYPE:
            found = entry(record.data)
            if found.number > self.last + 1:
                raise Damaged(f"the log lacks entry {self.last + 1}")
            self._end_at(found.number, found.term)
        elif record.type == SNAPSHOT_TYPE:
            # A snapshot that the member took itself changes nothing. One from a leader replaces the
            # whole log.
            taken = decode(SNAPSHOT, record.data)
            index, term = taken.index, taken.term
            if index > self.after and (index > self.last or self._term_at(index) != term):
                raise Damaged(f"the log goes on from entry {index}, which the database lacks")
            if index <= self.after and term > (self._terms[0][1] if self._terms else self.term):
                self._end_at(index, term)

    def _end_at(self, index: int, term: int) -> None:
        """Make this the log's last entry, in place of any at or after its index."""
        while self._terms and self._terms[-1][0] >= index:
            self._terms.pop()
        if index > self.after and self._term_at(index) != term:
            self._terms.append((index, term))
        self.last, self.term = max(index, self.after), term

    def _term_at(self, index: int) -> int:
        return next((term for first, term in reversed(self._terms) if first <= index), 0)

    def _records(self) -> Iterator[Record]:
        """Yield the records from the place that `skim` found, and check their checksums.

        Each record carries the checksum of all the data so far, so reading can begin at any of
        them.
        """
        crc, offset = None, self._offset
        for path in self._segments:
            with open(path, "rb") as file:
                for start, size, padded in frames(file, offset):
                    data = file.read(padded)
                    record = checked(data[:size], crc) if len(data) == padded else None
                    if record is None:
                        if path == self._segments[-1] and _is_torn(data, start + FRAME, padded):
                            return
                        raise Damaged(f"the log is damaged at byte {start} of {path.name}")
                    crc = record.crc
                    yield record
            offset = 0


class Activity:
    """Tells whether etcd is being written to, without asking it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: object = None
        self._busy_until = 0.0

    def is_busy(self) -> bool:
        written = [(path.name, path.stat().st_mtime_ns) for path in segments(self._folder)[-1:]]
        if written != self._written:
            self._written, self._busy_until = written, time.monotonic() + _BUSY_AFTER_WRITE
        return time.monotonic() < self._busy_until


def segments(*folders: Path) -> list[Path]:
    """Return the log's files in order. Of those with the same name, the first folder's is taken."""
    pattern = "?" * 16 + "-" + "?" * 16 + ".wal"
    found: dict[str, Path] = {}
    for folder in folders:
        found = {file.name: file for file in folder.glob(pattern)} | found
    return [found[name] for name in sorted(found)]


def needed(all_segments: list[Path], after: int) -> list[Path]:
    """Return the segments that must be read for the entries after this index."""
    early = [n for n, path in enumerate(all_segments) if int(path.stem[17:], 16) <= after]
    return all_segments[max(early, default=0) :]


def entry(data: bytes) -> Entry:
    kind, term, index, request = flat(data, (0, 0, 0, b""))
    return Entry(index, term, not kind, request)


def _record(data: bytes) -> Record:
    return Record(*flat(data, (0, 0, b"")))


def frames(file: BinaryIO, start: int) -> Iterator[tuple[int, int, int]]:
    """Yield each frame's offset, and the size of its record without and with padding.

    At each yield, the file is positioned at the record.
    """
    while True:
        file.seek(start)
        frame = int.from_bytes(file.read(FRAME), "little")
        if not frame:
            return  # The rest of the file is space that etcd has preallocated.
        size = min(frame & (1 << 56) - 1, _MAX_RECORD)
        padded = size + (frame >> 56 & 7)
        yield start, size, padded
        start += FRAME + padded


def skim(path: Path, after: int) -> int:
    """Return an offset from which to read the segment for the entries after this index.

    It is that of a late entry at or before the index, or 0. No earlier record affects the tail.
    """
    found = start = 0
    with open(path, "rb") as file:
        while True:
            with contextlib.suppress(ValueError):
                for at, size, _ in itertools.islice(frames(file, start), _SKIM_RECORDS):
                    record = _record(file.read(size))
                    if record.type == ENTRY_TYPE:
                        found = at if entry(record.data).number <= after else found
                        break
            file.seek(start)
            passed = _skip_frames(file.read(_SKIM_STRIDE))
            if not passed:
                return found
            start += passed


def _skip_frames(block: bytes) -> int:
    """Return the offset of the first frame beyond the block, or of the log's end if that is in it.

    The block must start with a frame.
    """
    words = struct.unpack_from(f"<{len(block) // FRAME}Q", block)
    at, count = 0, len(words)
    while at < count and words[at]:
        # Skip the frame's word, and the record's size rounded up to whole words.
        at += ((words[at] & 0xFFFFFFFF) + 15) >> 3
    return at * FRAME


def checked(data: bytes, crc: int | None) -> Record | None:
    """Decode a record, or return None if it is invalid.

    `crc` is the previous record's checksum. With None, this record's is not verified.
    """
    try:
        record = _record(data)
    except ValueError:
        return None
    # Zeros would pass as a record of no type, with no data and so the right checksum.
    if record.type in _TYPES and (crc is None or record.crc == crc32c.extend(crc, record.data)):
        return record
    return None


def _is_torn(data: bytes, start: int, size: int) -> bool:
    """Return whether a record's write was cut short: the file ends in it, or a sector is blank.

    Nothing in such a write was acknowledged. etcd uses the same test.
    """
    edges = [0, *range(-start % _SECTOR or _SECTOR, len(data), _SECTOR), len(data)]
    blank = (data.count(0, low, high) == high - low for low, high in zip(edges, edges[1:]))
    return size < _MAX_RECORD and (len(data) < size or any(blank))
