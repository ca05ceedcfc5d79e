"""How an object's contents are compressed and encrypted. The end of its name says so.

Format 1 of the archive stores snapshots as they are. Format 2 compresses them with gzip, and may
encrypt any object with age. An encrypted object's name ends with the ID of its key, and `.age`.
"""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass

KEY_ID = r"[0-9a-f]{8}"
_ENDING = re.compile(rf"(?:\.k({KEY_ID}))?\.(?:db(\.gz)?|log)(\.age)?\Z")


@dataclass(frozen=True, order=True)
class Encoding:
    """The way in which new objects are stored."""

    compressed: bool = False
    """Whether it is format 2, which also has its own names for the log."""
    key_id: str = ""
    """The `key_id` of the key that encrypts. Empty if none does, as always in format 1."""

    def ending(self, kind: str) -> str:
        """Return the end of the name of a snapshot (`db`) or of a chunk (`log`).

        A chunk's blocks are compressed in either format, so a chunk is never gzipped.
        """
        ending = f".{kind}.gz" if self.compressed and kind == "db" else f".{kind}"
        return f".k{self.key_id}{ending}.age" if self.key_id else ending


PLAIN = Encoding()
COMPRESSED = Encoding(compressed=True)


def key_id(identity: str) -> str:
    """Return the name by which statuses and objects refer to an age identity, and hide it."""
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def key_id_in(key: str) -> str:
    """Return the ID of the key that a store key names, or ""."""
    found = _ENDING.search(key)
    return found[1] or "" if found and found[3] else ""


def is_gzipped(key: str) -> bool:
    return key.removesuffix(".age").endswith(".db.gz")


def is_encrypted(key: str) -> bool:
    return key.endswith(".age")


def holds_data(key: str) -> bool:
    """Whether a store key names a snapshot or a chunk, in any encoding."""
    return bool(_ENDING.search(key))
