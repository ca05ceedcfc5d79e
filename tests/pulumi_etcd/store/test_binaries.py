import pytest

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.settings import Downloads
from pulumi_etcd.store import binaries


def test_the_command_runs_no_etcd_that_lies_under_the_current_folder(tmp_path, monkeypatch):
    planted = tmp_path / ".tools/etcd/3.7.5/etcd"
    planted.parent.mkdir(parents=True)
    planted.write_text(f"#!/bin/sh\n: >{tmp_path}/ran\n")
    planted.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    for name in ("PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    with pytest.raises(AgentError):
        binaries.replayers(Downloads(mirror=(tmp_path / "empty").as_uri()))("3.7.5")
    assert not (tmp_path / "ran").exists()
