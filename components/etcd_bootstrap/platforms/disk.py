"""The data disk: formatted only when blank, mounted, and grown."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.host import programs

_BLOCK = 4096
_MIB = 1 << 20
_SECOND_SUPERBLOCK = 128 * _MIB
_UNFINISHED = b"pulumi-etcd is formatting this disk\n".ljust(_BLOCK, b"\0")
"""A marker that is in the disk's last block while mkfs runs.

It keeps a disk that was left half formatted from being mistaken for one with data.
"""


def mount(devices: Sequence[str], target: str) -> None:
    """Mount the first of `devices` that exists on `target`, and grow its filesystem to fit."""
    found = next((path for path in devices if os.path.exists(path)), None)
    if found is None:
        raise PlatformError(f"the data disk is not attached: there is no {' or '.join(devices)}")
    device = os.path.realpath(found)
    try:
        if not os.path.ismount(target):
            _mount(device, target)
        elif not is_mounted([device], target):
            raise PlatformError(
                f"{target} has another device mounted on it, not the data disk {found}: "
                "unmount it, or replace this machine"
            )
    except OSError as error:
        raise PlatformError(f"cannot use the data disk {found}: {error}") from None
    try:
        _grow(device, target)
    except (OSError, PlatformError) as error:
        # A member on a small filesystem is better than no member.
        print(f"cannot grow {target}: {error}", file=sys.stderr)


def is_mounted(devices: Sequence[str], target: str) -> bool:
    """Return whether the first of `devices` that exists is mounted on `target`."""
    found = next(filter(os.path.exists, devices), "")
    try:
        return os.path.ismount(target) and os.stat(target).st_dev == os.stat(found).st_rdev
    except OSError:
        return False


def _mount(device: str, target: str) -> None:
    signature = _signature(device)
    if _may_format(device, signature):
        _format(device)
        signature = _signature(device)
    kind = signature.get("TYPE")
    if kind not in ("ext4", "xfs"):
        content = kind or ("a partition table" if signature else "data of an unknown kind")
        raise PlatformError(
            f"the data disk {device} holds {content}, not an ext4 or XFS filesystem, and only a "
            "blank disk is formatted: repair it, or give this member a new disk"
        )
    if kind == "ext4":
        programs.system("e2fsck", "-p", device, accept=(0, 1, 2, 3))
    os.makedirs(target, exist_ok=True)
    programs.system("mount", "-t", kind, "-o", "noatime,nodev,nosuid", device, target)


def _signature(device: str) -> dict[str, str]:
    # Status 2 means that nothing was found, or that nothing could be read: see `_may_format`.
    lines = programs.system("blkid", "-p", "-o", "export", device, accept=(0, 2)).splitlines()
    fields = {name: value for name, _, value in (line.partition("=") for line in lines)}
    return {name: fields[name] for name in ("TYPE", "PTTYPE", "LABEL") if name in fields}


def _may_format(device: str, signature: dict[str, str]) -> bool:
    """Return whether the disk is blank, or `_format` left it unfinished.

    A disk that has only noise is blank even if it has a signature, which is then chance: blkid
    finds an Atari partition table in one such volume of 2,400.
    """
    with open(device, "rb") as disk:
        size = disk.seek(0, os.SEEK_END)
        disk.seek(max(0, size - _BLOCK))
        if disk.read(_BLOCK) == _UNFINISHED:
            return not signature or signature.get("LABEL") == "etcd" or _is_unwritten(disk, 0)
        # A filesystem whose first block is damaged has no signature, but its tables remain.
        starts = (0, _SECOND_SUPERBLOCK, max(0, size - 4 * _MIB))
        return all(_is_unwritten(disk, start) for start in starts)


def _is_unwritten(disk: BinaryIO, start: int) -> bool:
    """Return whether the 4 MiB from `start` look as if they were never written.

    Such blocks read as zeros or, on an encrypted EBS volume, as noise that does not compress.
    """
    disk.seek(start)
    data = disk.read(4 * _MIB)
    blocks = (data[offset : offset + _BLOCK] for offset in range(0, len(data), _BLOCK))
    return all(b == bytes(len(b)) or len(zlib.compress(b, 1)) >= len(b) for b in blocks)


def _format(device: str) -> None:
    size = _write_last_block(device, _UNFINISHED)
    # The filesystem ends before the block that holds the marker.
    blocks = str((size - _MIB) // _BLOCK)
    options = ("-q", "-F", "-L", "etcd", "-m", "1", "-b", str(_BLOCK), "-E", "nodiscard")
    programs.system("mkfs.ext4", *options, device, blocks)
    _write_last_block(device, bytes(_BLOCK))


def _write_last_block(device: str, data: bytes) -> int:
    """Overwrite the device's last block, and return the device's size."""
    # O_EXCL fails on a block device that anything has mounted.
    with open(os.open(device, os.O_WRONLY | os.O_EXCL), "wb", buffering=0) as disk:
        size = disk.seek(-_BLOCK, os.SEEK_END) + _BLOCK
        disk.write(data)
        os.fsync(disk.fileno())
    return size


def _grow(device: str, target: str) -> None:
    # A SCSI disk, as on vSphere, does not announce its new size.
    rescan = Path("/sys/class/block", os.path.basename(device), "device/rescan")
    with contextlib.suppress(OSError):
        rescan.write_text("1")
    if _signature(device).get("TYPE") == "xfs":
        programs.system("xfs_growfs", target)
    elif _beyond_ext4(device) > 8 * _MIB:
        programs.system("resize2fs", device)


def _beyond_ext4(device: str) -> int:
    """Return how many bytes of the disk its ext4 filesystem does not cover."""
    with open(device, "rb") as disk:
        blocks, log_size = struct.unpack_from("<4xI16xI", disk.read(_BLOCK), 1024)
        return disk.seek(0, os.SEEK_END) - int(blocks << (10 + log_size))
