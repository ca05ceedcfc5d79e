"""The first fetch of the agent, on Python 3.9, from the simulated Cloud Storage."""

import socket

import pytest

from etcd_bootstrap.platforms.gcp.options import bundle_key
from etcd_bootstrap.stores.gcs import GcsStore
from pulumi_etcd.userdata.bundle import Bundle
from tests.support.gcp import storage
from tests.support.gcp.fixtures import gcp  # noqa: F401
from tests.support.gcp.simulator import OPERATOR
from tests.support.seeding import seeding

AGENT = Bundle(b"one")
URL = "gs://bucket/a/b"


@pytest.fixture
def store(gcp):  # noqa: F811
    storage.add_bucket(gcp, "bucket")
    return GcsStore(URL, lambda _: OPERATOR)


def test_it_tries_until_the_checksum_matches_and_says_each_new_reason(store, tmp_path):
    key = bundle_key(AGENT.sha256)
    with seeding(tmp_path, URL, "gcs", AGENT.sha256) as seed:
        assert "404" in seed.stdout.readline()
        store.write(key, AGENT.packed[:-8].encode())
        assert seed.stdout.readline().startswith("cannot fetch the agent: it is damaged")
        store.write(key, Bundle(b"another").packed.encode())
        assert f"user-data expects {AGENT.sha256}" in seed.stdout.readline()
        assert not (tmp_path / "agent.pyz").exists()
        store.write(key, AGENT.packed.encode())
        assert seed.wait(60) == 0
    assert (tmp_path / "agent.pyz").read_bytes() == AGENT.data


def test_an_account_without_its_grant_is_named(gcp, store, tmp_path):  # noqa: F811
    store.write(bundle_key(AGENT.sha256), AGENT.packed.encode())
    gcp.caller = {"serviceAccounts": [{"email": "nobody@test-project.iam.gserviceaccount.com"}]}
    with seeding(tmp_path, URL, "gcs", AGENT.sha256) as seed:
        said = seed.stdout.readline()
    assert "403" in said
    assert "check the instance's service account and the bucket" in said


@pytest.mark.parametrize(
    ("variable", "prefix", "cause"),
    [
        ("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", "http://", "needs Private Google Access"),
        ("GCE_METADATA_HOST", "", "the metadata service gave no instance/service-accounts"),
    ],
)
def test_a_service_out_of_reach_is_named(store, tmp_path, monkeypatch, variable, prefix, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"{prefix}127.0.0.1:{closed.getsockname()[1]}")
        with seeding(tmp_path, URL, "gcs", AGENT.sha256) as seed:
            assert cause in seed.stdout.readline()
