"""Finds out which member's data a data directory holds. The directory is never written to."""

from __future__ import annotations

import contextlib
import logging
import os
from pathlib import Path

from etcd_bootstrap.etcd.messages import WAL_METADATA, WAL_RECORD
from etcd_bootstrap.net.grpc.protobuf import decode
from etcd_bootstrap.oneshot.survey import Data

IN_IMAGE = "ETCD_BOOTSTRAP_IMAGE"
"""The Dockerfile sets this variable. In that image, only a mounted volume can hold etcd's data."""

_METADATA = 1
_log = logging.getLogger(__name__)


def inspect(folder: str) -> Data | None:
    """Return what the data directory holds, or None if it cannot be seen. None is not empty."""
    if not folder:
        return None
    logs = Path(os.environ.get("ETCD_WAL_DIR") or Path(folder, "member/wal"))
    try:
        if os.environ.get(IN_IMAGE) and not _on_a_volume(logs):
            _log.warning("warning: %s is not mounted in this container, so I cannot see it", folder)
            return None
        names = sorted(name for name in os.listdir(logs) if name.endswith(".wal"))
    except FileNotFoundError:
        return Data(present=False)
    except OSError as error:
        _log.warning("warning: cannot look for data in %s: %s", logs, error.strerror)
        return None
    return _owner(logs / names[0]) if names else Data(present=False)


def _on_a_volume(path: Path) -> bool:
    nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    return nearest.stat().st_dev != Path("/").stat().st_dev


def _owner(log: Path) -> Data:
    """Read the member's and the cluster's ID from a file of etcd's log.

    Every such file starts with a checksum record, followed by a record with those IDs.
    """
    with contextlib.suppress(OSError, ValueError), log.open("rb") as file:
        for _ in range(2):
            frame = file.read(8)
            size = int.from_bytes(frame[:7], "little")
            if not 0 < size < 1024 or len(frame) < 8:
                break
            record = decode(WAL_RECORD, file.read(size))
            file.read(frame[7] & 7)  # Padding.
            if record.type == _METADATA:
                owner = decode(WAL_METADATA, record.data)
                return Data(True, owner.NodeID, owner.ClusterID)
    return Data(present=True)
