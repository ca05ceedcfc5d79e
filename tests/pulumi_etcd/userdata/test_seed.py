"""The first fetch of the agent, on Python 3.9, from an S3 whose signatures botocore checks."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from etcd_bootstrap.stores.s3 import Location
from tests.support.seeding import seeding

ROLE = {"AccessKeyId": "ASIATEST", "SecretAccessKey": "hush/+", "Token": "token=="}
METADATA = {"": "member", "member": json.dumps(ROLE)}


class Aws(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.answer(200, b"session")

    def do_GET(self):
        if self.path.startswith("/latest/meta-data/iam/security-credentials/"):
            known = self.headers["X-aws-ec2-metadata-token"] == "session"
            self.answer(200 if known else 401, METADATA[self.path.rpartition("/")[2]].encode())
        else:
            self.server.paths.append(self.path)
            self.answer(*(self.server.replies.pop(0) if self.is_signed() else (403, b"")))

    def is_signed(self):
        headers = {k: v for k, v in self.headers.items() if k.lower().startswith("x-amz-")}
        request = AWSRequest("GET", f"http://{self.headers['Host']}{self.path}", headers)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        auth = S3SigV4Auth(Credentials(*ROLE.values()), "s3", "eu-west-1")
        text = auth.string_to_sign(request, auth.canonical_request(request))
        auth._inject_signature_to_request(request, auth.signature(text, request))
        return request.headers["Authorization"] == self.headers["Authorization"]

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *line):
        pass


@pytest.fixture
def s3():
    with HTTPServer(("127.0.0.1", 0), Aws) as server, contextlib.ExitStack() as cleanup:
        server.paths, server.replies = [], []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        cleanup.callback(server.shutdown)
        yield server


@pytest.fixture
def seed(s3, tmp_path, monkeypatch):
    """Runs it for an agent with this content, and returns what it said."""
    store = Location("bucket", "a/b", "eu-west-1").url
    for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{s3.server_port}")

    def run(content, *replies):
        s3.replies = list(replies or [(200, content)])
        with seeding(tmp_path, store, "s3", hashlib.sha256(content).hexdigest()) as process:
            said = process.communicate(timeout=120)[0]
        assert process.returncode == 0
        return said

    return run


def test_it_tries_until_the_checksum_matches_and_says_each_new_reason(seed, s3, tmp_path):
    said = seed(b"one", (503, b""), (503, b""), (200, b"damaged"), (200, b"one")).splitlines()
    assert (tmp_path / "agent.pyz").read_bytes() == b"one"
    assert set(s3.paths) == {f"/bucket/a/b/agent/{hashlib.sha256(b'one').hexdigest()}.pyz"}
    assert len(said) == 2
    assert "503" in said[0]
    assert "its SHA-256 is" in said[1]


def test_a_restart_asks_nobody(seed, s3):
    seed(b"one")
    seed(b"one")
    assert len(s3.paths) == 1


def test_the_agents_own_upgrade_stays(seed, tmp_path):
    seed(b"one")
    (tmp_path / "agent.pyz").write_bytes(b"upgraded")
    seed(b"one")
    assert (tmp_path / "agent.pyz").read_bytes() == b"upgraded"


def test_a_newer_script_replaces_its_own_agent_but_does_not_hold_it_up(seed, tmp_path):
    seed(b"one")
    assert "404" in seed(b"two", (404, b""))
    assert (tmp_path / "agent.pyz").read_bytes() == b"one"
    seed(b"two")
    assert (tmp_path / "agent.pyz").read_bytes() == b"two"
