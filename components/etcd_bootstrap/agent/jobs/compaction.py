"""Noticing that nobody compacts, where etcd has been told to leave that to a client."""

from __future__ import annotations

from collections.abc import Callable

from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import space

WARNING = (
    "nobody compacts the history, and it grows toward the quota: turn compaction on, or check the "
    "client that should compact, which needs admin under auth"
)
_SHARE = 8
"""The data may grow by one such part of the quota before some of it must have been compacted."""


class CompactionWatch:
    def __init__(self, is_compacted: Callable[[int], bool]) -> None:
        self._is_compacted = is_compacted
        self._revision, self._in_use = 1, 0
        """From when a compaction was last seen."""
        self.uncompacted = False

    def tend(self, view: View) -> None:
        me = view.me
        if not (me.serving and me.claim):
            return
        self._in_use = min(self._in_use, me.db_in_use)
        grown = me.db_in_use - self._in_use > space.quota(me) / _SHARE
        by_etcd = "auto-compaction-retention" in me.claim.config.flags
        self.uncompacted = grown and not by_etcd and not self._is_compacted(self._revision)
        if grown and not self.uncompacted:
            self._revision, self._in_use = view.revision, me.db_in_use
