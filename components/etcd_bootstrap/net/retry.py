"""Trying again, with jittered backoff."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from etcd_bootstrap.errors import PlatformError

T = TypeVar("T")

FIRST_PAUSE = 0.2
BUSY = frozenset({408, 429, 500, 502, 503, 504})
"""HTTP statuses with which a server asks to be tried again."""


class Transient(PlatformError):
    """A failure that may be gone at the next attempt. The request may have taken effect."""


def retry(attempt: Callable[[], T], attempts: int = 4, budget: float = 15.0) -> T:
    """Call `attempt` until it raises no `Transient`, at most `attempts` times.

    No attempt starts after `budget` seconds.
    """
    deadline = time.monotonic() + budget
    for failures in range(attempts - 1):
        try:
            return attempt()
        except Transient:
            # Members tend to fail together, and the jitter keeps them from retrying together.
            pause = random.uniform(0.5, 1.0) * min(FIRST_PAUSE * 2**failures, 4.0)
            if time.monotonic() + pause > deadline:
                raise
            time.sleep(pause)
    return attempt()
