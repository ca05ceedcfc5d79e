"""A snapshot inside a `.gz`, as kops saves it, or a `.zip`, as k3s and RKE do."""

from __future__ import annotations

import contextlib
import gzip
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from etcd_bootstrap.etcd.files import bolt
from pulumi_etcd.arguments.values import GIB, MIB

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_ARCHIVE_MAGIC = {
    "a tar": (257, b"ustar"),
    "an xz": (0, b"\xfd7zXZ"),
    "a zstd": (0, b"\x28\xb5\x2f\xfd"),
    "a bzip2": (0, b"BZh"),
    "a gzip": (0, _GZIP),
    "a zip": (0, _ZIP),
}
"""The offset and the bytes by which each kind of archive is recognised."""
_MOST_ENTRIES = 1000
_LARGEST_SNAPSHOT = 128 * GIB
"""A limit far beyond what etcd can serve."""
_SPARE_BYTES = 64 * MIB
"""How far a file may go past its last page. A database from a data directory has room to grow."""


def is_archive(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4).startswith((_GZIP, _ZIP))


def stated_size(head: bytes) -> int:
    """Return the size that a snapshot's first bytes, `head`, say that it has.

    Raise `ValueError` with the reason if they are not those of a snapshot.
    """
    if size := bolt.stated_size(head):
        return size
    for kind, (offset, magic) in _ARCHIVE_MAGIC.items():
        if head.startswith(magic, offset):
            raise ValueError(f"it holds {kind} archive, which you must unpack first")
    raise ValueError("it is not an etcd snapshot" if head else "it is empty")


def extract(path: Path, target: Path) -> None:
    """Unpack the snapshot, and refuse one that goes far past the size in its own first pages."""
    try:
        with _opened(path) as source, open(target, "wb") as file:
            chunk = source.read(bolt.HEAD)
            size = stated_size(chunk)
            if size > _LARGEST_SNAPSHOT:
                raise ValueError(f"it claims to hold {size // GIB} GiB, which no etcd does")
            if size > shutil.disk_usage(target.parent).free:
                raise ValueError(
                    f"it unpacks to {size // MIB} MiB, and {target.parent.parent} has less room: "
                    "point TMPDIR at a larger disk"
                )
            while chunk:
                file.write(chunk)
                if file.tell() > size + _SPARE_BYTES:
                    raise ValueError("it goes on far past the end of the snapshot in it")
                chunk = source.read(MIB)
    except (EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"the archive is cut short or damaged ({error})") from None
    except RuntimeError:
        raise ValueError("the archive is encrypted or oddly packed: unpack it first") from None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with open(path, "rb") as file:
        if file.peek(2).startswith(_GZIP):
            yield gzip.GzipFile(fileobj=file)
            return
        with zipfile.ZipFile(file) as archive, archive.open(_snapshot_in(archive)) as entry:
            yield entry


def _snapshot_in(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Find the one snapshot in a zip. RKE adds its state file, and macOS adds files of its own."""
    entries = archive.infolist()
    found = []
    if len(entries) > _MOST_ENTRIES:
        raise ValueError(f"it holds {len(entries)} files: unpack it, and give the snapshot")
    for entry in entries:
        with archive.open(entry) as opened:
            if bolt.stated_size(opened.read(bolt.HEAD)):
                found.append(entry)
    if not found:
        raise ValueError("no file in it is an etcd snapshot")
    if len(found) > 1:
        names = ", ".join(repr(entry.filename) for entry in found[:3])
        raise ValueError(f"it holds {len(found)} snapshots ({names}): unpack it, and give one")
    return found[0]
