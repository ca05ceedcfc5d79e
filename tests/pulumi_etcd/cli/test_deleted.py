"""`backups --deleted` and `--recover`, on each way in which a bucket keeps things."""

import contextlib
import hashlib
import json

import pytest

from etcd_bootstrap.archive import merging
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.encoding import COMPRESSED, PLAIN
from etcd_bootstrap.formats.settings import EtcdConfig, Settings
from etcd_bootstrap.formats.store_keys import RECENT
from pulumi_etcd.store.urls import open_store
from tests.support import chunks
from tests.support.aws import gateway
from tests.support.aws.moto import REGION
from tests.support.aws.world import AwsWorld
from tests.support.gcp import storage
from tests.support.gcp.fixtures import GcpWorld
from tests.support.gcp.member import Member
from tests.support.gcp.simulator import OPERATOR

KEYS = [Backup(1, revision, 1000 + revision, "3.5.30", "scheduled").key for revision in (9, 10, 11)]
NAMES = [key.removeprefix("backups/") for key in KEYS]
NO_SOFT_DELETE = {"softDeletePolicy": {"retentionDurationSeconds": "0"}}
BUCKETS = {
    "s3": None,
    "soft delete": {},
    "soft delete under a key": {"encryption": {"defaultKmsKeyName": "key"}},
    "versions": {"versioning": {"enabled": True}, **NO_SOFT_DELETE},
    "both": {"versioning": {"enabled": True}},
}
only = lambda *kinds: pytest.mark.parametrize("bucket", kinds, indirect=True)  # noqa: E731


def snapshot(text):
    data = text.encode().ljust(512)
    return data + hashlib.sha256(data).digest()


class Bucket:
    def __init__(self, cli, url):
        self.url, self.store, self._cli = url, open_store(url), cli
        self.store.write("settings.json", documents.dump(Settings("main", 3, EtcdConfig("3.5.30"))))
        for key in KEYS:
            self.store.upload(key, [snapshot(key)])

    def backups(self, *options, code=0):
        return self._cli("--store", self.url, "backups", *options, code=code)

    def lost(self):
        listed = json.loads(self.backups("--deleted", "--json").out)["deleted"]
        return [(one["name"], one["state"]) for one in listed]

    def assert_whole(self):
        assert [entry.key for entry in self.store.entries("backups/")] == KEYS
        assert [self.store.read(key).data for key in KEYS] == list(map(snapshot, KEYS))
        assert self.lost() == []


@pytest.fixture(params=BUCKETS)
def bucket(request, cli, tmp_path, monkeypatch):
    fields = BUCKETS.get(request.param, NO_SOFT_DELETE)
    with contextlib.ExitStack() as stack:
        if fields is None:
            world = AwsWorld(stack, tmp_path, monkeypatch)
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", "static")
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", gateway.SECRET)
            monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
            world.account.client("s3").put_bucket_versioning(
                Bucket=world.account.bucket, VersioningConfiguration={"Status": "Enabled"}
            )
            url = f"s3://{world.account.bucket}/main?region={REGION}"
        else:
            world, url = GcpWorld(stack, monkeypatch), "gs://bucket/main"
            monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", OPERATOR)
            storage.add_bucket(world.gcp, "bucket", fields)
        world.page(2)
        made = Bucket(cli, url)
        made.world = world
        yield made


def test_what_was_deleted_or_overwritten_is_listed_and_comes_back(bucket):
    assert "keeps no backup" in bucket.backups("--deleted").err
    bucket.store.delete(KEYS[0])
    bucket.store.write(KEYS[1], snapshot("forged"))
    bucket.store.write(KEYS[2], b"spoilt")
    bucket.store.delete(KEYS[2])
    assert bucket.lost() == list(zip(NAMES, ("deleted", "overwritten", "deleted"), strict=True))
    assert NAMES[1] in bucket.backups("--deleted").out

    assert "3 backups have" in bucket.backups("--recover", "scheduled", code=1).err
    assert bucket.backups("--recover", "r9").out == f"{NAMES[0]}\n"
    recovered = json.loads(bucket.backups("--recover", "all", "--json").out)["recovered"]
    assert recovered == [NAMES[2], NAMES[1]]
    bucket.assert_whole()
    assert "keeps no backup" in bucket.backups("--recover", "all", code=1).err


