"""What the cluster held at one entry of its log. A replay to that entry must give the same.

A checkpoint is an empty object whose name says everything, so one listing reads them all.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from etcd_bootstrap.formats.store_keys import LOG

_KEY = re.compile(
    rf"{LOG}([0-9a-f]{{8}})/v1_g(\d+)_i(\d+)_r(\d+)_c(\d+)_h(\d+)_etcd(\d+\.\d+)"
    r"_l(\d+)-([0-9a-f]*)_u([0-9a-f]*)_(\d{1,12}\.\d{3})\.hash",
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
    """etcd's `HashKV` of the keys and their history."""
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

    @property
    def key(self) -> str:
        return (
            f"{LOG}{self.lineage}/v1_g{self.generation}_i{self.index}_r{self.revision}"
            f"_c{self.compacted}_h{self.hash}_etcd{self.series}"
            f"_l{self.shortest_lease}-{self.leases}_u{self.users}_{self.time:.3f}.hash"
        )

    @classmethod
    def parse(cls, key: str) -> Checkpoint | None:
        """Read a store key as a checkpoint. Returns None for a file that the agent did not name."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        generation, index, revision, compacted, value = map(int, match.groups()[1:6])
        series, shortest, leases, users, time = match.groups()[6:]
        numbers = generation, index, revision, compacted, value
        found = cls(*numbers, series, int(shortest), leases, users, float(time), match[1])
        return found if found.key == key else None
