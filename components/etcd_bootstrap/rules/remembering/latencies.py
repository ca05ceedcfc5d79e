"""How slow a member has been of late. One slow answer says nothing."""

from __future__ import annotations

import math
import statistics

from etcd_bootstrap.rules.model.view import View

_FEWEST, _MOST = 5, 7
_SPACING = 2.0
"""Seconds. Views can come much faster, and one pause must not fill the window."""


class Latencies:
    def __init__(self) -> None:
        self._samples: list[float] = []
        self._taken_at = -math.inf

    def median(self, view: View, now: float) -> float:
        """Takes this view's sample. 0 until there are enough from this run of etcd."""
        if not view.me.running:
            self._samples = []
        elif view.latency is not None and now - self._taken_at >= _SPACING:
            self._samples, self._taken_at = [*self._samples, view.latency][-_MOST:], now
        return statistics.median(self._samples) if len(self._samples) >= _FEWEST else 0.0
