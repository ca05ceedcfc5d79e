"""What the cluster held at one entry of its log. A replay to that entry must give the same.

A checkpoint is an empty object whose name says everything, so one listing reads them all.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from etcd_bootstrap.formats import store_keys
from etcd_bootstrap.formats.store_keys import LOG

_KEY = re.compile(
    rf"{LOG}(?P<recent>recent/)?(?P<lineage>[0-9a-f]{{8}})/(?:hashes/)?v(?P<format>[12])"
    r"_g(?P<generation>\d+)_i(?P<index>\d+)_r(?P<revision>\d+)_c(?P<compacted>\d+)"
    r"_(?P<method>[hf])(?P<hash>\d+)_etcd(?P<series>\d+\.\d+)_l(?P<shortest>\d+)"
    r"-(?P<leases>[0-9a-f]*)_u(?P<users>[0-9a-f]*)_(?P<time>\d{1,12}\.\d{3})\.hash",
    re.ASCII,
)


@dataclass(frozen=True, order=True)
class Checkpoint:
    """The hashes of the cluster's data after the raft entry `index`."""

    generation: int
    index: int
    revision: int
    """The exact revision after that entry."""
    compacted: int
    """The revision of the last compaction, or 0. The hash depends on it."""
    hash: int
    """The hash of the keys and their history: etcd's `HashKV`, unless `from_file` is set."""
    series: str
    """The minor version of etcd that computed the hash, such as `3.7`."""
    shortest_lease: int
    """The shortest lease that this etcd grants, in seconds.
    `leases` counts any shorter one as this long."""
    leases: str
    """A digest of the leases and their lengths. Empty if two members did not agree on one."""
    users: str
    """A digest of the users, the roles and whether auth is on, without passwords. Empty if two
    members did not agree on one."""
    time: float
    """A time at which the cluster had made no later revision yet."""
    lineage: str
    """The `backup.tag` of the cluster's lineage."""
    from_file: bool = False
    """Whether the hash is that of `etcd.files.hashing`. Only format 2 has those."""
    format: int = 1
    """The format of the archive in which it is named."""
    recent: bool = False
    """Whether it lies under `RECENT`, and has yet to be thinned. Only format 2 has that folder."""

    @property
    def key(self) -> str:
        folder = store_keys.recent_checkpoints if self.recent else store_keys.merged_log
        place = store_keys.place_in_log(self.generation, self.index)
        if self.format == 1:
            place = f"v1_g{self.generation}_i{self.index}"
        return (
            f"{folder(self.lineage)}{place}_r{self.revision}_c{self.compacted}"
            f"_{'f' if self.from_file else 'h'}{self.hash}_etcd{self.series}"
            f"_l{self.shortest_lease}-{self.leases}_u{self.users}_{self.time:.3f}.hash"
        )

    @classmethod
    def parse(cls, key: str) -> Checkpoint | None:
        """Read a store key as a checkpoint. Returns None for a file that the agent did not name."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        numbers = match.group("generation", "index", "revision", "compacted", "hash")
        generation, index, revision, compacted, value = map(int, numbers)
        found = cls(
            *(generation, index, revision, compacted, value),
            *(match["series"], int(match["shortest"]), match["leases"], match["users"]),
            *(float(match["time"]), match["lineage"]),
            from_file=match["method"] == "f",
            format=int(match["format"]),
            recent=bool(match["recent"]),
        )
        return found if found.key == key else None
