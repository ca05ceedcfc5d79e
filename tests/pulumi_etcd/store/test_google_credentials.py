import json

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from etcd_bootstrap.errors import PlatformError
from pulumi_etcd.store import google_credentials
from pulumi_etcd.store.urls import open_store
from tests.support.gcp import storage
from tests.support.gcp.fixtures import gcp  # noqa: F401
from tests.support.gcp.simulator import OPERATOR
from tests.support.gcp.world import Raw


@pytest.fixture
def simulator(gcp):  # noqa: F811
    storage.add_bucket(gcp, "bucket")
    return gcp


def test_the_providers_access_token_opens_the_store(simulator, monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", OPERATOR)
    open_store("gs://bucket/main").write("orders.json", b"{}")
    assert simulator.objects["bucket", "main/orders.json"][1] == b"{}"


def test_a_service_accounts_key_is_exchanged_for_a_token(simulator, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    account = {
        "type": "service_account",
        "client_email": "operator@example.test",
        "private_key": key.decode(),
        "token_uri": f"http://{simulator.address}/token",
    }
    (tmp_path / "key.json").write_text(json.dumps(account))
    for name, value in simulator.operator_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", str(tmp_path / "key.json"))
    simulator.faults = [
        Raw(200, json.dumps({"access_token": OPERATOR, "expires_in": 3600}).encode())
    ]
    assert open_store("gs://bucket").entries("") == []


USER = {"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r"}
FEDERATED = {
    "type": "external_account",
    "audience": "pool",
    "subject_token_type": "jwt",
    "token_url": "https://sts.example.test",
}
AWS = {"environment_id": "aws1", "regional_cred_verification_url": "https://sts.example.test"}
IMPERSONATED = {
    "type": "impersonated_service_account",
    "source_credentials": USER,
    "service_account_impersonation_url": "https://iam.example.test/a@b.test:generateAccessToken",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("info", "module"),
    [
        (USER, "credentials"),
        ({**FEDERATED, "credential_source": {"file": "token"}}, "identity_pool"),
        ({**FEDERATED, "credential_source": AWS}, "aws"),
        ({**FEDERATED, "credential_source": {"executable": {"command": "true"}}}, "pluggable"),
        ({**FEDERATED, **USER, "type": "external_account_authorized_user"}, "authorized_user"),
        (IMPERSONATED, "impersonated_credentials"),
    ],
)
def test_each_kind_of_credentials_file_loads(info, module):
    loaded = google_credentials._credentials(None, json.dumps(info), None, "[]")
    assert type(loaded).__module__.endswith(module)
    if info is IMPERSONATED:
        assert loaded.service_account_email == "a@b.test"


@pytest.mark.parametrize(
    "given", ["sensitive-and-no-file", '{"private_key": "sensitive"', '{"type": "sensitive"}']
)
def test_unusable_credentials_are_explained_and_not_quoted(simulator, monkeypatch, given):
    monkeypatch.setenv("GOOGLE_CREDENTIALS", given)
    with pytest.raises(PlatformError, match="application-default login") as raised:
        open_store("gs://bucket").read("record.json")
    assert "sensitive" not in str(raised.value)
