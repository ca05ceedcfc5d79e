from dataclasses import replace

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import Boot, EtcdConfig, Settings
from etcd_bootstrap.host import files
from etcd_bootstrap.net.dns import Resolver
from etcd_bootstrap.platforms import static
from etcd_bootstrap.platforms.base import connect
from etcd_bootstrap.platforms.self_hosted import Secrets
from tests.support.aws import moto
from tests.support.name_server import NameServer
from tests.support.pki import Pki

MEMBERS = tuple(Machine(name, f"{name}.example.test") for name in ("a", "a1", "b"))
SETTINGS = Settings("main", 3, EtcdConfig("3.5.30"), members=MEMBERS)
KEYS = Pki().keys()
SRV = "_etcd-bootstrap._tcp.example.test."


@pytest.fixture
def boot(tmp_path, monkeypatch):
    monkeypatch.setattr(static, "MACHINE_ID", tmp_path / "machine-id")
    static.MACHINE_ID.write_text("0123456789abcdef\n")
    paths = {name: str(tmp_path / f"{name}.json") for name in (static.SECRETS, static.SETTINGS)}
    return Boot("main", "static", "a", options=paths, disk=str(tmp_path))


def test_settings_and_keys_come_from_files_that_say_when_they_are_missing(boot, tmp_path):
    platform = connect(boot)
    with pytest.raises(PlatformError, match="copy the `settings` output there"):
        platform.settings()
    with pytest.raises(PlatformError, match="copy this member's `secrets` output there"):
        platform.keys(SETTINGS)
    files.write(tmp_path / "settings.json", documents.dump(SETTINGS) + b"\n")
    files.write(tmp_path / "secrets.json", documents.dump(Secrets(KEYS)))
    assert (platform.settings(), platform.keys(SETTINGS)) == (documents.dump(SETTINGS), KEYS)


def test_secrets_that_others_can_read_are_refused(boot, tmp_path):
    files.write(tmp_path / "secrets.json", documents.dump(Secrets(KEYS)), 0o644)
    with pytest.raises(PlatformError, match="chmod 600"):
        connect(boot).keys(SETTINGS)


def test_with_a_bucket_the_settings_and_a_mirror_are_read_with_the_delivered_key(boot, tmp_path):
    service = moto.shared()
    s3, where = service.client("s3"), {"LocationConstraint": moto.REGION}
    for bucket, key in (("static-store", "main/settings.json"), ("static-mirror", "v3/etcd.tgz")):
        s3.create_bucket(Bucket=bucket, CreateBucketConfiguration=where)
        s3.put_object(Bucket=bucket, Key=key, Body=bucket.encode())
    files.write(tmp_path / "secrets.json", documents.dump(Secrets(KEYS, "id", "secret")))
    url = f"s3://static-store/main?region={moto.REGION}&endpoint={service.url}"
    options = {static.SECRETS: boot.options[static.SECRETS]}
    platform = connect(replace(boot, store=url, options=options))
    assert platform.settings() == b"static-store"
    assert b"".join(platform.download("s3://static-mirror/v3/etcd.tgz")) == b"static-mirror"


def test_the_holder_names_this_very_machine_without_showing_its_id(boot):
    storage_id = connect(boot).me(SETTINGS).storage_id
    assert (
        storage_id == connect(boot).me(SETTINGS).storage_id and "0123456789abcdef" not in storage_id
    )
    assert storage_id != connect(replace(boot, member="a1")).me(SETTINGS).storage_id
    static.MACHINE_ID.write_text("reinstalled\n")
    assert storage_id != connect(boot).me(SETTINGS).storage_id


def test_a_machine_that_is_not_listed_says_so_unless_it_is_leaving(boot):
    without = replace(SETTINGS, members=MEMBERS[1:])
    platform = connect(boot)
    with pytest.raises(PlatformError, match="a is not among the cluster's members"):
        platform.me(without)
    assert platform.me(SETTINGS) == platform.me(without)


@pytest.mark.parametrize("member", ["a", ""])
def test_hosts_come_from_the_users_srv_records(boot, monkeypatch, member):
    with NameServer() as server:
        monkeypatch.setattr(Resolver, "system", server.resolver)
        for machine, address in zip(MEMBERS, ("127.0.0.1", "198.51.100.2", "198.51.100.3")):
            server.add_member(SRV.rstrip("."), machine.host, machine.name, address)
        settings = replace(SETTINGS, srv=SRV, members=tuple(Machine(m.name, "") for m in MEMBERS))
        platform = connect(replace(boot, member=member))
        assert [m.host for m in platform.machines(settings)] == [m.host for m in MEMBERS]
        assert platform.me(settings).host == "a.example.test"


def test_a_disk_that_the_user_has_not_mounted_is_not_ready(boot):
    with pytest.raises(PlatformError, match="mount the data disk"):
        connect(boot).prepare(SETTINGS)
