import subprocess

import pytest

import tools.folder
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from pulumi_etcd.store import binaries
from tools import etcd


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """One with no etcd, no way to download it, and a Debian that lacks the default."""

    def unpack(server, _client):
        version = server.partition("=")[2].partition("-")[0]
        folder = tmp_path / "deb" / "usr" / "bin"
        folder.mkdir(parents=True)
        for name in ("etcd", "etcdctl", "etcdutl"):
            (folder / name).write_text(f"#!/bin/sh\necho etcd Version: {version}\n")
            (folder / name).chmod(0o755)
        return tmp_path / "deb"

    def offline(*_):
        raise EtcdError("no route")

    offered = ["3.6.5-1", "3.5.999-1", "3.5.16-4", "3.4.23-4+b4"]
    monkeypatch.setattr(etcd.debian, "available", lambda _: offered)
    monkeypatch.setattr(etcd.debian, "debian", unpack)
    monkeypatch.setattr(etcd, "install", offline)
    monkeypatch.setattr(etcd, "ETCD", tmp_path / ".tools" / "etcd")
    monkeypatch.setattr(tools.folder, "BIN", tmp_path / ".tools" / "bin")
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_where_the_default_cannot_be_had_make_up_takes_the_best_and_says_which(checkout, capsys):
    assert etcd.link_default().name == "3.6.5"
    assert f"etcd {versions.DEFAULT} could not be downloaded" in (said := capsys.readouterr().err)
    assert "a new cluster runs etcd 3.6.5" in said
    assert binaries.at_hand() == ["3.6.5"]
    binaries.provide("3.6.5", checkout)
    assert b"3.6.5" in subprocess.check_output([checkout / "3.6.5" / "etcd"])


def test_make_up_tries_the_download_only_once(checkout, monkeypatch):
    first = etcd.link_default()
    monkeypatch.setattr(etcd, "install", lambda *_: pytest.fail("downloaded again"))
    assert etcd.link_default() == first


def test_make_up_tries_the_download_again_for_a_newer_default(checkout, monkeypatch):
    etcd.link_default()
    monkeypatch.setattr(versions, "DEFAULT", versions.parse("3.7.4"))
    monkeypatch.setattr(etcd, "install", lambda version, *_: checkout / version)
    assert etcd.link_default().name == "3.7.4"


def test_a_version_that_no_source_has_gives_every_reason(checkout):
    with pytest.raises(etcd.Unavailable, match=r"(?s)no route.*in Debian"):
        etcd.ready_made("3.5.20")
