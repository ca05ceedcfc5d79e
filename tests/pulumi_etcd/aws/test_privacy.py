"""Who can read the store. The lab tries it with a read-only role."""

import json

import pytest

from pulumi_etcd.aws.checks import CHECKS
from pulumi_etcd.cluster.examination import Caution
from pulumi_etcd.store.aws_credentials import client
from tests.support.aws.fixtures import aws  # noqa: F401
from tests.support.aws.mocks import KEY, cluster
from tests.support.aws.moto import REGION
from tests.support.encryption import OLD


@pytest.mark.parametrize("protected", [True, False])
def test_the_key_outlives_the_bucket_and_encrypts_only_once_the_members_may_use_it(protected):
    program = cluster(size=1, deletion_protection=protected)
    key, bucket, policy = map(program.one, ("Key", "Bucket", "RolePolicy"))
    assert key.path in program.waits_for(bucket)
    assert key.options.retainOnDelete == bucket.options.retainOnDelete == protected
    assert "policy" not in key.inputs and KEY in policy.inputs["policy"]
    encryption = program.one("BucketServerSideEncryptionConfiguration")
    assert KEY in str(encryption.inputs) and policy.path in program.waits_for(encryption)
    assert all(encryption.path in program.waits_for(one) for one in program.all("BucketObjectv2"))


@pytest.mark.parametrize(
    "given", [{"bucket": "theirs"}, {"kms_key_arn": KEY}], ids=lambda given: next(iter(given))
)
def test_no_key_is_made_for_a_bucket_or_beside_a_key_of_the_users(given):
    assert not cluster(size=1, **given).all("Key")


def test_doctor_says_who_can_read_a_bucket_of_the_users(aws):  # noqa: F811
    facts = {"region": REGION, "own_bucket": False, "has_key": False, "bucket": "theirs"}
    check, s3 = CHECKS["store's readers"], client(facts, "s3")
    s3.create_bucket(Bucket="theirs", CreateBucketConfiguration={"LocationConstraint": REGION})

    def encrypt(**default):
        rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]}
        s3.put_bucket_encryption(Bucket="theirs", ServerSideEncryptionConfiguration=rules)

    encrypt(SSEAlgorithm="AES256")
    with pytest.raises(Caution, match="such as ReadOnlyAccess, unless"):
        check(facts)
    statements = [
        {"Effect": "Allow", "Principal": {"AWS": who}, "Action": action, "Resource": "*"}
        for who, action in (("111111111111", "s3:Get*"), ("222222222222", ["s3:PutObject"]))
    ]
    s3.put_bucket_policy(Bucket="theirs", Policy=json.dumps({"Statement": statements}))
    with pytest.raises(Caution, match="and by 111111111111, unless"):
        check(facts)
    encrypt(SSEAlgorithm="aws:kms", KMSMasterKeyID=KEY)
    assert check(facts).endswith(f"decrypt with {KEY}")


def test_a_seed_from_another_store_is_written_only_once_the_bucket_is_encrypted():
    program = cluster(size=1, seed="s3://other/etcd?region=eu-west-1")
    encryption = program.one("BucketServerSideEncryptionConfiguration")
    assert encryption.path in program.waits_for(program.one("Sowing"))


def test_the_keys_for_backups_reach_the_members_only_as_their_tls_keys_do():
    login = {"access_key": "the-id", "secret_key": "the-secret"}
    backups = {"copy_to": "gs://second", "copy_credentials": login, "encryption_keys": [OLD]}
    program = cluster(size=1, backups=backups)
    keys = program.one("SecretVersion")
    assert OLD in str(keys.inputs) and "the-secret" in str(keys.inputs)
    for kind in ("BucketObjectv2", "LaunchTemplate", "RolePolicy"):
        said = str([one.inputs for one in program.all(kind)])
        assert said != "[]" and OLD not in said and "the-secret" not in said
    assert "second" not in program.one("RolePolicy").inputs["policy"]
