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
    generation: int
    index: int
    revision: int
    """Exactly the revision that the entry left."""
    compacted: int
    """The revision of the last compaction, or 0. The hash depends on it."""
    hash: int
    """etcd's `HashKV` of the keys and their history."""
    series: str
    """The minor version of etcd that computed the hash, such as `3.7`."""
    shortest_lease: int
    """Seconds. That etcd grants no shorter lease, so `leases` counts shorter ones as this long."""
    leases: str
    """A digest of the leases and their lengths. Empty if two members did not agree on one."""
    users: str
    """The same for the users, the roles and whether auth is on. Passwords are not in it."""
    time: float
    """The cluster had made no later revision by then."""
    lineage: str
    """`backup.tag` of the cluster's."""

    @property
    def key(self) -> str:
        return (
            f"{LOG}{self.lineage}/v1_g{self.generation}_i{self.index}_r{self.revision}"
            f"_c{self.compacted}_h{self.hash}_etcd{self.series}"
            f"_l{self.shortest_lease}-{self.leases}_u{self.users}_{self.time:.3f}.hash"
        )

    @classmethod
    def parse(cls, key: str) -> Checkpoint | None:
        """None for a file that the agent did not name."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        generation, index, revision, compacted, value = map(int, match.groups()[1:6])
        series, shortest, leases, users, time = match.groups()[6:]
        numbers = generation, index, revision, compacted, value
        found = cls(*numbers, series, int(shortest), leases, users, float(time), match[1])
        return found if found.key == key else None
