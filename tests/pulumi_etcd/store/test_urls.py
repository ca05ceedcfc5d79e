import subprocess
import sys

import pytest

from etcd_bootstrap.errors import PlatformError
from pulumi_etcd.store.urls import open_store
from tests.support.aws.gateway import SECRET, Gateway, refusal


def test_a_file_url_is_a_folder(tmp_path):
    (tmp_path / "a store").mkdir()
    open_store((tmp_path / "a store").as_uri()).write("key", b"data")
    assert (tmp_path / "a store/key").read_bytes() == b"data"


def test_s3_uses_the_operators_profile(tmp_path, monkeypatch):
    shared = tmp_path / "credentials"
    shared.write_text(f"[ops]\naws_access_key_id = static\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(shared))
    with Gateway(moto=None) as gateway:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
        gateway.outage = refusal(404, "NoSuchKey")
        assert open_store("s3://bucket/main", {"aws_profile": "ops"}).read("key") is None
        assert gateway.calls == ["s3:GetObject"]
        for profile, said in ((None, "no AWS credentials"), ("other", "could not be found")):
            with pytest.raises(PlatformError, match=said):
                open_store("s3://bucket/main", {"aws_profile": profile}).read("key")


def test_another_scheme_is_refused():
    with pytest.raises(PlatformError, match="starts with file://, s3:// or gs://"):
        open_store("/a/path")


def test_a_folder_needs_no_clouds_sdk():
    program = (
        "import sys; sys.modules.update(botocore=None, google=None, pulumi=None)\n"
        "from pulumi_etcd.store.urls import open_store\n"
        "open_store('file:///'); print('opened'); open_store('s3://bucket')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "opened\n" and "install pulumi-etcd[aws]" in done.stderr
