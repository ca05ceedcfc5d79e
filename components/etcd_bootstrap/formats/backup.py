"""A backup's name, which says all that is needed to choose among backups."""

from __future__ import annotations

import calendar
import re
import time
from dataclasses import dataclass, replace

from etcd_bootstrap.formats.documents import fingerprint
from etcd_bootstrap.formats.encoding import KEY_ID, PLAIN, Encoding
from etcd_bootstrap.formats.point import Point
from etcd_bootstrap.formats.store_keys import BACKUPS

REPLACED = "replaced"
"""The label of the data that a restore put out of use."""
SURVIVOR = "survivor"
"""The label of a survivor's data that a restore started from."""
REPLAYED = "replayed"
"""The label of the result of replaying the log onto a backup, to the log's end."""
POINT = "point"
"""The label of the result of replaying the log onto a backup, to a chosen point."""
REBUILT = REPLAYED, POINT
SCHEDULED = "scheduled"
UNDATED = "undated"
"""The label of a scheduled backup that was taken while no majority of clocks agreed."""
_STAMP = "%Y%m%dT%H%M%SZ"
_KEY = re.compile(
    rf"{BACKUPS}v[12]_(\d{{8}}T\d{{6}}Z)_g(\d+)_r(\d+)_etcd([\d.]+)(?:_(\d+)MiB)?"
    r"_(?:([0-9a-f]{8})\.(?:i([1-9]\d*)\.)?)?([a-z0-9.-]+?)"
    rf"(?:\.k({KEY_ID}))?\.db(?:\.gz)?(?:\.age)?",
    re.ASCII,
)


@dataclass(frozen=True, order=True)
class Backup:
    """An etcd snapshot in the store. Backups sort from the oldest data to the newest."""

    generation: int
    """The generation whose data it holds. 0 for a file that an operator brought."""
    revision: int
    """The snapshot holds at least this revision."""
    time: int
    version: str
    """The version of etcd that wrote it."""
    label: str
    """Why it was made: `manual-<serial>`, `before-<version>`, `file`, or a label above."""
    size: int = 0
    """The bytes that it takes in the store."""
    lineage: str = ""
    """The `tag` of the cluster's lineage. Empty if the name has none."""
    index: int = 0
    """The snapshot holds etcd's log at least up to this entry. 0 if that is not known, which is
    always so for a name with no lineage."""
    encoding: Encoding = PLAIN
    mebibytes: int = 0
    """About how large the database is, rounded up. 0 unless the backup is compressed."""

    @property
    def key(self) -> str:
        parts = self.lineage, f"i{self.index}" if self.index else "", self.label
        version, size = ("v2", f"_{self.mebibytes}MiB") if self.encoding.compressed else ("v1", "")
        return (
            f"{BACKUPS}{version}_{stamp(self.time)}_g{self.generation}_r{self.revision}"
            f"_etcd{self.version}{size}_{'.'.join(filter(None, parts))}{self.encoding.ending('db')}"
        )

    @property
    def database_size(self) -> int:
        """About how many bytes it takes once it is decompressed."""
        return self.mebibytes << 20 or self.size

    def stored_as(self, encoding: Encoding, database_size: int) -> Backup:
        """Return the name that this backup has in that encoding."""
        mebibytes = -(-database_size >> 20) if encoding.compressed else 0
        return replace(self, encoding=encoding, mebibytes=mebibytes)

    @property
    def plain_key(self) -> str:
        """Its key in format 1, which is the same for every encoding of one backup."""
        return self.stored_as(PLAIN, 0).key

    @property
    def point(self) -> Point:
        return Point(self.generation, self.index, self.revision, self.time)

    @classmethod
    def parse(cls, key: str, size: int = 0) -> Backup | None:
        """Read a store key as a backup. Returns None for a file that the agent did not name."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        named, generation, revision, version, mebibytes, lineage, index, label, key_id = (
            match.groups("")
        )
        try:
            taken = calendar.timegm(time.strptime(named, _STAMP))
        except ValueError:
            return None
        found = cls(
            *(int(generation), int(revision), taken, version, label, size, lineage),
            *(int(index or 0), Encoding(bool(mebibytes), key_id), int(mebibytes or 0)),
        )
        return found if found.key == key else None

    def is_of(self, lineage: str) -> bool:
        """Whether the backup may be that cluster's.
        One whose name has no lineage may be anyone's."""
        return self.lineage in ("", tag(lineage))


def stamp(seconds: float) -> str:
    """A time as it goes into store keys. Such texts sort as the times do."""
    return time.strftime(_STAMP, time.gmtime(seconds))


def tag(lineage: str) -> str:
    """The short form of a `Record.lineage` that goes into store keys."""
    return fingerprint(lineage.encode())[:8]
