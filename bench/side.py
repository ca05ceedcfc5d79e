"""What the two sides of a comparison share: members on loopback, judged by etcd's own answers."""

from __future__ import annotations

import abc
import functools
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.etcd.process import open_process
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.platforms import local
from tests.support.pki import Pki
from tests.support.ports import free_ports
from tools.etcd import etcd
from tools.loopback import LoopbackMachine

S = TypeVar("S", bound="Side")
PATIENCE = 900.0
STEADY = 6.0
"""etcd refuses a new member until its peers have been connected for 5 s."""


def until(condition: Callable[[], object], every: float = 0.01) -> None:
    """`every` is the precision of a timing, in seconds. An error from etcd is a no."""
    deadline, cause = time.monotonic() + PATIENCE, ""
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except EtcdError as error:
            cause = str(error)
        time.sleep(every)
    raise TimeoutError(f"still waiting after {PATIENCE:.0f} s {cause}")


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def insist(call: Callable[[], object]) -> None:
    """Repeat a call until etcd accepts it."""
    until(lambda: [call()])


@functools.cache
def pki() -> Pki:
    return Pki()


class Member(LoopbackMachine):
    def __init__(self, root: Path, machine: Machine):
        super().__init__(root / machine.name, machine)
        self.etcd = open_process(Boot("bench", "local", home=str(self.home), systemd=False))
        self.client = Client(machine.host, machine.ports.client, pki().context("root"), 10)

    def kill_etcd(self) -> None:
        super().kill_etcd()
        self.client.close()

    def power_off(self) -> None:
        """A killed etcd can hold its ports for longer than its pid file.

        An agent would start the next etcd again if its ports were taken. The floor starts it once.
        """
        super().power_off()
        until(lambda: not self._listens())

    def _listens(self) -> bool:
        ports = self.machine.ports
        for port in (ports.client, ports.peer, ports.metrics):
            with socket.socket() as probe:
                if probe.connect_ex((self.machine.host, port)) == 0:
                    return True
        return False


class Side(abc.ABC):
    """A cluster, and its way to make each repair. A repair need not have ended when it returns."""

    def __init__(self, size: int):
        self.root = Path(tempfile.mkdtemp(prefix="bench-"))
        self.tools, self.flags = etcd(), {"quota-backend-bytes": str(9 << 30)}
        self.members: list[Member] = []
        for _ in range(size):
            self.add()

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.power_off(self.members)
        shutil.rmtree(self.root)

    @abc.abstractmethod
    def form(self) -> None: ...

    @abc.abstractmethod
    def restart(self, member: Member) -> None: ...

    @abc.abstractmethod
    def rejoin(self, member: Member) -> None: ...

    @abc.abstractmethod
    def grow(self, joiners: list[Member]) -> None: ...

    @abc.abstractmethod
    def restore(self, backup: Path) -> None: ...

    @abc.abstractmethod
    def roll(self) -> None:
        """Restart each member, with the present `flags`."""

    def add(self, name: str = "") -> Member:
        name = name or f"bench-{len(self.members)}"
        self.members.append(Member(self.root, local.machine(name, free_ports(local.PORTS)[0])))
        return self.members[-1]

    def power_off(self, members: list[Member]) -> None:
        for member in members:
            member.power_off()

    def wipe(self, members: list[Member]) -> None:
        self.power_off(members)
        for member in members:
            member.wipe()

    def follower(self) -> Member:
        statuses = ((member, member.client.status()) for member in reversed(self.members))
        return next(member for member, status in statuses if status.leader != status.member_id)

    def wait(self) -> None:
        """Until every member answers a linearizable read, and etcd lists just these as voters."""
        for member in self.members:
            until(member.client.has_quorum)
        wanted, client = {m.machine.peer_url for m in self.members}, self.members[0].client
        until(lambda: {m.peer_urls[0] for m in client.members() if not m.learner} == wanted)
