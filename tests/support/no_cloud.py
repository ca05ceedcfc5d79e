"""Keeps tests away from real clouds. It also loads on Python 3.9, without Pulumi."""

import contextlib
import http.server
import os
import threading

import pytest

_FOREIGN = ("AWS_", "GOOGLE_", "GCE_", "GCLOUD_", "CLOUDSDK_", "VSPHERE_", "PULUMI_", "ETCD")
_GOOGLE = (
    "COMPUTE",
    "STORAGE",
    "SECRETMANAGER",
    "DNS",
    "CLOUDKMS",
    "CLOUDRESOURCEMANAGER",
    "SERVICEUSAGE",
)


class _Refuse(http.server.BaseHTTPRequestHandler):
    def refuse(self):
        self.send_error(403, "tests must point this endpoint at a server of their own")

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = refuse

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def no_real_cloud():
    """Drops the developer's credentials, and points every endpoint at a server that refuses."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Refuse)
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    host = f"127.0.0.1:{server.server_port}"
    url = f"http://{host}"
    closed = {
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": url,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "GCE_METADATA_HOST": host,
        "GCE_METADATA_ROOT": host,
        "GCE_METADATA_IP": host,
        "CLOUDSDK_CONFIG": os.devnull,
        **{f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service}": url for service in _GOOGLE},
        "STORAGE_EMULATOR_HOST": url,
        "VSPHERE_SERVER": host,
        "PULUMI_BACKEND_URL": url,
        "PULUMI_ETCD_RELEASE_URLS": url,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
            patch.delenv(name)
        for name, value in closed.items():
            patch.setenv(name, value)
        yield url
    server.shutdown()
    server.server_close()
