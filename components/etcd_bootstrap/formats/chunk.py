"""A chunk's name: which part of etcd's log it holds, and how far the cluster had got by its end."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from etcd_bootstrap.formats import store_keys
from etcd_bootstrap.formats.encoding import KEY_ID, PLAIN, Encoding
from etcd_bootstrap.formats.store_keys import LOG

_KEY = re.compile(
    rf"{LOG}(?P<recent>recent/)?(?P<lineage>[0-9a-f]{{8}})/(?:chunks/)?"
    r"v(?P<format>[12])_g(?P<generation>\d+)_i(?P<one>\d+)(?:-|_from)(?P<other>\d+)"
    r"_t(?P<term>\d+)_r(?P<revision>\d+)_(?P<time>\d{1,12}\.\d{3})"
    rf"(?:\.k(?P<key>{KEY_ID}))?\.log(?:\.age)?",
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
    encoding: Encoding = PLAIN
    recent: bool = False
    """Whether it lies under `RECENT`, and has yet to be merged. Only format 2 has that folder."""

    @property
    def format(self) -> int:
        """The format of the archive in which it is named."""
        return 2 if self.encoding.compressed else 1

    @property
    def key(self) -> str:
        rest = f"_t{self.term}_r{self.revision}_{self.time:.3f}{self.encoding.ending('log')}"
        if self.format == 1:
            return f"{LOG}{self.lineage}/v1_g{self.generation}_i{self.first}-{self.last}{rest}"
        folder = store_keys.recent_chunks if self.recent else store_keys.merged_log
        place = store_keys.place_in_log(self.generation, self.last)
        return f"{folder(self.lineage)}{place}_from{self.first}{rest}"

    @classmethod
    def parse(cls, key: str, size: int = 0) -> Chunk | None:
        """Read a store key as a chunk. Returns None for a file that the agent did not name."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        encoding = Encoding(match["format"] == "2", match["key"] or "")
        first, last = sorted(map(int, match.group("one", "other")))
        generation, term, revision = map(int, match.group("generation", "term", "revision"))
        numbers = generation, first, last, term, revision, float(match["time"])
        chunk = cls(*numbers, match["lineage"], size, encoding, bool(match["recent"]))
        return chunk if chunk.key == key else None
