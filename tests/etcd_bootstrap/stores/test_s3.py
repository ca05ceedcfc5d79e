import tracemalloc

import pytest

from etcd_bootstrap.errors import Conflict, PlatformError
from etcd_bootstrap.net.http import Client, Response
from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.stores.s3 import PART, Location, S3Store
from tests.support.aws.gateway import DROP, SECRET, refusal

KMS_KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234"


def static():
    return Credentials("static", SECRET)


def store_in(aws, **options):
    return S3Store(Location(aws.account.bucket, "main", "eu-west-1", **options).url, static)


def unfinished(aws):
    return aws.account.client("s3").list_multipart_uploads(Bucket=aws.account.bucket).get("Uploads")


def test_a_location_is_written_as_it_is_read():
    at = Location("bucket", "a/b", "eu-west-1", KMS_KEY, "https://minio.test:9000")
    assert Location.parse(at.url) == at
    assert Location.parse("s3://bucket/") == Location("bucket")


@pytest.mark.parametrize("url", ["bucket", "s3://", "s3://key:hidden@bucket", "s3://b?regoin=x"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(PlatformError, match="an S3 URL") as caught:
        Location.parse(url)
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize(
    ("bucket", "url"),
    [
        ("plain", "https://plain.s3.eu-west-1.amazonaws.com/main/a%20b"),
        ("with.dot", "https://s3.eu-west-1.amazonaws.com/with.dot/main/a%20b"),
    ],
)
def test_a_bucket_is_addressed_so_that_its_certificate_fits(monkeypatch, bucket, url):
    """Only the URL is looked at: nothing is sent."""
    asked = []
    monkeypatch.setattr(
        Client, "request", lambda _, method, url, *rest: asked.append(url) or Response(204, {}, b"")
    )
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    S3Store(f"s3://{bucket}/main?region=eu-west-1", static).delete("a b")
    assert asked == [url]


def test_every_kind_of_write_uses_the_kms_key(aws):
    store = store_in(aws, kms_key=KMS_KEY)
    store.write("written", b"1")
    store.swap("swapped", b"1", None)
    store.upload("uploaded", [bytes(PART)])
    for key in ("written", "swapped", "uploaded"):
        head = aws.account.client("s3").head_object(Bucket=aws.account.bucket, Key=f"main/{key}")
        assert (head["ServerSideEncryption"], head["SSEKMSKeyId"]) == ("aws:kms", KMS_KEY)


def bucket_keys_asked(aws):
    name = "x-amz-server-side-encryption-bucket-key-enabled"
    return [headers[name] for method, _, headers in aws.gateway.requests if method == "PUT"]


def test_small_writes_ask_for_a_bucket_key(aws):
    store = store_in(aws)
    store.write("written", b"1")
    store.swap("swapped", b"1", None)
    store.upload("chunk", [b"1"])
    assert bucket_keys_asked(aws) == ["true"] * 3


@pytest.mark.parametrize("fault", [refusal(403, "AccessDenied"), refusal(400, "InvalidArgument")])
def test_a_bucket_that_refuses_a_bucket_key_is_written_without_from_then_on(aws, fault):
    store = store_in(aws)
    aws.gateway.faults = [fault]
    store.swap("record.json", b"1", None)
    store.write("later", b"1")
    assert bucket_keys_asked(aws) == ["true", None, None]


def test_a_refusal_of_every_write_is_no_refusal_of_the_bucket_key(aws):
    store = store_in(aws)
    aws.gateway.allowed = []
    with pytest.raises(PlatformError, match="AccessDenied"):
        store.write("key", b"1")
    aws.gateway.allowed = ["*"]
    store.write("key", b"1")
    assert bucket_keys_asked(aws)[-1] == "true"


def test_an_upload_holds_a_few_parts_however_long_it_is(monkeypatch):
    def answer(client, method, url, headers, body):
        result = (
            "InitiateMultipartUploadResult" if "uploads" in url else "CompleteMultipartUploadResult"
        )
        return Response(200, {"etag": "e"}, f"<{result}><UploadId>u</UploadId></{result}>".encode())

    monkeypatch.setattr(Client, "request", answer)
    tracemalloc.start()
    try:
        S3Store("s3://bucket", static).upload("big", (bytes(PART // 8) for _ in range(80)))
        assert tracemalloc.get_traced_memory()[1] < 2 * PART
    finally:
        tracemalloc.stop()


def test_a_part_is_sent_again_by_itself(aws):
    store = store_in(aws)
    aws.gateway.faults = [None, None, DROP]
    store.upload("big", [bytes(PART), b"end"])
    assert b"".join(store.download("big")) == bytes(PART) + b"end"


def test_an_upload_that_fails_even_with_status_200_is_aborted(aws):
    store = store_in(aws)
    aws.gateway.faults = [None, None, *[refusal(200, "InternalError")] * 4]
    with pytest.raises(PlatformError, match="InternalError"):
        store.upload("big", [bytes(PART)])
    assert not unfinished(aws) and store.entries("") == []


def test_a_denied_read_means_no_key_only_if_a_listing_agrees(aws):
    store = store_in(aws)
    store.write("record.json", b"{}")
    aws.gateway.allowed = ["s3:ListBucket"]
    assert store.read("record") is None
    with pytest.raises(PlatformError, match=r"s3:GetObject of record\.json failed: AccessDenied"):
        store.read("record.json")
    aws.gateway.allowed = []
    with pytest.raises(PlatformError, match="AccessDenied"):
        store.read("record")


def test_a_race_that_s3_reports_as_409_is_a_conflict(aws):
    store = store_in(aws)
    aws.gateway.faults = [refusal(409, "ConditionalRequestConflict")]
    with pytest.raises(Conflict):
        store.swap("record.json", b"{}", None)


def test_a_bucket_in_another_region_is_followed(aws):
    store = S3Store(f"s3://{aws.account.bucket}", static)
    aws.gateway.faults = [refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"})]
    assert store.read("record.json") is None
    assert "/eu-west-1/s3/" in aws.gateway.requests[-1][2]["authorization"]


@pytest.mark.parametrize("ignored", ["if-match", "if-none-match"])
def test_a_compatible_service_that_ignores_conditions_never_holds_the_record(
    aws, monkeypatch, no_real_cloud, ignored
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", no_real_cloud)
    store = store_in(aws, endpoint=aws.gateway.url)
    aws.gateway.ignored_headers = (ignored,)
    with pytest.raises(PlatformError, match="ignores If-Match or If-None-Match"):
        store.swap("record.json", b"{}", None)
    assert store.read("record.json") is None

    aws.gateway.ignored_headers = ()
    store.swap("record.json", b"{}", None)
    calls = len(aws.gateway.calls)
    store.swap("founded.json", b"{}", None)
    assert len(aws.gateway.calls) == calls + 1
