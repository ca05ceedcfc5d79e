"""Which client's request made a change.

Most requests of a batch may or may not have had an effect. But a batch is cut wherever two clients
could have made the same change, so a change has only one possible author.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from etcd_bootstrap.formats.settings import ADMIN
from etcd_bootstrap.net.grpc.protobuf import fields, flat, read_varint

# The first byte of each kind of request. Its header comes after its one field.
_PUT, _DELETE, _TRANSACTION, COMPACTION, _REVOKE = 0x22, 0x2A, 0x32, 0x3A, 0x4A
_WRITES = _PUT, _DELETE, _TRANSACTION, _REVOKE
_HEADER = 100
_BRANCHES = 2, 3
"""The fields of a transaction that hold its operations."""
_OPERATIONS = {2: _PUT, 3: _DELETE, 4: _TRANSACTION}
_EVERY_KEY = b"", None
Put = tuple[bytes, bytes | None]
"""A key and its value. That is None if the request keeps the value that the key has."""
Span = tuple[bytes, bytes | None]
"""The first key, and the one after the last. That is None if there is no last."""


@dataclass
class Batch:
    requests: list[bytes] = field(default_factory=list)
    compacts: bool = False
    _unread: list[bytes] = field(default_factory=list)
    """The writes so far, while all are of one client. They need not be decoded until then."""
    _clients: set[bytes] = field(default_factory=set)
    _puts: dict[bytes, dict[bytes | None, bytes]] = field(default_factory=dict)
    """Who may have put each value, by key and value."""
    _deletes: dict[bytes, bytes] = field(default_factory=dict)
    """Who may have deleted each single key."""
    _spans: list[tuple[Span, bytes]] = field(default_factory=list)

    def author(self, key: bytes, value: bytes | None) -> str | None:
        """Return who put this value or, for None, deleted the key. None if etcd logged no name."""
        if len(self._clients) == 1:
            (name,) = self._clients
        elif value is None:
            name = next(self._deleters((key, key + b"\0")), b"")
        else:
            values = self._puts.get(key, {})
            name = values.get(value, values.get(None, b""))
        return name.decode(errors="backslashreplace") or None

    def add(self, request: bytes) -> bool:
        """Add a write, unless that would leave the author of some change in doubt."""
        client = _client(request)
        if not self._clients or (client in self._clients and len(self._clients) == 1):
            self._unread.append(request)
        else:
            for earlier in self._unread:
                self._note(*_effects(earlier), next(iter(self._clients)))
            self._unread.clear()
            puts, spans = _effects(request)
            if any(other != client for other in self._rivals(puts, spans)):
                return False
            self._note(puts, spans, client)
        self._clients.add(client)
        self.requests.append(request)
        return True

    def _note(self, puts: list[Put], spans: list[Span], client: bytes) -> None:
        for key, value in puts:
            self._puts.setdefault(key, {})[value] = client
        for start, end in spans:
            if end == start + b"\0":
                self._deletes[start] = client
            else:
                self._spans.append(((start, end), client))

    def _rivals(self, puts: list[Put], spans: list[Span]) -> Iterator[bytes]:
        for key, value in puts:
            if values := self._puts.get(key):
                alike = values if value is None else values.keys() & {value, None}
                yield from (values[each] for each in alike)
        for span in spans:
            yield from self._deleters(span)

    def _deleters(self, span: Span) -> Iterator[bytes]:
        start, end = span
        single = self._deletes.keys() & {start} if end == start + b"\0" else self._deletes
        yield from (self._deletes[key] for key in single if _overlap(span, (key, key + b"\0")))
        yield from (client for other, client in self._spans if _overlap(span, other))


def batches(requests: Iterable[bytes], needles: tuple[bytes, ...]) -> Iterator[Batch]:
    """Split requests into batches. A compaction begins one, since it removes earlier changes.

    The author is known only for changes to keys in which one of the `needles` occurs, if any are
    given.
    """
    batch = Batch()
    for request in requests:
        kind = request[0]
        if kind == COMPACTION:
            yield batch
            batch = Batch([request], compacts=True)
        elif kind not in _WRITES or (
            kind == _PUT and needles and not any(map(request.__contains__, needles))
        ):
            batch.requests.append(request)
        elif not batch.add(request):
            yield batch
            batch = Batch()
            batch.add(request)
    yield batch


def _client(request: bytes) -> bytes:
    size, at = read_varint(request, 1)
    header = next((value for n, _, value in fields(request[at + size :]) if n == _HEADER), b"")
    name: bytes = flat(header, (0, b""))[1] if isinstance(header, bytes) else b""
    # With auth on, etcd ends an expired lease in the administrator's name.
    return b"" if request[0] == _REVOKE and name == ADMIN.encode() else name


def _effects(request: bytes) -> tuple[list[Put], list[Span]]:
    """Return all that the request may have put, and all that it may have deleted."""
    puts: list[Put] = []
    spans: list[Span] = []

    def read(kind: int, body: bytes) -> None:
        if kind == _PUT:
            key, value, _, _, keeps_value = flat(body, (b"", b"", 0, 0, 0))
            puts.append((key, None if keeps_value else value))
        elif kind == _DELETE:
            key, end = flat(body, (b"", b""))
            spans.append((key, None if end == b"\0" else end or key + b"\0"))
        elif kind == _REVOKE:
            spans.append(_EVERY_KEY)
        else:
            operations = (
                op for n, _, op in fields(body) if n in _BRANCHES and isinstance(op, bytes)
            )
            for number, _, inner in (each for op in operations for each in fields(op)):
                if number in _OPERATIONS and isinstance(inner, bytes):
                    read(_OPERATIONS[number], inner)

    size, at = read_varint(request, 1)
    read(request[0], request[at : at + size])
    return puts, spans


def _overlap(one: Span, other: Span) -> bool:
    return (one[1] is None or other[0] < one[1]) and (other[1] is None or one[0] < other[1])
