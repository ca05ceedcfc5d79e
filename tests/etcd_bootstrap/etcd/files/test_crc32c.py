import random

import google_crc32c
import pytest

from etcd_bootstrap.etcd.files import crc32c

SIZES = [*range(1100), *(2**n + d for n in range(11, 22) for d in (-1, 0, 1)), 3_000_017]


@pytest.mark.parametrize("fill", [random.Random(1).randbytes, bytes, lambda n: b"\xff" * n])
def test_it_agrees_with_a_library_at_every_size_and_from_any_start(fill):
    crc = 0
    for size in SIZES:
        data = fill(size)
        expected = google_crc32c.extend(crc, data)
        assert crc32c.extend(crc, data) == expected, size
        crc = expected
