"""What is particular to Cloud Storage. The rest is in the stores' contract."""

import random

import pytest

from etcd_bootstrap.errors import Conflict, PlatformError
from etcd_bootstrap.platforms.gcp.metadata import Metadata
from etcd_bootstrap.stores import gcs
from tests.support.gcp import storage
from tests.support.gcp.simulator import DROP, LOSE_REPLY
from tests.support.gcp.world import Raw, Refusal

PART = 512 * 1024


@pytest.fixture
def store(gcp, monkeypatch):
    monkeypatch.setattr(gcs, "PART", PART)
    storage.add_bucket(gcp, "bucket")
    return gcs.GcsStore("gs://bucket/main", Metadata().token)


def test_a_missing_bucket_is_not_a_missing_key(gcp):
    store = gcs.GcsStore("gs://absent", Metadata().token)
    for call in (store.read, store.delete):
        with pytest.raises(PlatformError, match="bucket does not exist"):
            call("record.json")


def test_a_bare_404_is_believed_only_if_a_listing_agrees(store, gcp):
    store.write("present", b"x")
    gcp.faults = [Raw(404)]
    assert store.read("absent") is None
    gcp.faults = [Raw(404)]
    with pytest.raises(PlatformError):
        store.read("present")


@pytest.mark.parametrize(("fault", "certain"), [(Refusal(429, "slow down"), True), (DROP, False)])
def test_a_swap_is_called_lost_only_if_no_attempt_can_have_won(store, gcp, fault, certain):
    store.write("record.json", b"theirs")
    gcp.faults = [fault]
    with pytest.raises(PlatformError) as raised:
        store.swap("record.json", b"ours", None)
    assert isinstance(raised.value, Conflict) == certain


@pytest.mark.parametrize("size", [0, PART, 2 * PART, 2 * PART + 300_000])
@pytest.mark.parametrize("appetite", [None, PART // 2])
def test_an_upload_resumes_after_lost_and_partly_kept_requests(store, gcp, size, appetite):
    data = random.Random(size).randbytes(size)
    gcp.upload_appetite = appetite
    gcp.faults = [None, LOSE_REPLY, None, DROP, LOSE_REPLY]
    store.upload("backup", (data[at : at + 100_000] for at in range(0, size, 100_000)))
    assert gcp.objects["bucket", "main/backup"][1] == data


def test_an_upload_that_was_damaged_on_the_way_never_appears(store, gcp):
    def chunks():
        yield bytes(PART + 1)
        next(iter(gcp.uploads.values()))["data"][7] = 1

    with pytest.raises(PlatformError, match="MD5"):
        store.upload("backup", chunks())
    assert (gcp.objects, gcp.uploads) == ({}, {})


@pytest.mark.parametrize(("size", "requests"), [(0, 1), (PART, 1), (PART + 1, 3)])
def test_a_small_upload_is_one_request_and_knows_its_first_key(store, gcp, size, requests):
    store.entries("")  # It fetches the token.
    gcp.faults = [None] * 5
    store.upload("chunk", [bytes(size)])
    assert 5 - len(gcp.faults) == requests
    described = store.api.call("GET", store.path("chunk"))
    assert (described["size"], described["metadata"]) == (str(size), {gcs.FIRST_KEY: "chunk"})


def test_a_small_upload_that_was_damaged_on_the_way_never_appears(store, gcp, monkeypatch):
    send = store.api.send

    def damaging(method, url, headers, body):
        return send(method, url, headers, body.replace(b"the data", b"the dada"))

    monkeypatch.setattr(store.api, "send", damaging)
    with pytest.raises(PlatformError, match="MD5"):
        store.upload("chunk", [b"the data"])
    assert gcp.objects == {}


@pytest.mark.parametrize("url", ["s3://bucket", "gs://", "gs://bucket?region=x"])
def test_a_url_that_is_not_a_buckets_is_refused(url):
    with pytest.raises(PlatformError, match="gs://BUCKET"):
        gcs.GcsStore(url, lambda renew: "")
