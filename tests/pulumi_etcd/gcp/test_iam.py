"""The declared grants and bucket, enforced by the simulator."""

import hashlib
import json

import pytest
from pulumi.runtime.rpc import unwrap_rpc_secret

from etcd_bootstrap.agent import order
from etcd_bootstrap.archive.copying import Copy
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.formats.settings import BackupPolicy, Boot, EtcdConfig, Settings
from etcd_bootstrap.net.gcp import Rejected
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.gcs import GcsStore
from pulumi_etcd.cli.main import main
from pulumi_etcd.userdata import bundle
from tests.support import chunks
from tests.support.gcp import storage
from tests.support.gcp.fixtures import gcp  # noqa: F401
from tests.support.gcp.member import Member
from tests.support.gcp.mocks import HOME, cluster
from tests.support.gcp.simulator import OPERATOR
from tests.support.seeding import seeding

SNAPSHOT = bytes(512) + hashlib.sha256(bytes(512)).digest()
BACKUPS = [Backup(1, revision, revision, "3.5.30", "scheduled").key for revision in (1, 2, 3)]


@pytest.fixture(scope="module", params=[{}, {"bucket": "theirs", "bucket_prefix": "etcd/main"}])
def program(request):
    return cluster(size=1, **request.param)


@pytest.fixture
def url(gcp, program):  # noqa: F811
    """The store, whose callers are members unless they have the operator's token."""
    url, account = program.outputs["store_url"], program.outputs["service_account"]
    name = url.split("/")[2]
    own = [bucket.inputs for bucket in program.all("Bucket")]
    storage.add_bucket(
        gcp, name, {k: one[k] for one in own for k in ("softDeletePolicy", "versioning")}
    )
    for role in program.all("IAMCustomRole"):
        fields = {"includedPermissions": role.inputs["permissions"]}
        gcp.put(f"{HOME}/roles/{role.inputs['roleId']}", fields)
    grants = [grant.inputs for grant in program.all("BucketIAMMember")]
    gcp.policies[f"b/{name}"] = {"bindings": [{**g, "members": [g["member"]]} for g in grants]}
    gcp.caller = {"serviceAccounts": [{"email": account}]}
    settings = documents.dump(Settings("main", 1, EtcdConfig("3.5.30")))
    for key, data in {
        "agent/1.pyz": b"",
        "seed.db": b"Pulumi's",
        "settings.json": settings,
    }.items():
        GcsStore(url, lambda _: OPERATOR).write(key, data)
    return url


def test_a_member_writes_only_what_agents_write_and_deletes_nothing_for_good(gcp, url, monkeypatch):  # noqa: F811
    member = Member.at(gcp, "", url)
    store = GcsStore(url, lambda _: member.token)
    for key in ("record.json", "founded.json", "status/a.json", "members/a/b.json") * 2:
        store.write(key, b"{}")
        store.delete(key)
    for key in BACKUPS:
        store.upload(key, [SNAPSHOT])
    assert store.read("seed.db").data == b"Pulumi's"
    assert gcp.denied == []

    member.try_what_is_forbidden()
    if url.endswith("/main"):
        with pytest.raises(Rejected):
            GcsStore(f"{url}2", lambda _: member.token).write("record.json", b"{}")
    member.delete_every_backup()
    assert store.entries("backups/") == []

    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", OPERATOR)
    assert main(["--store", url, "backups", "--recover", "all"]) == 0
    assert [store.read(key).data for key in BACKUPS] == [SNAPSHOT] * 3


def test_a_new_machine_may_fetch_the_declared_agent(gcp, program, url, tmp_path):  # noqa: F811
    declared = program.one("BucketObject", "main-agent").inputs
    bucket = GcsStore(f"gs://{declared['bucket']}", lambda _: OPERATOR)
    bucket.write(declared["name"], unwrap_rpc_secret(declared["content"]).encode())
    with seeding(tmp_path, url, "gcs", bundle.agent().sha256) as seed:
        assert (seed.communicate(timeout=60)[0], seed.returncode) == ("", 0)
    assert (tmp_path / "agent.pyz").read_bytes() == bundle.agent().data
    assert gcp.denied == []


def test_an_order_on_a_machine_takes_an_operators_token(url, tmp_path, monkeypatch, capsys):
    place = dict.fromkeys(("project", "region", "cluster_id"), "ours")
    boot = Boot("main", "gcp", store=url, options=place, home=str(tmp_path))
    (tmp_path / "boot.json").write_bytes(documents.dump(boot))
    command = ["--boot", str(tmp_path / "boot.json"), "pause"]
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN", raising=False)
    assert order.main(command) == 1
    assert f"pulumi-etcd --store '{url}'" in capsys.readouterr().err
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", OPERATOR)
    assert order.main(command) == 0
    assert json.loads(GcsStore(url, lambda _: OPERATOR).read("orders.json").data)["paused"]


def test_in_a_second_store_a_member_keeps_backups_and_the_log_and_nothing_else(gcp, tmp_path):  # noqa: F811
    program = cluster(size=1, backups={"copy_to": "gs://second/etcd"})
    storage.add_bucket(gcp, "second", {})
    grants = [g.inputs for g in program.all("BucketIAMMember") if g.inputs["bucket"] == "second"]
    gcp.policies["b/second"] = {"bindings": [{**g, "members": [g["member"]]} for g in grants]}
    gcp.caller = {"serviceAccounts": [{"email": program.outputs["service_account"]}]}
    token = Member.at(gcp, "", "gs://second/etcd").token
    source, second = DirectoryStore(tmp_path), GcsStore("gs://second/etcd", lambda _: token)
    source.upload(chunks.base(1, 1).key, [SNAPSHOT])
    copy = Copy(Archive(source), Archive(second), chunks.LINEAGE)
    for n in (1, 2):
        chunks.ship(source, n, n, n, encoding=COMPRESSED)
        copy.catch_up(BackupPolicy(), n, COMPRESSED)
    copy.catch_up(BackupPolicy(), 4000, COMPRESSED)
    assert (chunks.read(second), len(second.entries("")), gcp.denied) == (([1, 2], ""), 2, [])
    with pytest.raises(Rejected):
        second.write("settings.json", b"{}")
