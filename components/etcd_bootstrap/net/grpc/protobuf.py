"""Protocol Buffers' wire format, for messages that a table describes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

Table = Mapping[str, tuple[int, Any]]
"""Each field's number and kind: int, bool, str, bytes, a table, or one of those in a list."""
Message = SimpleNamespace

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def encode(table: Table, values: Mapping[str, Any]) -> bytes:
    return b"".join(_encoded(*table[name], value) for name, value in values.items())


def decode(table: Table, data: bytes) -> Message:
    """Decode a message. An absent field reads as zero or empty. Bad input raises ValueError."""
    found: dict[tuple[int, int], list[Any]] = {}
    for number, wire, value in fields(data):
        found.setdefault((number, wire), []).append(value)
    named = {}
    for name, (number, kind) in table.items():
        values = found.get((number, _VARINT if kind in (int, bool) else _BYTES), [])
        named[name] = _decoded(kind, values)
    return Message(**named)


def flat(data: bytes, defaults: Sequence[int | bytes]) -> list[Any]:
    """Return fields 1 to `len(defaults)`, with the default for each that is absent.

    This is far quicker than `decode`.
    """
    found = list(defaults)
    for number, _, value in fields(data):
        if 0 < number <= len(found) and type(value) is type(found[number - 1]):
            found[number - 1] = value
    return found


def _encoded(number: int, kind: Any, value: Any) -> bytes:
    if isinstance(kind, list):
        return b"".join(_encoded(number, kind[0], item) for item in value)
    if kind in (int, bool):
        return varint(number << 3 | _VARINT) + varint(value % 2**64)
    data = encode(kind, value) if isinstance(kind, Mapping) else value
    data = data.encode() if isinstance(data, str) else data
    return bytes(varint(number << 3 | _BYTES) + varint(len(data)) + data)


def _decoded(kind: Any, values: list[Any]) -> Any:
    if isinstance(kind, list):
        return tuple(_decoded(kind[0], [value]) for value in values)
    if isinstance(kind, Mapping):
        return decode(kind, b"".join(values))
    if not values:
        return kind()
    return values[-1].decode(errors="replace") if kind is str else kind(values[-1])


def fields(data: bytes) -> Iterator[tuple[int, int, int | bytes]]:
    """Yield each field's number, wire type and value. Fixed-size fields are skipped."""
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        number, wire = tag >> 3, tag & 7
        if wire in _FIXED_SIZES:
            at += _FIXED_SIZES[wire]
        elif wire in (_VARINT, _BYTES):
            value, at = read_varint(data, at)
            yield number, wire, value if wire == _VARINT else data[at : at + value]
            at += value if wire == _BYTES else 0
        else:
            raise ValueError(f"unknown wire type {wire}")
    if at > len(data):
        raise ValueError("the message is cut short")


def varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")
