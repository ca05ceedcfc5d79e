"""How the keys under some prefixes differ between a snapshot and the running cluster."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.etcd.client import KeyValue
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.net.grpc.protobuf import flat

_REVISION_SIZE = 17
"""Of a key in the bucket `key`. A deletion's is one byte longer."""


class Kind(enum.Enum):
    """Each with its sign and its words."""

    MISSING = "+", "is put back"
    CHANGED = "~", "gets its old value"
    NEW = "-", "is deleted: it did not exist then"
    EXPIRED = "!", "is left out: its lease has ended, and nobody would ever release it"
    HELD = "!", "is left alone: a client holds it under a lease now"


@dataclass(frozen=True)
class Difference:
    kind: Kind
    key: bytes
    then: KeyValue | None
    revision: int
    """When the key last changed in the running cluster. 0 if it is not there."""

    @property
    def wanted(self) -> bool:
        return self.kind not in (Kind.EXPIRED, Kind.HELD)

    @property
    def shown(self) -> str:
        """Quoted, so that no key can draw on the terminal or pass for another line."""
        return repr(self.key.decode(errors="backslashreplace"))

    def __str__(self) -> str:
        sign, words = self.kind.value
        lease = f", under its lease {self.then.lease:x}" if self.then and self.then.lease else ""
        return f"{sign} {self.shown} {words}{lease * self.wanted}"


def keys_in(snapshot: Path, *prefixes: bytes) -> dict[bytes, KeyValue]:
    found: dict[bytes, KeyValue] = {}
    for revision, data in bolt.items(snapshot, b"key"):
        if not any(prefix in data for prefix in prefixes):
            continue
        key, _, changed, _, value, lease = flat(data, (b"", 0, 0, 0, b"", 0))
        if len(revision) > _REVISION_SIZE:
            found.pop(key, None)
        elif key.startswith(prefixes):
            found[key] = KeyValue(key, value, changed, lease)
    return found


def between(
    then: Mapping[bytes, KeyValue], now: Iterable[KeyValue], lives: Callable[[int], bool]
) -> list[Difference]:
    """`lives` says whether a lease does."""

    def each() -> Iterator[Difference]:
        absent = dict(then)
        for live in now:
            old = absent.pop(live.key, None)
            if old and (old.value, old.lease) == (live.value, live.lease):
                continue
            # To take a lock from its holder would leave two who believe that they have it.
            held = live.lease and live.lease != (old.lease if old else 0)
            kind = Kind.HELD if held else restorable(old, Kind.CHANGED) if old else Kind.NEW
            yield Difference(kind, live.key, old, live.revision)
        for old in absent.values():
            yield Difference(restorable(old, Kind.MISSING), old.key, old, 0)

    def restorable(old: KeyValue, kind: Kind) -> Kind:
        return Kind.EXPIRED if old.lease and not lives(old.lease) else kind

    return sorted(each(), key=lambda difference: difference.key)
