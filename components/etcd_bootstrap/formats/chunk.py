"""A chunk's name: which part of etcd's log it holds, and how far the cluster had got by its end."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from etcd_bootstrap.formats.store_keys import LOG

_KEY = re.compile(
    rf"{LOG}([0-9a-f]{{8}})/v1_g(\d+)_i(\d+)-(\d+)_t(\d+)_r(\d+)_(\d{{1,12}}\.\d{{3}})\.log",
    re.ASCII,
)


@dataclass(frozen=True, order=True)
class Chunk:
    """One file of the shipped log: the committed entries from `first` to `last` that change
    data."""

    generation: int
    first: int
    last: int
    term: int
    """The raft term of the last entry."""
    revision: int
    """The revision after the last entry is at least this, and exactly this if no write came right
    after. In a chunk whose blocks have no notes it can be one too high."""
    time: float
    """A time by which every entry in the chunk was committed."""
    lineage: str
    """The `backup.tag` of the cluster's lineage."""
    size: int = field(default=0, compare=False)

    @property
    def key(self) -> str:
        return (
            f"{LOG}{self.lineage}/v1_g{self.generation}_i{self.first}-{self.last}"
            f"_t{self.term}_r{self.revision}_{self.time:.3f}.log"
        )

    @classmethod
    def parse(cls, key: str, size: int = 0) -> Chunk | None:
        """Read a store key as a chunk. Returns None for a file that the agent did not name."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        generation, first, last, term, revision = map(int, match.groups()[1:6])
        chunk = cls(generation, first, last, term, revision, float(match[7]), match[1], size)
        return chunk if first <= last and chunk.key == key else None
