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
exec(open(sys.argv[1]).read())
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
os._exit(0)
"""


class Moto:
    def __init__(self, **environment):
        self._process = subprocess.Popen(
            [_PYTHON, "-c", _SERVE, Path(__file__).with_name("moto_fixes.py")],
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
