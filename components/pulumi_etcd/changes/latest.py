"""The latest value of each key, on disk, since the values may not fit in memory."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from etcd_bootstrap.etcd.client import KeyValue
from pulumi_etcd.changes.records import Record


class Latest:
    def __init__(self, file: Path) -> None:
        self._table = sqlite3.connect(file)
        self._table.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE latest (key BLOB PRIMARY KEY, value BLOB, revision INTEGER, lease TEXT)"
        )

    def close(self) -> None:
        self._table.close()

    def load(self, records: Iterable[Record]) -> None:
        """Forget everything, and take these in its place."""
        self._table.execute("DELETE FROM latest")
        for _, key, new in records:
            self._set(key, new)

    def replace(self, key: bytes, new: KeyValue | None) -> KeyValue | None:
        """Note the key's new value, or None for its deletion, and return its old one."""
        query = "SELECT value, revision, lease FROM latest WHERE key = ?"
        old = self._table.execute(query, (key,)).fetchone()
        self._set(key, new)
        return KeyValue(key, old[0], old[1], int(old[2])) if old else None

    def _set(self, key: bytes, new: KeyValue | None) -> None:
        if new:  # A lease's ID is read as unsigned, and so can be too large for an INTEGER.
            row = key, new.value, new.revision, str(new.lease)
            self._table.execute("REPLACE INTO latest VALUES (?, ?, ?, ?)", row)
        else:
            self._table.execute("DELETE FROM latest WHERE key = ?", (key,))
