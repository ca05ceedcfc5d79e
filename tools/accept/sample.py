"""Data for a cluster that this computer has no route to: a snapshot, to be its seed."""

from __future__ import annotations

import contextlib
import secrets
import socket
import subprocess
from pathlib import Path

from etcd_bootstrap.etcd import versions
from tools import etcd
from tools.folder import run


def snapshot(file: Path, version: str | None) -> list[bytes]:
    """Gives the values in it, which are random."""
    tools = etcd.ready_made(str(versions.check(version))) if version else etcd.link_default()
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        client, peer = (f"http://127.0.0.1:{one.getsockname()[1]}" for one in ports)
    flags = {
        "data-dir": file.with_suffix(".etcd"),
        "listen-client-urls": client,
        "advertise-client-urls": client,
        "listen-peer-urls": peer,
    }
    command = [str(tools / "etcd"), *(f"--{flag}={value}" for flag, value in flags.items())]
    values = [secrets.token_hex(32) for _ in range(20)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            etcdctl = (
                tools / "etcdctl",
                f"--endpoints={client}",
                "--dial-timeout=60s",
                "--command-timeout=60s",
            )
            for number, value in enumerate(values):
                run(*etcdctl, "put", f"accept/{number}", value)
            run(*etcdctl, "snapshot", "save", file)
        finally:
            server.kill()
    return [value.encode() for value in values]
