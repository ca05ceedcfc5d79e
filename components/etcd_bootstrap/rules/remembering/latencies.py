"""How slow a member has been of late. One slow answer says nothing."""

from __future__ import annotations

import math

from etcd_bootstrap.rules.model import timekeeping
from etcd_bootstrap.rules.model.view import View

_MIN_SAMPLES = 5
_MAX_SAMPLES = 7
_SPACING = 2.0
"""Seconds between samples. Views can come much faster, and one stall must not fill the window."""


class Latencies:
    def __init__(self) -> None:
        self._samples: list[float] = []
        self._taken_at = -math.inf

    def median(self, view: View, now: float) -> float:
        """Add this view's sample, and return the median.
        0 until this run of etcd has given enough."""
        if not view.me.running:
            self._samples = []
        elif view.latency is not None and now - self._taken_at >= _SPACING:
            self._samples, self._taken_at = [*self._samples, view.latency][-_MAX_SAMPLES:], now
        return timekeeping.median(self._samples) if len(self._samples) >= _MIN_SAMPLES else 0.0
