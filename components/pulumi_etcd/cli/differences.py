"""How the keys under some prefixes differ between a snapshot and the running cluster."""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.etcd.client import KeyValue
from pulumi_etcd.changes import records
from pulumi_etcd.changes.change import Keys
from pulumi_etcd.cli.display import quoted


class Kind(enum.Enum):
    """How a key differs. Each value is the sign and the words that are printed for it."""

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
    """The key as the snapshot has it. None if it did not exist then."""
    revision: int
    """The revision at which the key last changed in the running cluster. 0 if it is not there."""

    @property
    def wanted(self) -> bool:
        """Whether the key is to be written or deleted, and not left as it is."""
        return self.kind not in (Kind.EXPIRED, Kind.HELD)

    @property
    def shown(self) -> str:
        return quoted(self.key)

    def __str__(self) -> str:
        sign, words = self.kind.value
        lease = f", under its lease {self.then.lease:x}" if self.then and self.then.lease else ""
        return f"{sign} {self.shown} {words}{lease if self.wanted else ''}"


def keys_in(snapshot: Path, *prefixes: bytes) -> dict[bytes, KeyValue]:
    """Read the newest version of each key under the prefixes from a snapshot file."""
    found: dict[bytes, KeyValue] = {}
    for _, key, version in records.of_file(snapshot, Keys(prefixes)):
        if version:
            found[key] = version
        else:
            found.pop(key, None)
    return found


def between(
    then: Mapping[bytes, KeyValue], now: Iterable[KeyValue], lives: Callable[[int], bool]
) -> list[Difference]:
    """Return the differences, sorted by key. `lives` says whether a lease is still alive."""

    def compare() -> Iterator[Difference]:
        absent = dict(then)
        for live in now:
            old = absent.pop(live.key, None)
            if old and (old.value, old.lease) == (live.value, live.lease):
                continue
            # A key under a new lease may be a lock. Taking it away would leave two clients that
            # both believe that they hold it.
            held = live.lease and live.lease != (old.lease if old else 0)
            if held:
                kind = Kind.HELD
            elif old:
                kind = unless_expired(old, Kind.CHANGED)
            else:
                kind = Kind.NEW
            yield Difference(kind, live.key, old, live.revision)
        for old in absent.values():
            yield Difference(unless_expired(old, Kind.MISSING), old.key, old, 0)

    def unless_expired(old: KeyValue, kind: Kind) -> Kind:
        return Kind.EXPIRED if old.lease and not lives(old.lease) else kind

    return sorted(compare(), key=lambda difference: difference.key)


def summary(found: Iterable[Difference]) -> str:
    signs = collections.Counter(difference.kind.value[0] for difference in found)
    return (
        f"{signs['+']} to put back, {signs['~']} to change, {signs['-']} to delete, and "
        f"{signs['!']} left as they are for their leases."
    )
