import gzip
import uuid

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import Status
from pulumi_etcd.arguments.seed import read_seed
from pulumi_etcd.store.self_hosted import BucketReader, UploadProvider
from pulumi_etcd.userdata import bundle
from tests.support.aws import moto
from tests.support.etcd import snapshot_file

UPLOAD = UploadProvider()


@pytest.fixture
def bucket():
    name, s3 = uuid.uuid4().hex, moto.shared().client("s3")
    s3.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": moto.REGION})
    return name


@pytest.fixture
def props(bucket):
    url = f"s3://{bucket}/main?region={moto.REGION}&endpoint={moto.shared().url}"
    key = {"access_key_id": "id", "secret_access_key": "secret"}
    return {"name": "it", "owner": "main", "url": url, "key": key, "object": "a"}


def test_text_a_file_and_the_agent_are_uploaded(bucket, props, tmp_path):
    snapshot, packed = snapshot_file(tmp_path, "3.4").read_bytes(), tmp_path / "seed.gz"
    packed.write_bytes(gzip.compress(snapshot))
    seed = {"file": str(packed), "digest": read_seed(packed, False).digest, "auth_off": False}
    contents = [({"text": "é"}, "é".encode()), (seed, snapshot)]
    for given, expected in [*contents, ({}, bundle.agent().data)]:
        UPLOAD.update("it", {}, {**props, **given})
        stored = moto.shared().client("s3").get_object(Bucket=bucket, Key="main/a")
        assert stored["Body"].read() == expected


def test_a_refresh_notices_an_object_that_is_gone_and_not_a_bucket_that_fails(props):
    assert UPLOAD.read("it", props).id == ""
    UPLOAD.create({**props, "text": "x"})
    assert UPLOAD.read("it", props).id == "it"
    with pytest.raises(RuntimeError, match="NoSuchBucket"):
        UPLOAD.read("it", {**props, "url": props["url"].replace("s3://", "s3://other")})


def test_statuses_are_read_with_the_clusters_own_key(props):
    status = Status("a", 1.0, "serving", "fine")
    UPLOAD.create({**props, "object": "status/a.json", "text": documents.dump(status).decode()})
    assert BucketReader().read(props) == [status]
