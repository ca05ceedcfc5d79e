"""CRC-32C, the checksum of etcd's log, which the standard library lacks.

The usual table lookup costs a Python loop iteration for each byte. So long data is first folded:
it is taken as one big integer, and reduced modulo x^209 + x^144 + x^54 + x^39 + x^14 + 1. That is
a multiple of the CRC's polynomial, so the CRC does not change. It stays a multiple when every
exponent is doubled, so the exponents may count bytes, or any power of two of bytes.
"""

from __future__ import annotations

_POLYNOMIAL = 0x82F63B78
_ONES = 0xFFFFFFFF
_DEGREE = 209
_SHIFTS = tuple(_DEGREE - power for power in (144, 54, 39, 14, 0))
_SHORT = 256
"""Data of up to this many bytes is not folded."""


def _remainder(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ _POLYNOMIAL * (value & 1)
    return value


_TABLE = tuple(map(_remainder, range(256)))


def extend(crc: int, data: bytes) -> int:
    """Return the checksum of the data that gave `crc`, followed by `data`. Start with 0."""
    crc ^= _ONES
    if len(data) > _SHORT:
        data, crc = _folded(int.from_bytes(data, "little") ^ crc, len(data)), 0
    for byte in data:
        crc = _TABLE[crc & 0xFF ^ byte] ^ crc >> 8
    return crc ^ _ONES


def _folded(number: int, size: int) -> bytes:
    """Reduce `size` bytes, given as a little-endian number, to a few with the same remainder.

    The first byte holds the highest powers.
    """
    while size > _SHORT:
        unit = 1 << (size // _SHORT).bit_length() - 1
        cut = min(_SHIFTS[0] * unit, size - _DEGREE * unit)
        head = number & (1 << 8 * cut) - 1
        number >>= 8 * cut
        for shift in _SHIFTS:
            number ^= head << 8 * (shift * unit - cut)
        size -= cut
    return number.to_bytes(size, "little")
