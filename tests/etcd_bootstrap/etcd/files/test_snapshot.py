import hashlib
import os

import pytest

from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.files import snapshot
from tests.support.etcd import VERSIONS, running


@pytest.fixture(params=VERSIONS)
def etcd(request, tmp_path):
    with running(tmp_path, request.param) as (member,):
        for number in range(20):
            member.client.put(f"key/{number}", os.urandom(20_000))
        yield member


def save(etcd, path):
    path.write_bytes(b"".join(snapshot.verified(etcd.client.snapshot())))
    return path


def restore(etcd, file, bump=0):
    url = etcd.machine.peer_url
    snapshot.restore(
        etcd.tools,
        file,
        etcd.data_dir,
        name="etcd-0",
        peer_url=url,
        initial_cluster=f"etcd-0={url}",
        token="next",
        bump=bump,
        has_hash=snapshot.has_hash(file),
    )


@pytest.mark.parametrize("size", [1, 31, 32, 33, 4096])
def test_verification_does_not_depend_on_how_the_bytes_are_cut(size):
    def cut(data):
        return [data[at : at + size] for at in range(0, len(data), size)]

    body = os.urandom(1024)
    whole = body + hashlib.sha256(body).digest()
    assert b"".join(snapshot.verified(cut(whole))) == whole
    for bad in (whole[:-1], body, b"x" + whole, b"", hashlib.sha256().digest()):
        with pytest.raises(Damaged):
            list(snapshot.verified(cut(bad)))


def test_a_snapshot_restores_under_a_new_identity(etcd, tmp_path):
    before = etcd.client.status()
    file = save(etcd, tmp_path / "snapshot.db")
    assert snapshot.revision(etcd.tools, file) == before.revision == 21
    etcd.stop()
    with pytest.raises(EtcdError, match="never overwrites"):
        restore(etcd, file)
    etcd.data_dir.rename(tmp_path / "aside")
    bump = 1000 if versions.can_bump(etcd.config.version) else 0
    restore(etcd, file, bump)
    etcd.start()
    etcd.wait()
    assert len(etcd.client.get_prefix("key/")) == 20
    assert etcd.client.status().cluster_id != before.cluster_id
    assert etcd.client.status().revision == 21 + bump
    if bump:
        with pytest.raises(Rejected, match="compacted"):
            etcd.client.call("KV/Range", {"key": "key/0", "revision": 21})


def test_a_stopped_members_database_is_shrunk_and_restored(etcd, tmp_path):
    database = etcd.data_dir / "member/snap/db"
    for _ in range(20):
        last = etcd.client.put("churn", bytes(100_000))
    etcd.client.compact(last)
    with pytest.raises(EtcdError, match="still running"):
        snapshot.revision(etcd.tools, database)
    etcd.stop()
    assert snapshot.revision(etcd.tools, database) == last
    size = database.stat().st_size
    snapshot.defragment(etcd.tools, etcd.data_dir)
    assert database.stat().st_size < size
    etcd.data_dir.rename(tmp_path / "aside")
    restore(etcd, tmp_path / "aside/member/snap/db")
    etcd.start()
    etcd.wait()
    assert etcd.client.status().revision == last


def test_damage_is_told_from_other_failures(etcd, tmp_path):
    file = save(etcd, tmp_path / "snapshot.db")
    whole = file.read_bytes()
    etcd.stop()
    etcd.data_dir.rename(tmp_path / "aside")
    with pytest.raises(EtcdError, match="cannot be run"):
        snapshot.revision(tmp_path / "no-tools", file)
    with pytest.raises(EtcdError, match="cannot be read"):
        snapshot.revision(etcd.tools, tmp_path / "absent")
    flipped = whole[:100_000] + bytes([whole[100_000] ^ 1]) + whole[100_001:]
    for bad in (b"", b"text", os.urandom(65536), whole[:65536], whole[:-5], flipped):
        file.write_bytes(bad)
        with pytest.raises(Damaged):
            snapshot.revision(etcd.tools, file)
    with pytest.raises(Damaged):
        restore(etcd, file)
    assert [path.name for path in etcd.data_dir.parent.glob("*data*")] == []
