"""Reads a few facts from a snapshot with no etcd at hand. The layout is bbolt's, little-endian."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from etcd_bootstrap.errors import Damaged

HEAD = 1 << 17
"""Bytes that hold the two first pages, whatever their size."""
_MAGIC = 0xED0CDAED
_HEADER, _ELEMENT, _BRANCH = 16, 16, 1
_META = struct.Struct("<16xI4xI4xQ16xQQ")
"""Its magic, page size, root page, number of pages and transaction."""
_DEEPEST = 32


def storage_version(file: Path) -> str:
    """The oldest etcd that can open it, such as `3.6.0`. Empty before 3.6, which did not say."""
    return _read(file, b"meta", b"storageVersion")[1].decode(errors="replace")


def consistent_index(file: Path) -> int:
    """The entry of the log after which etcd would go on applying."""
    return int.from_bytes(_read(file, b"meta", b"consistent_index")[1], "big")


def auth_switch(file: Path) -> int:
    """The place in the file of the byte that turns auth on. Zero if auth is off."""
    at, value = _read(file, b"auth", b"authEnabled")
    return at if value == b"\1" else 0


def items(file: Path, name: bytes, backwards: bool = False) -> Iterator[tuple[bytes, bytes]]:
    """A bucket's keys and values, in order."""
    with _opened(file) as (opened, size, root):
        bucket = _bucket(opened, size, root, name)
        yield from _leaves(opened, size, bucket[1], _DEEPEST, backwards) if bucket else ()


def value(file: Path, name: bytes, key: bytes) -> bytes:
    """Empty if the bucket has no such key."""
    return _read(file, name, key)[1]


def head(file: Path) -> bytes:
    """Bytes that change with every commit."""
    with _opened(file) as (opened, size, _):
        opened.seek(0)
        return opened.read(2 * size)


def stated_size(head: bytes) -> int:
    """The bytes of the pages of a database that starts so. Zero if none does."""
    size, _, pages = _layout(head)
    return size * pages


def _layout(head: bytes) -> tuple[int, int, int]:
    head = head.ljust(HEAD, b"\0")
    first = _META.unpack_from(head)
    if first[0] != _MAGIC or first[1] > HEAD // 2:
        return 0, 0, 0
    metas = first, _META.unpack_from(head, first[1])
    _, size, root, pages, _ = max(metas, key=lambda meta: (meta[0] == _MAGIC, meta[4]))
    return size, root, pages


def _read(file: Path, name: bytes, key: bytes) -> tuple[int, bytes]:
    """Where a bucket's value is, and the value."""
    with _opened(file) as (opened, size, root):
        bucket = _bucket(opened, size, root, name)
        if bucket is None and name == b"meta":
            raise ValueError("it has no such bucket")
        return _find(opened, size, *bucket, key) if bucket else (0, b"")


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[tuple[BinaryIO, int, int]]:
    """With the size of its pages, and its root."""
    with open(file, "rb", buffering=0) as opened:
        try:
            size, root, pages = _layout(opened.read(HEAD))
            if not size:
                raise Damaged("it is cut short, or is not an uncompressed etcd snapshot")
            if opened.seek(0, 2) < pages * size:
                raise Damaged(f"it is cut short: it has {opened.tell()} of {pages * size} bytes")
            yield opened, size, root
        except (struct.error, ValueError, OverflowError):
            raise Damaged("it is cut short, or is not an etcd snapshot") from None


def _bucket(file: BinaryIO, size: int, root: int, name: bytes) -> tuple[int, bytes] | None:
    """Its top page, and where that is."""
    at, bucket = _find(file, size, *_page(file, size, root), name)
    if not bucket:
        return None
    (top,) = struct.unpack_from("<Q", bucket)
    return _page(file, size, top) if top else (at + _HEADER, bucket[_HEADER:])


def _leaves(
    file: BinaryIO, size: int, page: bytes, depth: int, backwards: bool = False
) -> Iterator[tuple[bytes, bytes]]:
    kind, count = struct.unpack_from("<8xHH", page)
    if not depth:
        raise ValueError("its pages form a loop")
    places = range(_HEADER, _HEADER + count * _ELEMENT, _ELEMENT)
    for at in reversed(places) if backwards else places:
        if kind == _BRANCH:
            (number,) = struct.unpack_from("<8xQ", page, at)
            yield from _leaves(file, size, _page(file, size, number)[1], depth - 1, backwards)
        else:
            start, length, value = struct.unpack_from("<4xIII", page, at)
            middle = at + start + length
            if middle + value > len(page):
                raise ValueError("a value runs past its page")
            yield page[at + start : middle], page[middle : middle + value]


def _page(file: BinaryIO, size: int, number: int) -> tuple[int, bytes]:
    if number * size >= file.seek(0, 2):
        raise ValueError("a page lies past the end")
    file.seek(number * size)
    page = file.read(size)
    (overflow,) = struct.unpack_from("<12xI", page)
    return number * size, page + file.read(min(overflow * size, 1 << 26))


def _find(file: BinaryIO, size: int, base: int, page: bytes, wanted: bytes) -> tuple[int, bytes]:
    for _ in range(_DEEPEST):
        kind, count = struct.unpack_from("<8xHH", page)
        child = 0
        for at in range(_HEADER, _HEADER + count * _ELEMENT, _ELEMENT):
            if kind == _BRANCH:
                start, length, number = struct.unpack_from("<IIQ", page, at)
                child = number if page[at + start :][:length] <= wanted else child
            else:
                start, length, value = struct.unpack_from("<4xIII", page, at)
                if page[at + start :][:length] == wanted:
                    return base + at + start + length, page[at + start + length :][:value]
        if not child:
            break
        base, page = _page(file, size, child)
    return 0, b""
