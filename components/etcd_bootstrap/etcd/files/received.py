"""Finishing the installation of a database that the leader has sent, after a power cut.

etcd saves such a database as `<index>.snap.db`, and renames it to `db` without syncing the folder.
It then closes the old database, which writes the new index into that too. So if a power cut undoes
the rename, etcd takes the old database for the new one, and goes on without the writes in between.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.host import files

_HEX = "[0-9a-f]" * 16


def finish_installing(database: Path) -> None:
    """Do the rename again if it was undone. etcd must not be running."""
    # raft's own snapshots are named `<term>-<index>.snap`. Only the newest one's database counts.
    indexes = (path.stem[-16:] for path in database.parent.glob(f"{_HEX}-{_HEX}.snap"))
    index = max(indexes, default="")
    received = database.with_name(f"{index}.snap.db")
    if not received.exists():
        return
    # With a lower index, or a database that it cannot open, etcd knows by itself what is wrong.
    with contextlib.suppress(Damaged, FileNotFoundError):
        if bolt.consistent_index(database) >= int(index, 16):
            files.rename(received, database)
