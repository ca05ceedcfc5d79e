import itertools
import shutil

import pytest

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.errors import NewerFormat
from etcd_bootstrap.formats.disk_state import DiskState, MemberIdentity
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.host import files

CLAIM = MemberIdentity("lineage", 2, "token", 42, EtcdConfig("3.5.30"))


def fill(path, content):
    (path / "member/snap").mkdir(parents=True, exist_ok=True)
    (path / "member/snap/db").write_text(content)


def test_the_data_id_lasts_exactly_as_long_as_the_data(tmp_path):
    data = DataDir(tmp_path)
    first = data.disk_state(etcd_running=False)
    assert DataDir(tmp_path).disk_state(etcd_running=False) == first
    shutil.rmtree(data.path / "member")
    assert data.disk_state(etcd_running=True) is None
    with pytest.raises(FileNotFoundError):
        data.note(first)
    assert data.disk_state(etcd_running=False).data_id != first.data_id


def test_a_damaged_ledger_counts_as_lost_but_a_later_releases_is_left_alone(tmp_path):
    data = DataDir(tmp_path)
    first = data.disk_state(etcd_running=False)
    data.state_file.write_text("{")
    assert data.disk_state(etcd_running=False).data_id != first.data_id
    data.state_file.write_text('{"format": 2}')
    with pytest.raises(NewerFormat):
        data.disk_state(etcd_running=False)
    assert data.state_file.read_text() == '{"format": 2}'


@pytest.mark.parametrize("renames", range(3))
def test_a_crash_anywhere_in_an_activation_loses_neither_directory(tmp_path, monkeypatch, renames):
    data = DataDir(tmp_path)
    data_id = data.disk_state(etcd_running=False).data_id
    fill(data.path, "old")
    data.stage(DiskState(data_id, CLAIM), lambda path: fill(path, "new"))
    count, rename = itertools.count(), files.rename

    def crash(*paths):
        if next(count) == renames:
            raise KeyboardInterrupt
        rename(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "rename", crash)
        data.activate()
    if data.disk_state(etcd_running=False).identity is None:
        assert data.prepared(data_id) == "token"
        data.activate()
    assert data.disk_state(etcd_running=False) == DiskState(data_id, CLAIM)
    assert data.database.read_text() == "new"
    assert [db.read_text() for db in tmp_path.glob("set-aside/*/member/snap/db")] == ["old"]
