"""Real etcd with no agent, started with the agent's own flags."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import flags, versions
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.etcd.process import open_process
from etcd_bootstrap.etcd.tls import TlsFiles
from etcd_bootstrap.formats.machine import Machine, Ports
from etcd_bootstrap.formats.settings import Boot, EtcdConfig
from tests.support.pki import PEER_NAME, Pki
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tools.etcd import MAIN
from tools.etcd import etcd as etcd_folder

VERSIONS = (MAIN,) if "TEST_ETCD" in os.environ else ("3.4", MAIN)
"""Those on which a test of etcd's own behaviour runs: the oldest too, unless one is asked for."""


class Etcd:
    def __init__(self, folder: Path, name: str, version: str, pki: Pki, settings=None):
        self.pki = pki
        self.tools = etcd_folder(version)
        self.config = EtcdConfig(self.tools.name, settings or {})
        self.machine = Machine(name, "127.0.0.1", ports=Ports(*free_ports(3)))
        self.boot = Boot("test", "local", home=str(folder / name), systemd=False)
        self.data_dir = folder / name / "data"
        self.tls = TlsFiles(folder / name / "tls")
        self.tls.write(pki.keys())
        self.tls.write_revoked()
        self.process = open_process(self.boot)
        self.client = self.client_as("root")

    def client_as(self, name: str) -> Client:
        return Client("127.0.0.1", self.machine.ports.client, self.pki.context(name), timeout=20)

    def start(self, *peers: Etcd, new: bool = True) -> None:
        machines = [self.machine, *(peer.machine for peer in peers if peer is not self)]
        arguments = flags.arguments(
            config=self.config,
            me=self.machine,
            listen=["127.0.0.1"],
            data_dir=self.data_dir,
            tls=self.tls,
            peer_name=PEER_NAME,
            initial_cluster=",".join(f"{m.name}={m.peer_url}" for m in machines),
            token="test",
            new=new,
            signs_tokens=True,
        )
        self.process.start(self.tools / "etcd", arguments)

    def wait(self) -> None:
        def serves():
            assert self.process.running(), self.process.last_exit()
            return self.client.has_quorum(5)

        wait_for(serves)

    @property
    def pid(self) -> int:
        return int(Path(self.boot.home, "etcd.pid").read_text())

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        wait_for(lambda: not self.process.running())

    def stop(self) -> None:
        self.client.close()
        self.process.stop()


@contextlib.contextmanager
def running(folder: Path, version: str = MAIN, settings=None) -> Iterator[list[Etcd]]:
    """A cluster of one that serves. Members that a test appends to the list are stopped too."""
    # It need not wait a second to elect itself.
    settings = {"heartbeat-interval": "10", "election-timeout": "100", **(settings or {})}
    members = [Etcd(folder, "etcd-0", version, Pki(), settings)]
    try:
        members[0].start()
        members[0].wait()
        yield members
    finally:
        for member in members:
            member.stop()


def eventually(call):
    """Repeat a call that etcd refuses for a while, such as a change of members."""
    results = []

    def succeeded():
        with contextlib.suppress(EtcdError):
            results.append(call())
        return results

    wait_for(succeeded)
    return results[0]


def snapshot_file(folder: Path, version: str = MAIN) -> Path:
    """A snapshot that this version has taken of one key, `kept`."""
    with running(folder, version) as (member,):
        member.client.put("kept", b"yes")
        if versions.minor(member.config.version) >= (3, 6):
            # A new cluster's storage takes the server's version a few seconds after it starts.
            wait_for(lambda: member.client.status().storage_version == f"{version}.0")
        (folder / "snapshot.db").write_bytes(b"".join(member.client.snapshot()))
    return folder / "snapshot.db"
