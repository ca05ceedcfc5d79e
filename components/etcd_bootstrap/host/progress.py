"""Whether this machine is making progress with its member: loading, copying or catching up.

An etcd that is busy with those answers nobody, so the kernel's counters are read. Processor time
does not count, since a hung process can spin. Nor does network traffic, which is just as high for a
member that only campaigns.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_STEP = 4 << 20
"""Bytes of work that count as one step."""
_TRICKLE = 256 << 10
"""Bytes a second that do not count as work. Log lines and votes stay far below this."""


class _Counts(NamedTuple):
    read: int = 0
    """Bytes read from disks, including through a memory mapping."""
    sent: int = 0
    """Bytes written to files and sockets alike."""
    dirtied: int = 0
    """Bytes of files changed, in whole pages, which can be megabytes for one vote."""
    memory: int = 0
    """Peak memory. Loading a database that is in the page cache shows in nothing else."""


class ProgressMeter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[float, dict[int, _Counts]] | None = None
        self._credit = 0.0
        self._steps = 1  # In a report, 0 is for a member that serves.

    def steps(self, etcd: int, now: float) -> int:
        """Return a number that rises with the work of that process, the agent and its tools."""
        with self._lock:
            counts = {
                pid: _counts(pid, pid == etcd) for pid in {etcd, *_agent_and_children()} if pid
            }
            then, before = self._last or (now, counts)
            self._last = now, counts
            done = sum(
                _work_between(before.get(pid, _Counts()), new) for pid, new in counts.items()
            )
            self._credit = max(0.0, self._credit + done - _TRICKLE * max(0.0, now - then))
            if self._credit >= _STEP:
                self._credit, self._steps = 0.0, self._steps + 1
            return self._steps


def _work_between(old: _Counts, new: _Counts) -> int:
    """Return the bytes of work done. `sent` and `dirtied` both overcount, so take the lesser."""
    read, sent, dirtied, memory = (max(0, b - a) for a, b in zip(old, new))
    return read + min(sent, dirtied) + memory


def _agent_and_children() -> Iterator[int]:
    yield os.getpid()
    with contextlib.suppress(OSError):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(OSError):
                yield from map(int, Path(f"/proc/self/task/{thread}/children").read_text().split())


def _counts(pid: int, with_memory: bool) -> _Counts:
    """Return a process's counts, with 0 for any that the system does not give."""
    found = {}
    for name in ("io", "status") if with_memory else ("io",):
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{pid}/{name}").read_text().splitlines():
                key, _, value = line.partition(":")
                found[key] = value.removesuffix("kB")
    read, sent, dirtied, memory = (
        int(found.get(key, 0)) for key in ("read_bytes", "wchar", "write_bytes", "VmHWM")
    )
    return _Counts(read, sent, dirtied, memory << 10)
