"""An HTTPS server on loopback that plays both a mirror and etcd's own hosts."""

import hashlib
import http.server
import ssl
import tarfile
import threading

from etcd_bootstrap.etcd.install import archive_name
from pulumi_etcd.resources.releases import ETCD_HOSTS
from tests.support.pki import LOOPBACK, Authority
from tools.etcd import etcd


class ReleaseServer:
    """Its two places are `mirror` and `official`. `environment` makes a program use it."""

    def __init__(self, folder):
        self.folder, self.requests = folder, []
        folder.mkdir(parents=True, exist_ok=True)
        authority = Authority()
        pair = authority.issue("mirror", LOOPBACK)
        (folder / "ca.pem").write_text(authority.cert)
        (folder / "pair.pem").write_text(pair.cert + pair.key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "pair.pem")
        requests = self.requests

        class Handler(http.server.SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=folder)

            def log_message(self, *_):
                requests.append(self.path)

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        url = f"https://127.0.0.1:{self._server.server_port}"
        self.mirror = f"{url}/mirror"
        self.environment = {
            "SSL_CERT_FILE": str(folder / "ca.pem"),
            "NO_PROXY": "127.0.0.1",
            ETCD_HOSTS: f"{url}/official",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def publish(self, place, version, processor="amd64", content=None):
        """A stand-in for the archive, which nothing unpacks. Gives its checksum, by its name."""
        path = self._path(place, version, f"etcd-v{version}-linux-{processor}.tar.gz")
        path.write_bytes(content or path.name.encode())
        return self._list(path)

    def publish_build(self, place, version):
        """An archive of the real executables. Gives its checksum, by its name."""
        path = self._path(place, version, archive_name(version))
        with tarfile.open(path, "w:gz", compresslevel=0, dereference=True) as tar:
            tar.add(etcd(version), f"etcd-v{version}")
        return self._list(path)

    def _path(self, place, version, name):
        (folder := self.folder / place / f"v{version}").mkdir(parents=True, exist_ok=True)
        return folder / name

    def _list(self, path):
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        with open(path.with_name("SHA256SUMS"), "a") as sums:
            sums.write(f"{sha256}  {path.name}\n")
        return {path.name: sha256}
