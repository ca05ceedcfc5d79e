"""`doctor`'s check that a bucket of the user's own lets go of old versions."""

import pytest

from etcd_bootstrap.platforms.gcp.metadata import Metadata
from etcd_bootstrap.stores.gcs import GcsStore
from pulumi_etcd.aws import checks as aws_checks
from pulumi_etcd.cluster.examination import Caution
from pulumi_etcd.store import expiry
from pulumi_etcd.store.aws_credentials import client
from tests.support.aws.fixtures import aws  # noqa: F401
from tests.support.aws.moto import REGION
from tests.support.gcp import storage
from tests.support.gcp.fixtures import gcp  # noqa: F401

VERSIONS = {"NoncurrentVersionExpiration": {"NoncurrentDays": 7}}
MARKERS = {"Expiration": {"ExpiredObjectDeleteMarker": True}}
BOTH = "expires noncurrent versions and removes expired delete markers"


def rule(*parts, prefix="", **others):
    merged = {name: value for part in parts for name, value in part.items()}
    return {"Status": "Enabled", "Filter": {"Prefix": prefix}, **merged, **others}


@pytest.mark.parametrize(
    ("versioning", "rules", "lacking"),
    [
        (None, [], None),
        ("Enabled", [], BOTH),
        ("Suspended", [], BOTH),
        ("Enabled", [rule(VERSIONS, MARKERS)], None),
        ("Enabled", [rule(VERSIONS, prefix="etcd/"), rule(MARKERS)], None),
        ("Enabled", [rule(VERSIONS)], "that removes expired delete markers"),
        ("Enabled", [rule(MARKERS)], r"that expires noncurrent versions\."),
        ("Enabled", [rule(VERSIONS, MARKERS, prefix="other/")], BOTH),
        ("Enabled", [rule(VERSIONS, MARKERS, Status="Disabled")], BOTH),
        ("Enabled", [rule(VERSIONS, Filter={"Tag": {"Key": "a", "Value": "b"}})], BOTH),
    ],
)
def test_on_s3(aws, versioning, rules, lacking):  # noqa: F811
    bucket = aws.account.bucket
    url = f"s3://{bucket}/etcd?region={REGION}"
    facts = {"region": REGION, "own_bucket": False, "store_url": url}
    check, s3 = aws_checks.CHECKS["store's old versions"], client(facts, "s3")
    if versioning:
        s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": versioning})
    if rules:
        numbered = [{"ID": str(number), **one} for number, one in enumerate(rules)]
        s3.put_bucket_lifecycle_configuration(
            Bucket=bucket, LifecycleConfiguration={"Rules": numbered}
        )
    if lacking:
        with pytest.raises(Caution, match=lacking):
            check(facts)
    else:
        assert "does not keep" in check(facts)


@pytest.mark.parametrize(
    ("versioning", "condition", "lacks"),
    [
        (False, None, False),
        (True, None, True),
        (True, {"daysSinceNoncurrentTime": 7}, False),
        (True, {"age": 30, "isLive": False, "matchesPrefix": ["other/", "etcd/"]}, False),
        (True, {"age": 30, "isLive": True}, True),
        (True, {"numNewerVersions": 3}, True),
        (True, {"daysSinceNoncurrentTime": 7, "matchesPrefix": ["other/"]}, True),
    ],
)
def test_on_cloud_storage(gcp, versioning, condition, lacks):  # noqa: F811
    rules = [{"action": {"type": "Delete"}, "condition": condition}] if condition else []
    fields = {"versioning": {"enabled": versioning}, "lifecycle": {"rule": rules}}
    storage.add_bucket(gcp, "bucket", fields)
    assert bool(expiry.missing_rule(GcsStore("gs://bucket/etcd", Metadata().token))) == lacks
