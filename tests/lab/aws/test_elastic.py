"""The `elastic` topology, with a round-robin record, a mirror in S3 and encrypted backups."""

import pytest

from etcd_bootstrap.archive.age_program import CHECKSUMS
from tests.lab import mirror
from tests.lab.aws import steps
from tests.lab.aws.cluster import PATIENCE, cluster_in_lab
from tests.support.encryption import OLD
from tools.age import CACHE, age

pytestmark = [pytest.mark.long, pytest.mark.timeout(3 * PATIENCE)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in_lab(tmp_path_factory.mktemp("elastic")) as cluster:
        archive = mirror.archive(mirror.VERSION)
        key = f"etcd/{archive.parent.name}/{archive.name}"
        cluster.s3.create_bucket(Bucket="mirror")
        cluster.s3.put_object(Bucket="mirror", Key=key, Body=archive.read_bytes())
        cluster.s3.create_bucket(Bucket="second")
        backups = {"copy_to": "s3://second/etcd", "encryption_keys": [OLD]}
        for architecture in CHECKSUMS:
            age(architecture)
        cluster.stack.env["XDG_CACHE_HOME"] = str(CACHE)
        cluster.up(topology="elastic", mirror="s3://mirror/etcd", backups=backups)
        yield cluster


class TestStart(steps.Start):
    pass


def test_the_second_store_gets_the_backups_and_the_log_under_the_declared_policy(cluster, writer):
    def copied(folder):
        listed = cluster.s3.list_objects_v2(Bucket="second", Prefix=f"etcd/{folder}")
        keys = [one["Key"] for one in listed.get("Contents", ())]
        assert all(key.endswith((".age", ".hash")) for key in keys)
        return keys

    cluster.wait(lambda: copied("backups/") and copied("members/log/"))
    assert cluster.cloud.endpoints.denied == []


def test_a_wildcard_certificate_without_ptr_records_is_named_as_the_cause(cluster, writer):
    cluster.cloud.reverse_dns = False
    try:
        cluster.cloud.crash(cluster.follower())
        print(cluster.wait(lambda: [s.sentence for s in cluster.statuses() if "PTR" in s.sentence]))
    finally:
        cluster.cloud.reverse_dns = True


class TestRunning(steps.Running):
    pass


class TestEnding(steps.Ending):
    pass
