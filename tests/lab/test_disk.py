"""`platforms.disk` on real block devices. They need root, which is why this is in the lab."""

import os
import random
import struct
import sys

import pytest

from tests.lab.disks import GIB
from tests.lab.lab import Lab

MIB = 1 << 20
MOUNT = """
import sys
from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.platforms import disk
try:
    disk.mount(sys.argv[2:], sys.argv[1])
except PlatformError as error:
    print(error)
"""


class Bench:
    """One disk and one mount point, inside the lab's own mount namespace."""

    def __init__(self, lab, name):
        self.disk, self.run = lab.disk(GIB // 2), lab.sandbox.run
        self.device, self.target = self.disk.device, lab.sandbox.folder / name
        self.file = lab.sandbox.path(self.target / "data")

    def mount(self, *devices, **options):
        """The refusal, or nothing."""
        arguments = (self.target, *(devices or [self.device]))
        return self.run(sys.executable, "-c", MOUNT, *arguments, **options).stdout

    def write(self, offset, data):
        with open(self.device, "r+b") as device:
            device.seek(offset)
            device.write(data)

    def head(self):
        with open(self.device, "rb") as device:
            return device.read(8 * MIB)

    def size(self):
        return os.statvfs(self.file.parent).f_blocks * 4096


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def bench(lab, request):
    return Bench(lab, request.node.name)


def test_a_blank_disk_is_formatted_once(bench):
    assert bench.mount("/dev/absent", bench.device) == ""
    bench.file.write_text("kept")
    assert bench.mount() == ""
    bench.run("umount", bench.target)
    assert not bench.file.exists()
    assert bench.mount() == ""
    assert bench.file.read_text() == "kept"


def test_an_encrypted_volume_that_reads_as_noise_is_blank(bench):
    bench.write(0, random.Random(0).randbytes(8 * MIB))
    assert bench.mount() == ""


def test_noise_in_which_blkid_finds_a_partition_table_is_blank_too(bench):
    noise = bytearray(random.Random(0).randbytes(8 * MIB))
    # An Atari table has no magic number: only a size, and one entry that fits in it.
    noise[450:466] = struct.pack(">IB3sII", 999_999, 0x81, b"q7Z", 54_321, 765_432)
    noise[502:510] = struct.pack(">II", 4_321, 98_765)  # Its list of bad sectors must fit too.
    bench.write(0, noise)
    assert "atari" in bench.run("blkid", "-p", bench.device).stdout
    assert bench.mount() == ""


def test_a_missing_disk_is_named(bench):
    assert "not attached: there is no /dev/a or /dev/b" in bench.mount("/dev/a", "/dev/b")


@pytest.mark.parametrize(
    ("prepare", "named"),
    [
        ("mkswap $0", "swap"),
        (r"printf '\125\252' | dd of=$0 bs=1 seek=510", "a partition table"),
        ("echo someone\\'s bytes >$0", "data of an unknown kind"),
        ("mkfs.ext4 -q $0 && dd if=/dev/zero of=$0 bs=1M count=5", "data of an unknown kind"),
    ],
    ids=["swap", "partitions", "raw", "damaged"],
)
def test_a_disk_with_anything_else_on_it_is_left_untouched(bench, prepare, named):
    bench.run("sh", "-c", prepare, bench.device)
    before = bench.head()
    assert f"holds {named}" in bench.mount()
    assert bench.head() == before


def test_a_format_that_was_cut_short_is_done_again(bench, tmp_path):
    # mkfs writes the first superblock last.
    mkfs = tmp_path / "mkfs.ext4"
    mkfs.write_text(
        f'#!/bin/sh\nmke2fs -t ext4 "$@"; dd if=/dev/zero of={bench.device} count=8; exit 1'
    )
    mkfs.chmod(0o755)
    assert "failed" in bench.mount(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert bench.mount() == ""


def test_another_device_on_the_target_is_refused(bench, lab):
    assert bench.mount() == ""
    assert "another device mounted" in bench.mount(lab.disk().device)


def test_a_grown_disk_grows_its_xfs_while_mounted(bench):
    bench.run("mkfs.xfs", "-q", bench.device)
    assert bench.mount() == ""
    bench.disk.grow(2 * GIB)
    assert bench.mount() == ""
    assert bench.size() > 1.5 * GIB


def test_ext4_grows_while_mounted_or_stays_mounted_and_says_why(bench):
    assert bench.run(sys.executable, "-c", MOUNT, bench.target, bench.device).stderr == ""
    bench.disk.grow(2 * GIB)
    done = bench.run(sys.executable, "-c", MOUNT, bench.target, bench.device)
    assert done.stdout == ""
    # The kernel asks for this capability, which some containers and sandboxes withhold.
    if "sys_resource" in bench.run("setpriv", "--dump").stdout:
        assert bench.size() > 1.5 * GIB
    else:
        assert "Permission denied to resize" in done.stderr
