import time

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.platforms.aws.metadata import Metadata, Role


def test_it_uses_a_token_and_no_proxy(aws, monkeypatch, no_real_cloud):
    aws.gateway.add_instance("i-1", "10.0.0.1")
    monkeypatch.setenv("http_proxy", no_real_cloud)
    monkeypatch.setenv("no_proxy", "")
    spelt_otherwise = aws.gateway.url.replace("127.0.0.1", "127.1")
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"{spelt_otherwise}/")
    assert Metadata().get("instance-id") == "i-1"
    assert Metadata().find("public-ipv4") is None


def test_only_the_one_shot_does_without_a_token_and_only_while_it_may(aws):
    aws.gateway.add_instance("i-1", "10.0.0.1")
    aws.gateway.tokens = "lost"
    with pytest.raises(PlatformError, match="cannot read the instance's metadata"):
        Metadata().get("instance-id")
    metadata = Metadata(tokenless=True)
    assert metadata.get("instance-id") == "i-1"
    aws.gateway.tokens = "required"
    assert metadata.get("instance-id") == "i-1"


@pytest.mark.parametrize("wrong_by", [0, 7200, -7200])
def test_credentials_are_kept_until_shortly_before_they_expire(aws, monkeypatch, wrong_by):
    monkeypatch.setattr(time, "time", lambda: aws.gateway.clock() + wrong_by)
    role, now = Role(Metadata()), time.monotonic()
    first = role.credentials()
    monkeypatch.setattr(time, "monotonic", lambda: now + 3000)
    assert role.credentials() == first
    monkeypatch.setattr(time, "monotonic", lambda: now + 3550)
    second = role.credentials()
    assert second != first

    aws.gateway.metadata["127.0.0.1"] = {"iam/security-credentials/": ""}
    monkeypatch.setattr(time, "monotonic", lambda: now + 7100)
    assert role.credentials() == second
    role.forget()
    with pytest.raises(PlatformError, match="attach an instance profile"):
        role.credentials()
