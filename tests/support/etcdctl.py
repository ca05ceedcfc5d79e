"""A watch that etcdctl keeps open, and opens again whenever it can."""

import subprocess
from pathlib import Path

from tools.etcd import etcd


class Watch:
    """Of every key. Use it in `with`."""

    def __init__(self, folder, endpoint, pki, pair, *flags):
        pems = {"cacert": pki.client_ca.cert, **vars(pair)}
        for flag, pem in pems.items():
            Path(folder, f"{flag}.pem").write_text(pem)
        files = [f"--{flag}={Path(folder, flag)}.pem" for flag in pems]
        command = [etcd() / "etcdctl", f"--endpoints={endpoint}", *files, *flags]
        self._output = Path(folder, "watch.txt")
        with open(self._output, "w") as output:
            self._process = subprocess.Popen(
                [*command, "watch", "--prefix", ""], stdout=output, stderr=subprocess.DEVNULL
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @property
    def text(self):
        return self._output.read_text()
