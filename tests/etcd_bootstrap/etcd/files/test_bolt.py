import contextlib
import random

import pytest

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files import bolt
from tests.support.etcd import VERSIONS, snapshot_file


@pytest.mark.parametrize("series", VERSIONS)
def test_a_snapshot_names_its_storage_version_from_3_6_on(tmp_path, series):
    expected = f"{series}.0" if series >= "3.6" else ""
    assert bolt.storage_version(snapshot_file(tmp_path, series)) == expected


def test_a_mangled_snapshot_is_read_or_called_damaged(tmp_path):
    file, rng = snapshot_file(tmp_path, "3.4"), random.Random(1)
    whole = file.read_bytes()
    for length in (0, 20, 4096, 9000):
        file.write_bytes(whole[:length])
        with pytest.raises(Damaged, match="cut short"):
            bolt.storage_version(file)
    for _ in range(500):
        mangled = bytearray(whole)
        for page in range(0, len(whole) - 4096, 4096):
            mangled[page + rng.randrange(96)] = rng.randrange(256)
        file.write_bytes(mangled)
        with contextlib.suppress(Damaged):
            assert isinstance(bolt.storage_version(file), str)