def test_a_damaged_version_never_stays_in_the_place_of_a_whole_one(bucket):
    late, never = (Backup(1, revision, 2000, "3.5.30", "scheduled").key for revision in (20, 21))
    for key, second in ((late, snapshot("whole")), (never, b"also spoilt")):
        bucket.store.write(key, b"spoilt")
        bucket.store.write(key, second)
    bucket.store.delete(never)
    bucket.store.delete(KEYS[0])
    ran = bucket.backups("--recover", "all", code=1)
    assert "every version that the bucket keeps is damaged" in ran.err
    assert bucket.store.read(late).data == snapshot("whole")
    assert [entry.key for entry in bucket.store.entries("backups/")] == [*KEYS, late]


@only("s3")
def test_a_copy_under_a_kms_key_counts_as_recovered_though_its_etag_differs(bucket):
    bucket.store.write(KEYS[0], snapshot("forged"))
    bucket.backups("--recover", "latest")
    etag = hashlib.md5(snapshot(KEYS[0])).hexdigest().encode()
    bucket.world.gateway.edit = lambda body: body.replace(etag, b"0" * 32, 1)
    bucket.world.page(None)
    bucket.assert_whole()


@only("soft delete", "both")
def test_a_backup_that_was_renamed_is_found_and_displaces_nothing(bucket):
    anyone = Member(bucket.world.gcp, OPERATOR, bucket.url)
    anyone.rename(KEYS[0], "members/elsewhere")
    anyone.rename(KEYS[1], "record.json")
    anyone.delete("record.json", generation=anyone.listed("record.json")[0][1])
    bucket.store.write("record.json", b"the record")
    assert "renamed to record.json" in bucket.backups("--recover", "all", code=1).err
    assert bucket.store.read("record.json").data == b"the record"
    bucket.store.delete("record.json")
    bucket.backups("--recover", "all")
    bucket.assert_whole()
    assert bucket.store.read("record.json") is None


@only("neither")
def test_a_bucket_that_keeps_nothing_has_nothing_to_recover(bucket):
    bucket.store.delete(KEYS[0])
    assert bucket.lost() == []


def test_a_folder_says_that_it_keeps_nothing(cli, tmp_path):
    folder = Bucket(cli, f"file://{tmp_path}")
    assert "snapshot of its filesystem" in folder.backups("--deleted", code=1).err


@only("soft delete")
def test_a_backup_that_was_hidden_among_the_recent_chunks_is_found(bucket):
    Member(bucket.world.gcp, OPERATOR, bucket.url).rename(KEYS[0], f"{RECENT}hidden")
    bucket.store.delete(f"{RECENT}hidden")
    assert bucket.lost() == [(NAMES[0], "deleted")]
    bucket.backups("--recover", "all")
    bucket.assert_whole()


@pytest.mark.parametrize("encoding", [PLAIN, COMPRESSED], ids=["format 1", "format 2"])
def test_all_brings_back_a_deleted_log_without_the_chunks_that_were_merged(bucket, encoding):
    for n in range(1, 7):
        chunks.ship(bucket.store, n, n, min(n * 20, 110), encoding=encoding)
    merging.merge(Archive(bucket.store), chunks.listed(bucket.store), 100, encoding)
    before = chunks.listed(bucket.store)
    for chunk in before[:-1]:
        bucket.store.delete(chunk.key)
    assert "4 chunks of the log" in bucket.backups("--recover", "all").err
    assert chunks.listed(bucket.store) == before
    assert chunks.read(bucket.store) == ([1, 2, 3, 4, 5, 6], "")
