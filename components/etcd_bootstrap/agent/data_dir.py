"""The member's disk.

etcd/                     etcd's data directory
etcd/member/ledger.json   the disk state: inside, so that wiping the data wipes the data ID too
etcd/member/held-wal/     links to the files of etcd's log that the store does not have yet
replayed.db               a survivor's database with its log applied, during a restore
rebuilt.db, drill.db      a backup with the shipped log applied, during a restore or a drill
staged/                   the next generation's data directory, until the record goes live
set-aside/<time>/         data directories that are no longer in use, until `pruning` deletes them
record.json               a copy of the cluster record
"""

from __future__ import annotations

import contextlib
import re
import secrets
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from etcd_bootstrap.archive import rebuilding
from etcd_bootstrap.etcd.files import replay
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.view import DiskSpace

DATABASE = "member/snap/db"
_SET_ASIDE_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{4}")
_STATE_FILE = "member/ledger.json"


class DataDir:
    def __init__(self, disk: Path) -> None:
        self.path = disk / "etcd"
        self.state_file = self.path / _STATE_FILE
        self.database = self.path / DATABASE
        self.log = self.path / "member/wal"
        self.held_log = self.path / "member/held-wal"
        self.incoming = disk / "incoming.db"
        self.replayed = disk / "replayed.db"
        self.rebuilt = disk / "rebuilt.db"
        self.drill = disk / "drill.db"
        self._staged = disk / "staged"
        self._activating = disk / "activating"
        self._aside = disk / "set-aside"
        self._pruned = disk / ".pruned"
        self._record_copy = disk / "record.json"

    def disk_state(self, etcd_running: bool) -> DiskState | None:
        """Return the disk state, and create one with a new data ID if there is none.

        If it is missing while etcd runs, the disk was wiped under etcd. Then this returns None.
        """
        if self._activating.exists():
            self._finish_activating()
        disk_state = _read(DiskState, self.state_file)
        if disk_state is None and not etcd_running:
            disk_state = DiskState(secrets.token_hex(16))
            self.path.mkdir(mode=0o700, exist_ok=True)
            self.state_file.parent.mkdir(mode=0o700, exist_ok=True)
            self.note(disk_state)
        return disk_state

    def saved_state(self) -> DiskState | None:
        """Return the state of the data directory that is in place now. It changes nothing."""
        return _read(DiskState, self.state_file)

    def member_id(self) -> int:
        """Return the member ID of the data directory that is in place now, or 0."""
        disk_state = self.saved_state()
        return disk_state.identity.member_id if disk_state and disk_state.identity else 0

    def note(self, disk_state: DiskState) -> None:
        """Save the disk state.

        If the disk was wiped since the state was read, this fails, so the old data ID does not
        return.
        """
        files.write(self.state_file, documents.dump(disk_state))

    def offered(self, disk_state: DiskState) -> Path:
        """The database that a fenced member gives to a restore."""
        return self.replayed if disk_state.log and disk_state.log.replayed else self.database

    def has_log(self) -> bool:
        return any(self.log.glob("*.wal"))

    def prepared(self, data_id: str) -> str:
        """Return the token of the start plan that is staged under this data ID, or ""."""
        staged = _read(DiskState, self._staged / _STATE_FILE)
        if staged and staged.identity and staged.data_id == data_id:
            return staged.identity.token
        return ""

    def stage(self, disk_state: DiskState, fill: Callable[[Path], None]) -> None:
        """Make the staged data directory. An earlier one never ran, so it is safe to delete."""
        (self._staged / _STATE_FILE).unlink(missing_ok=True)
        shutil.rmtree(self._staged, ignore_errors=True)
        fill(self._staged)
        self._staged.mkdir(mode=0o700, exist_ok=True)
        (self._staged / "member").mkdir(mode=0o700, exist_ok=True)
        files.write(self._staged / _STATE_FILE, documents.dump(disk_state))

    def activate(self) -> None:
        files.rename(self._staged, self._activating)
        self._finish_activating()

    def _finish_activating(self) -> None:
        self.set_aside()
        files.rename(self._activating, self.path)

    def set_aside(self) -> None:
        self._move_aside()
        replay.discard(self.replayed)
        rebuilding.discard(self.rebuilt)

    def _move_aside(self) -> None:
        if not any(path.is_file() and path != self.state_file for path in self.path.rglob("*")):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(self.path)
            return
        self._aside.mkdir(mode=0o700, exist_ok=True)
        name = time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()) + secrets.token_hex(2)
        files.rename(self.path, self._aside / name)

    def aside(self) -> list[Path]:
        """List the set-aside directories, oldest first, except any that a person has named."""
        found = (path for path in self._aside.glob("*") if _SET_ASIDE_NAME.fullmatch(path.name))
        return sorted(path for path in found if not path.is_symlink())

    def prune(self, folder: Path) -> None:
        """Delete a set-aside directory. It is moved first, so a crash leaves no part listed."""
        files.rename(folder, self._pruned)
        shutil.rmtree(self._pruned)

    def finish_pruning(self) -> None:
        shutil.rmtree(self._pruned, ignore_errors=True)

    def measure(self) -> DiskSpace | None:
        """Return the disk's free and used space, or None if the disk cannot be read."""
        try:
            set_aside = self.aside() or self._pruned.exists()
            return DiskSpace(
                self.free(), files.size(self.database), self.used() if set_aside else None
            )
        except OSError:
            return None

    def free(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def used(self) -> int:
        """The bytes that etcd's data and a restore's copies take."""
        unfinished = self.path.parent.glob(f".*{files.PARTIAL}")
        copies = self._staged, self._activating, self.incoming, self.replayed, self.rebuilt
        return sum(map(files.size, (self.path, *copies, *unfinished)))

    def record(self) -> Record | None:
        return _read(Record, self._record_copy)

    def keep(self, record: Record) -> None:
        files.write(self._record_copy, documents.dump(record))


def _read(kind: type[documents.T], path: Path) -> documents.T | None:
    """Return the document, or None if it is missing or damaged. A newer format raises."""
    try:
        return documents.load_or_none(kind, path.read_bytes())
    except FileNotFoundError:
        return None
