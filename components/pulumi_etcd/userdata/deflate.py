"""gzip whose bytes depend on the input alone.

The output of Python's `gzip` depends on the zlib that it was linked with, so a laptop and a CI
runner would each see the other's user-data as a change. This is RFC 1951's simplest form, one block
with the fixed codes, and is meant for a few tens of kilobytes.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_WINDOW = 32768
_MIN_MATCH = 3
_MAX_MATCH = 257
_CANDIDATES = 32
"""How many of the latest occurrences are tried in the search for a match."""
_END_OF_BLOCK = 256


def gzip(data: bytes) -> bytes:
    # Bits are kept as a string in the order in which a decoder reads them: each byte's lowest
    # first. "110" starts a final block that uses the fixed codes.
    bits = "".join(["110", *_symbols(data), _code(_END_OF_BLOCK)])
    block = int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")
    return _HEADER + block + struct.pack("<II", zlib.crc32(data), len(data))


def _symbols(data: bytes) -> Iterator[str]:
    """Yield the bits of each literal byte, and of each match's length and distance."""
    seen: dict[bytes, list[int]] = {}
    resume = 0
    for position, byte in enumerate(data):
        earlier = seen.setdefault(data[position : position + _MIN_MATCH], [])
        if position == resume:
            near = [start for start in earlier[-_CANDIDATES:] if position - start <= _WINDOW]
            matches = ((_match_length(data, start, position), start) for start in near)
            length, start = max(matches, default=(1, 0))
            resume += length
            if length == 1:
                yield _code(byte)
            else:
                bucket, rest = _bucket(length - _MIN_MATCH, precision=2)
                yield _code(_END_OF_BLOCK + 1 + bucket) + rest
                bucket, rest = _bucket(position - start - 1, precision=1)
                yield f"{bucket:05b}{rest}"
        earlier.append(position)


def _match_length(data: bytes, start: int, position: int) -> int:
    length, most = _MIN_MATCH, min(_MAX_MATCH, len(data) - position)
    while length < most and data[start + length] == data[position + length]:
        length += 1
    return length


def _bucket(value: int, precision: int) -> tuple[int, str]:
    """Split a length or a distance into the number of its code and its extra bits.

    As in a floating-point number, the code holds the magnitude and `precision` bits after the
    leading one. The extra bits are the rest, lowest first.
    """
    extra = max(0, value.bit_length() - precision - 1)
    return (extra << precision) + (value >> extra), f"{value:015b}"[::-1][:extra]


def _code(symbol: int) -> str:
    """Return the fixed Huffman code of a literal or length symbol (RFC 1951, section 3.2.6)."""
    if symbol < 144:
        return f"{symbol + 48:08b}"
    if symbol < 256:
        return f"{symbol + 256:09b}"
    if symbol < 280:
        return f"{symbol - 256:07b}"
    return f"{symbol - 88:08b}"
