"""A real S3 server, of the kind that many who have vSphere run."""

import atexit
import functools
import json
import secrets
import subprocess
import tempfile
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import pytest

from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.stores.s3 import S3Store
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tools.conda import conda

KEY, OWNER = ("etcd", "their-secret"), ("owner", "owners-secret")
_RIGHTS = {KEY: ["Read", "Write", "List"], OWNER: ["Admin"]}
"""A write with the owner's key would make a bucket that is gone anew, and empty."""


@functools.cache
def server():
    folder = tempfile.TemporaryDirectory()
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for (key, secret), actions in _RIGHTS.items()
    ]
    Path(folder.name, "s3.json").write_text(json.dumps({"identities": identities}))
    ports = iter(free_ports(8))
    parts = ("master", "volume", "filer", "s3")
    flags = {f"{part}.port{kind}": next(ports) for part in parts for kind in ("", ".grpc")}
    flags |= {
        "dir": folder.name,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 500,
        "s3": "true",
        "s3.config": f"{folder.name}/s3.json",
        "s3.port.iceberg": 0,
    }
    command = [
        conda("seaweedfs=4.18") / "bin/weed",
        "server",
        *(f"-{k}={v}" for k, v in flags.items()),
    ]
    process = subprocess.Popen(command, cwd=folder.name, stderr=subprocess.DEVNULL)
    atexit.register(lambda: (process.kill(), process.wait(), folder.cleanup()))
    url = f"http://127.0.0.1:{flags['s3.port']}"
    config = botocore.config.Config(proxies={})
    client = botocore.session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=url,
        aws_access_key_id=OWNER[0],
        aws_secret_access_key=OWNER[1],
        config=config,
    )

    def serves():
        try:
            return client.list_buckets()
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return None

    wait_for(serves)
    return url, client


class World:
    marks = (pytest.mark.long,)

    def __init__(self, stack, tmp_path, monkeypatch):
        self._url, self._client = server()
        self._bucket = secrets.token_hex(8)
        self._client.create_bucket(Bucket=self._bucket)

    def open(self):
        url = f"s3://{self._bucket}/clusters/main?region=us-east-1&endpoint={self._url}"
        return S3Store(url, lambda: Credentials(*KEY))

    def vanish(self):
        self._client.delete_bucket(Bucket=self._bucket)
