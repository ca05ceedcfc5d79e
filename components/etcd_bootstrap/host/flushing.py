"""Writing large files to a disk without holding up etcd's own writes to it.

The kernel keeps gigabytes unwritten until somebody syncs them. Every other sync on that filesystem
then waits for much of that work. So they are synced a little at a time, while they grow.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_EVERY = 0.02
_LARGE = 16 << 20


@contextlib.contextmanager
def as_they_grow(folder: Path, pattern: str) -> Iterator[None]:
    """Keep syncing the large files that match, and the databases of replays in folders that do."""
    done = threading.Event()

    def flush() -> None:
        while not done.wait(_EVERY):
            with contextlib.suppress(OSError):  # Files come and go.
                for path in (*folder.glob(pattern), *folder.glob(f"{pattern}/*/member/snap/db")):
                    if path.stat().st_size > _LARGE:
                        with open(path, "rb") as file:
                            os.fsync(file.fileno())

    thread = threading.Thread(target=flush, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
