"""What fills a database, and who writes to it, by prefix."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from etcd_bootstrap.etcd.files import contents
from pulumi_etcd.changes import records
from pulumi_etcd.changes.change import Change, Keys


@dataclass
class Share:
    keys: int = 0
    bytes: int = 0
    """Of the keys and their present values."""
    history_bytes: int = 0
    """Of their earlier versions, and of deleted keys, that are not compacted yet."""
    writes: Counter[str | None] = field(default_factory=Counter)
    """The puts and deletes, by client."""


class Usage:
    def __init__(self, prefix: bytes, depth: int) -> None:
        self.keys, self._prefix, self._depth = Keys((prefix,) if prefix else ()), prefix, depth
        self.shares: defaultdict[bytes, Share] = defaultdict(Share)

    def count_writes(self, changes: list[Change]) -> None:
        for change in changes:
            self.shares[self._group(change.key)].writes[change.client] += 1

    def count_contents(self, database: Path) -> None:
        compacted = contents.compacted(database)
        live: dict[bytes, int] = {}
        for revision, key, new in records.of_file(database, self.keys):
            size = len(key) + (len(new.value) if new else 0)
            replaced = live.pop(key, 0)
            if revision > compacted:  # Or else a compaction that is under way drops these.
                self.shares[self._group(key)].history_bytes += replaced + (0 if new else size)
            if new:
                live[key] = size
        for key, size in live.items():
            share = self.shares[self._group(key)]
            share.keys, share.bytes = share.keys + 1, share.bytes + size

    def _group(self, key: bytes) -> bytes:
        """The key's folder, at most `depth` below the prefix. A first slash is no level."""
        start = len(self._prefix)
        start += key[start : start + 1] == b"/"
        folders = key[start:].split(b"/", self._depth)[:-1]
        return key[:start] + b"".join(folder + b"/" for folder in folders)
