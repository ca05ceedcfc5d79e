"""A second store in a locked bucket of each cloud, as their simulators keep one."""

import hashlib
import uuid
from types import SimpleNamespace

import pytest

from etcd_bootstrap.agent.archives import Archives
from etcd_bootstrap.archive import listing, merging
from etcd_bootstrap.archive.copying import Copy
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.formats.settings import BackupPolicy, Boot
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.gcs import GcsStore
from etcd_bootstrap.stores.s3 import Location, s3_form
from tests.support.aws.fixtures import aws  # noqa: F401
from tests.support.aws.gateway import SECRET
from tests.support.aws.moto import REGION
from tests.support.chunks import LINEAGE, base, listed, read, ship
from tests.support.gcp import storage
from tests.support.gcp.fixtures import gcp  # noqa: F401
from tests.support.gcp.simulator import OPERATOR

SNAPSHOT = b"the data" + hashlib.sha256(b"the data").digest()


def copy_for_hours(folder, second):
    """Every snapshot is past its retention by the time of the next."""
    source = Archive(DirectoryStore(folder))
    copy, policy = Copy(source, second, LINEAGE), BackupPolicy(retention=60.0, continuous=True)
    for n in range(1, 7):
        now = 1800.0 * n
        ship(source, n, n, now, encoding=COMPRESSED)
        source.write(base(n, now).stored_as(COMPRESSED, len(SNAPSHOT)).key, [SNAPSHOT])
        merging.merge(source, listed(source.store), now, COMPRESSED)
        assert copy.catch_up(policy, now + 1, COMPRESSED)
    assert read(second, 5) == ([6], "")
    assert b"".join(second.read(listing.list_backups(second.store)[-1].key)) == SNAPSHOT


def test_under_object_lock_with_copy_credentials_and_no_identity_of_the_machines(aws, tmp_path):  # noqa: F811
    s3, name = aws.account.client("s3"), f"locked-{uuid.uuid4().hex}"
    place = {"LocationConstraint": REGION}
    s3.create_bucket(Bucket=name, CreateBucketConfiguration=place, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    s3.put_object_lock_configuration(
        Bucket=name, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    keys = SimpleNamespace(copy_access_key="static", copy_secret_key=SECRET)
    platform = SimpleNamespace(boot=Boot("main", "gcp", store="gs://own"))
    archives = Archives(platform, None, SimpleNamespace(latest=SimpleNamespace(keys=keys)))
    copy_for_hours(tmp_path, archives.second(f"s3://{name}/main?region={REGION}"))

    kept = s3.list_object_versions(Bucket=name, Prefix="main/backups/")["Versions"]
    assert len(kept) == 6
    with pytest.raises(s3.exceptions.ClientError, match="AccessDenied"):
        s3.delete_object(Bucket=name, Key=kept[0]["Key"], VersionId=kept[0]["VersionId"])


def test_under_a_retention_policy(gcp, tmp_path):  # noqa: F811
    storage.add_bucket(gcp, "locked", {"retentionPolicy": {"retentionPeriod": "86400"}})
    second = GcsStore("gs://locked/main", lambda _: OPERATOR)
    copy_for_hours(tmp_path, Archive(second))

    kept = listing.list_backups(second)
    assert len(kept) == 6
    with pytest.raises(PlatformError, match="retention policy"):
        second.delete(kept[0].key)


def test_an_access_key_reaches_cloud_storage_by_s3s_protocol():
    expected = Location("copy", "a/b", "auto", endpoint="https://storage.googleapis.com")
    assert Location.parse(s3_form("gs://copy/a/b")) == expected
    assert s3_form("s3://copy?region=x") == "s3://copy?region=x"
