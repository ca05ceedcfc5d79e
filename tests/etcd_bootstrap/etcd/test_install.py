import functools
import hashlib
import http.server
import io
import os
import ssl
import tarfile
import threading
import zipfile

import pytest

from etcd_bootstrap.errors import EtcdError, PlatformError
from etcd_bootstrap.etcd import checksums, install, versions
from etcd_bootstrap.formats.settings import Downloads
from etcd_bootstrap.platforms.gcp.platform import Gcp
from tests.support.pki import LOOPBACK, Authority

FILES = {"etcd": b"server", "etcdctl": b"client", "README.md": b"text", "../../escape": b"x"}
UNLISTED = "3.4.45"


def publish(mirror, version, files=FILES):
    """Lay out a release as etcd's are, and give its archive's name and SHA-256."""
    name, folder = install.archive_name(version), mirror / f"v{version}"
    folder.mkdir(parents=True)
    if name.endswith(".zip"):
        with zipfile.ZipFile(folder / name, "w") as zipped:
            for path, data in files.items():
                zipped.writestr(f"etcd-v{version}/{path}", data)
    else:
        with tarfile.open(folder / name, "w:gz") as tarred:
            for path, data in files.items():
                entry = tarfile.TarInfo(f"etcd-v{version}/{path}")
                entry.size = len(data)
                tarred.addfile(entry, io.BytesIO(data))
    sha256 = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    (folder / "SHA256SUMS").write_text(f"{'0' * 64}  other.zip\n{sha256}  {name}\n")
    return name, sha256


@pytest.fixture
def from_bucket(tmp_path):
    def fetch(url):
        yield (tmp_path / "mirror" / url.removeprefix("s3://bucket/")).read_bytes()

    def run(version, sums=None):
        downloads = Downloads("s3://bucket/", sums or {})
        return install.install(version, tmp_path / "binaries", downloads, fetch)

    return run


@pytest.fixture
def https_mirror(tmp_path, monkeypatch):
    authority = Authority()
    pair = authority.issue("mirror", LOOPBACK)
    (tmp_path / "ca.pem").write_text(authority.cert)
    (tmp_path / "pair.pem").write_text(pair.cert + pair.key)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pair.pem")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_only_the_executables_are_unpacked_and_only_once(
    tmp_path, from_bucket, monkeypatch, system
):
    monkeypatch.setattr(install.sys, "platform", system)
    name, _ = publish(tmp_path / "mirror", UNLISTED)
    assert system in name
    folder = from_bucket(UNLISTED)
    assert {p.name: p.read_bytes() for p in folder.iterdir()} == {
        "etcd": b"server",
        "etcdctl": b"client",
    }
    assert os.access(folder / "etcd", os.X_OK)
    assert not list(tmp_path.rglob("escape"))
    (tmp_path / "mirror").rename(tmp_path / "gone")
    assert from_bucket(f"v{UNLISTED}") == folder


def test_a_mirror_cannot_vouch_for_an_archive_in_the_table(tmp_path, from_bucket, monkeypatch):
    monkeypatch.setattr(install.sys, "platform", "linux")
    version = checksums.newest_listed()[0]
    name, sha256 = publish(tmp_path / "mirror", version)
    with pytest.raises(EtcdError, match=f"has SHA-256 {sha256}, not {checksums.of(name)}"):
        from_bucket(version)
    assert os.listdir(tmp_path / "binaries") == [".lock"]
    assert (from_bucket(version, {name: sha256.upper()}) / "etcd").exists()


def test_an_archive_without_etcd_is_refused(tmp_path, from_bucket):
    publish(tmp_path / "mirror", UNLISTED, {"README.md": b"text"})
    with pytest.raises(EtcdError, match="does not hold etcd"):
        from_bucket(UNLISTED)


def test_the_second_official_source_stands_in_for_the_first(tmp_path, https_mirror, monkeypatch):
    monkeypatch.setattr(install, "OFFICIAL", (f"{https_mirror}/down", f"{https_mirror}/mirror"))
    with pytest.raises(EtcdError, match=r"down/.*404.*mirror/.*404"):
        install.install(UNLISTED, tmp_path / "binaries", Downloads(), None)
    publish(tmp_path / "mirror", UNLISTED)
    folder = install.install(UNLISTED, tmp_path / "binaries", Downloads(), None)
    assert (folder / "etcd").read_bytes() == b"server"


def test_on_gcp_googles_copy_is_tried_first(tmp_path, monkeypatch):
    tried = []

    def refuse(url):
        tried.append(url.split("/")[2])
        raise PlatformError("no route")

    monkeypatch.setattr(install, "get", refuse)
    with pytest.raises(EtcdError):
        install.install(versions.DEFAULT, tmp_path, Downloads(), None, Gcp.releases)
    assert tried == ["storage.googleapis.com", "github.com"]
