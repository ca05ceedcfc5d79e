import hashlib

import pytest

from etcd_bootstrap.archive.age_program import CHECKSUMS
from etcd_bootstrap.errors import PlatformError
from pulumi_etcd.store import age, binaries
from tools.age import age as cached


@pytest.mark.parametrize("architecture", CHECKSUMS)
def test_debians_package_holds_the_program_that_the_agents_accept(architecture):
    assert hashlib.sha256(cached(architecture).read_bytes()).hexdigest() == CHECKSUMS[architecture]


def test_another_package_is_refused_from_every_source_and_nothing_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(binaries, "download", lambda url: [b"another"])
    with pytest.raises(PlatformError, match=r"mirror\.test/age/age_.* SHA-256.* Set mirror"):
        age.pinned("amd64", "https://mirror.test")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
