"""A machine that is only a folder on this computer, with processes on the loopback address.

Every cluster of real agents outside a lab is made of these: the tests', the fault campaign's and
the benchmark's. They differ in which agent they start, and in who plays the platform.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.host import files
from tools.etcd import ETCD

_EXIT_TIMEOUT = 120.0


class LoopbackMachine:
    """`home` has the agent's own files, and `disk` stands for the data disk."""

    def __init__(self, folder: Path, machine: Machine) -> None:
        self.machine, self.name = machine, machine.name
        self.home, self.disk = folder / "home", folder / "disk"
        self.home.mkdir(parents=True)
        self.disk.mkdir()
        self.agent: subprocess.Popen[bytes] | None = None

    def __repr__(self) -> str:
        return self.name

    def boot_document(
        self, cluster: str, platform: str, store: str, options: Mapping[str, str]
    ) -> Boot:
        return Boot(
            cluster,
            platform,
            self.name,
            store,
            options=dict(options),
            disk=str(self.disk),
            home=str(self.home),
            binaries=str(ETCD),
            systemd=False,
        )

    def start_agent(
        self,
        command: Sequence[str | Path],
        boot: Boot,
        environment: Mapping[str, str],
        folder: Path | None = None,
    ) -> None:
        """The command gets the path of the boot document as its last argument."""
        files.write(self.home / "boot.json", documents.dump(boot))
        with open(self.home / "agent.log", "ab") as log:
            self.agent = subprocess.Popen(
                [*command, self.home / "boot.json"],
                stdout=log,
                stderr=log,
                env=environment,
                cwd=folder,
            )

    @property
    def log(self) -> str:
        path = self.home / "agent.log"
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def etcd_pid(self) -> int:
        return running(self.home / "etcd.pid")

    def kill_agent(self) -> None:
        if self.agent:
            self.agent.kill()
            self.agent.wait()
            self.agent = None

    def kill_etcd(self) -> None:
        end(self.home / "etcd.pid", signal.SIGKILL)

    def stop_etcd(self) -> None:
        """In good order, so that its database has every write."""
        end(self.home / "etcd.pid", signal.SIGTERM)

    def power_off(self) -> None:
        """What was not synced survives, since the kernel goes on."""
        self.kill_agent()
        self.kill_etcd()

    def wipe(self) -> None:
        """With the machine off, or under a running etcd."""
        doomed = self.disk.with_name("doomed")
        self.disk.rename(doomed)
        self.disk.mkdir()
        shutil.rmtree(doomed)


def running(pid_file: Path) -> int:
    """The ID in the file, or 0. A process locks its file while it lives, so the ID is its own."""
    with contextlib.suppress(FileNotFoundError), open(pid_file) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0)
    return 0


def end(pid_file: Path, number: int) -> None:
    """Signal the process, and wait for its end. An agent may start the next at once."""
    pid, deadline = running(pid_file), time.monotonic() + _EXIT_TIMEOUT
    if pid:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    while pid and running(pid_file) == pid:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the process of {pid_file} does not exit")
        time.sleep(0.005)
