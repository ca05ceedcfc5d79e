"""Keeps a local agent running, as systemd would: a shell loop restarts it when it exits.

The loop and the agent hold a lock on the pid file while either lives, so that after a reboot a
reused pid is never mistaken for theirs.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.host import files, unix

_LOOP = """while [ -f "$1/boot.json" ]; do
    "$2" -I "$1/agent.pyz" agent --boot "$1/boot.json" && sleep 0.1 || sleep 1
done"""
# The agent inherits only what it needs to download etcd, and so none of the secrets in Pulumi's
# environment.
_INHERITED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "NO_PROXY")
ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "131072",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
}
"""glibc's settings, as in the agent's systemd unit.

By default glibc holds ever more memory that is free. It keeps a heap for each thread, comes to put
large buffers in the heap, and over hours fills a cache of up to 240 kB for each thread."""


def running(home: Path) -> bool:
    return held(home / "keeper.pid")


def held(pid_file: Path) -> bool:
    """Return whether a living process holds the lock on the pid file."""
    try:
        with open(pid_file) as file:
            unix.lock(file, shared=True)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def runs_as(boot: Boot) -> bool:
    """Return whether the member's agent is running, and was started with exactly this `Boot`."""
    home = Path(boot.home)
    with contextlib.suppress(FileNotFoundError):
        return running(home) and (home / "boot.json").read_bytes() == documents.dump(boot)
    return False


def start(boot: Boot, bundle: bytes) -> None:
    home = Path(boot.home)
    files.write(home / "boot.json", documents.dump(boot))
    files.write(home / "agent.pyz", bundle)
    inherited = {name: value for name, value in os.environ.items() if name.upper() in _INHERITED}
    with open(home / "keeper.pid", "a") as pid_file, open(home / "agent.log", "ab") as log:
        unix.lock(pid_file, wait=True)
        # Use the interpreter's real path, since its virtual environment may be rebuilt or removed.
        keeper = subprocess.Popen(
            ["/bin/sh", "-c", _LOOP, "keeper", home, os.path.realpath(sys.executable)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={**inherited, **ALLOCATOR},
            pass_fds=[pid_file.fileno()],
            start_new_session=True,
        )
        pid_file.truncate(0)
        pid_file.write(f"{keeper.pid}\n")


def stop(home: Path) -> None:
    """Kill the loop and the agent.

    That is safe at any step of the agent's. etcd keeps running, since it is in a session of its
    own.
    """
    deadline = time.monotonic() + 60
    while running(home):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the agent in {home} does not exit, even when killed")
        with contextlib.suppress(ProcessLookupError, PermissionError, ValueError):
            os.killpg(int((home / "keeper.pid").read_text()), signal.SIGKILL)
        time.sleep(0.01)
