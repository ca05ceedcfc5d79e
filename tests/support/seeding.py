"""The program that fetches a machine's first agent, on a bare Python 3.9."""

import contextlib
import json
import subprocess
from pathlib import Path

from pulumi_etcd import userdata
from tools.conda import conda

_SEED = Path(userdata.__file__).with_name("guest") / "seed.py"


@contextlib.contextmanager
def seeding(home, store, source, digest):
    """Gives the running process. Its `stdout` is what a machine's console would show."""
    boot = home / "boot.json"
    boot.write_text(json.dumps({"home": str(home), "store": store}))
    command = [conda("python=3.9") / "bin/python", "-I", "-S", _SEED, boot, source, digest]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
