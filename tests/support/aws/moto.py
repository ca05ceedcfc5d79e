"""moto, in a process of its own."""

import atexit
import functools
import os
import subprocess
from pathlib import Path

import botocore.config
import botocore.session

REGION = "eu-west-1"

_PYTHON = Path(__file__).resolve().parents[3] / ".venv/bin/python"
# It ends when its input closes, so it cannot outlive the tests.
_SERVE = """
import logging, os, sys
from moto.server import ThreadedMotoServer
logging.getLogger("werkzeug").setLevel(logging.ERROR)

# Given only a key-marker, moto skips the first version after it. S3 does not.
from moto.s3.models import S3Backend
list_versions = S3Backend.list_object_versions
def after_any_text(self, bucket_name, *, key_marker=None, version_id_marker=None, **options):
    if key_marker and not version_id_marker:
        keys = self.get_bucket(bucket_name).keys
        key_marker = max((key for key in keys if key <= key_marker), default=None)
        version_id_marker = key_marker and keys.getlist(key_marker)[0].version_id
    markers = {"key_marker": key_marker, "version_id_marker": version_id_marker}
    return list_versions(self, bucket_name, **markers, **options)
S3Backend.list_object_versions = after_any_text

server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
os._exit(0)
"""


class Moto:
    def __init__(self, **environment):
        self._process = subprocess.Popen(
            [_PYTHON, "-c", _SERVE],
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.port = int(self._process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}"
        self._session = botocore.session.Session()
        self.client = functools.cache(self._client)

    def close(self):
        self._process.communicate()

    def _client(self, service):
        return self._session.create_client(
            service,
            region_name=REGION,
            endpoint_url=self.url,
            aws_access_key_id="operator",
            aws_secret_access_key="operator",
            config=botocore.config.Config(
                proxies={}, retries={"max_attempts": 0}, read_timeout=500
            ),
        )


@functools.cache
def shared():
    """One for the whole run, since it is slow to start. Give your resources unique names."""
    moto = Moto(MOTO_EC2_LOAD_DEFAULT_AMIS="false")
    atexit.register(moto.close)
    return moto
