"""CRC-32C, which guards etcd's log and which the standard library lacks.

A table costs a turn of the interpreter for each byte. So long data is first folded, as one big
integer, by x^209 + x^144 + x^54 + x^39 + x^14 + 1. That is a multiple of the CRC's polynomial, and
stays one when every exponent is doubled, so it may count in bytes or any power of two of them.
"""

from __future__ import annotations

_POLYNOMIAL, _ONES = 0x82F63B78, 0xFFFFFFFF
_DEGREE = 209
_SHIFTS = tuple(_DEGREE - power for power in (144, 54, 39, 14, 0))
_SHORT = 256


def _remainder(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ _POLYNOMIAL * (value & 1)
    return value


_TABLE = tuple(map(_remainder, range(256)))


def extend(crc: int, data: bytes) -> int:
    """The checksum of whatever gave `crc`, followed by `data`. That of nothing is 0."""
    crc ^= _ONES
    if len(data) > _SHORT:
        data, crc = _folded(int.from_bytes(data, "little") ^ crc, len(data)), 0
    for byte in data:
        crc = _TABLE[crc & 0xFF ^ byte] ^ crc >> 8
    return crc ^ _ONES


def _folded(number: int, size: int) -> bytes:
    """Few bytes with the same remainder. The first byte has the highest powers."""
    while size > _SHORT:
        unit = 1 << (size // _SHORT).bit_length() - 1
        cut = min(_SHIFTS[0] * unit, size - _DEGREE * unit)
        head = number & (1 << 8 * cut) - 1
        number >>= 8 * cut
        for shift in _SHIFTS:
            number ^= head << 8 * (shift * unit - cut)
        size -= cut
    return number.to_bytes(size, "little")
