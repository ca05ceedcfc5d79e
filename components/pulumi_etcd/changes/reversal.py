"""What it takes to undo some changes, and to leave every other one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from etcd_bootstrap.etcd.client import KeyValue
from pulumi_etcd.changes.change import Change


@dataclass
class Run:
    """A key's last selected changes, with no other change between them."""

    before: KeyValue | None
    """What the key was before them. None if it did not exist."""
    first: int
    """The revision of the first."""
    leaves: int
    """The revision that the key has after the last, which is 0 if that deleted it."""
    overtaken: tuple[int, str | None] | None = None
    """The revision and the client of the first change since, which was not selected."""


class Reversal:
    """Is given every change from the window's start to the log's end."""

    def __init__(self, is_selected: Callable[[Change], bool]) -> None:
        self._is_selected = is_selected
        self.runs: dict[bytes, Run] = {}
        self._transactions: dict[int, list[bytes]] = {}
        """The keys of each revision that changed several, of which some are selected."""

    def add(self, changes: list[Change]) -> None:
        """Take the changes of one revision."""
        for change in changes:
            run = self.runs.get(change.key)
            if self._is_selected(change):
                if run is None or run.overtaken:
                    run = self.runs[change.key] = Run(change.old, change.revision, 0)
                run.leaves = change.revision if change.new else 0
            elif run and not run.overtaken:
                run.overtaken = change.revision, change.client
        if len(changes) > 1 and any(map(self._is_selected, changes)):
            self._transactions[changes[0].revision] = [change.key for change in changes]

    def split_transactions(self, undone: Collection[bytes]) -> Iterator[tuple[int, list[bytes]]]:
        """Yield each revision of which only a part is undone, with the keys that it keeps."""
        for revision, keys in self._transactions.items():
            kept = [k for k in keys if k not in undone or self.runs[k].first > revision]
            if 0 < len(kept) < len(keys):
                yield revision, kept
