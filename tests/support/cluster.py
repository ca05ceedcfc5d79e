"""Real agents and real etcd as processes, with the test playing the platform and Pulumi."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import urllib.request
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.formats import documents, status
from etcd_bootstrap.formats.machine import Machine, Phase, Ports
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import (
    BackupPolicy,
    EtcdConfig,
    Settings,
    Timeouts,
    Topology,
)
from etcd_bootstrap.formats.store_keys import ORDERS, RECORD
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.reporting import verdict
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support import staged_agent
from tests.support.pki import Pki
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tests.support.writer import Writer
from tools import release
from tools.etcd import MAIN, etcd
from tools.loopback import LoopbackMachine


class Node(LoopbackMachine):
    """One machine, whose agent takes its platform from the test's files."""

    def __init__(self, cluster: Cluster, machine: Machine):
        super().__init__(cluster.root / machine.id, machine)
        self.cluster = cluster
        self.template = cluster.settings.template
        self.released = False
        """Whether it runs the agent of `release.source()`."""

    def start(self, die: str = "") -> Node:
        """`die` is `after` (every action) or `before <Action>`."""
        cluster, me = self.cluster, documents.dump(self.machine).decode()
        store = str(cluster.root / "store") if cluster.store else ""
        options = {"root": str(cluster.root), "me": me, "die": die, **cluster.options}
        boot = self.boot_document(cluster.settings.cluster, "staged", store, options)
        boot = replace(boot, template=self.template, binaries=str(cluster.binaries))
        top = release.source() if self.released else Path(__file__).parents[2]
        environment = {**os.environ, "PYTHONPATH": f"{top}{os.pathsep}{top / 'components'}"}
        self.start_agent(
            [sys.executable, "-m", "tests.support.staged_agent"], boot, environment, top
        )
        return self

    @property
    def status(self) -> status.Status:
        path = self.home / "status.json"
        nothing = status.Status(self.name, 0.0, "", "")
        return documents.load(status.Status, path.read_bytes()) if path.exists() else nothing

    @property
    def live_status(self) -> status.Status:
        """From its health port, which is up to date even while it cannot publish."""
        url = f"http://127.0.0.1:{self.machine.ports.health}/status"
        with urllib.request.urlopen(url, timeout=10) as reply:
            return documents.load(status.Status, reply.read())

    def client(self, name: str = "root") -> contextlib.closing[Client]:
        context = self.cluster.pki.context(name)
        return contextlib.closing(Client("127.0.0.1", self.machine.ports.client, context, 20))

    def says(self, words: str) -> None:
        self.cluster.until(lambda: words in self.status.sentence)

    def set_clock(self, seconds: float) -> None:
        """Its agent's clock is so far ahead from now on."""
        files.write(self.home / "clock", str(seconds).encode())

    def kill_agent(self) -> None:
        super().kill_agent()
        (self.home / "status.json").unlink(missing_ok=True)

    def move(self) -> None:
        """Give it another address."""
        self.machine = replace(self.machine, ports=_ports())
        self.cluster.publish()


class Cluster:
    """Use it in `with`. It starts with no machines: `form` it, or `add` them one by one."""

    def __init__(self, root: Path, size=3, version=MAIN, store=True, can_replace=False, **settings):
        tools = etcd(version)
        self.root, self.binaries, self.pki = root, tools.parent, settings.pop("pki", Pki())
        (root / "store").mkdir(parents=True)
        self.store = DirectoryStore(root / "store") if store else None
        self.archive = Archive(self.store)
        self.settings = Settings(
            "test",
            size,
            EtcdConfig(tools.name, settings.pop("flags", {})),
            **{"timeouts": Timeouts(gather=5.0), **settings},
        )
        self.options: dict[str, str] = {}
        """For the agents: `heartbeat` is the seconds between their statuses. With `never_merge`
        they inspect the store as usual, but a test can harm a chunk with no race against a merge.
        """
        self.nodes: list[Node] = []
        self.hidden: set[str] = set()
        """Names that discovery leaves out."""
        self.world = staged_agent.World(can_replace=can_replace)
        self._all: list[Node] = []
        self._numbers = itertools.count()
        files.write(root / "keys.json", documents.dump(self.pki.keys()))

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, failure, *_) -> None:
        for node in self._all:
            node.kill_agent()
        for node in self._all:
            node.kill_etcd()
            if failure:
                print(f"--- {node.machine.id}\n{node.log[-6000:]}")
        crashed = [node.log for node in self._all if "Traceback" in node.log]
        assert not crashed, crashed[0]

    @property
    def elastic(self) -> bool:
        return self.settings.topology is Topology.ELASTIC

    def add(self, name: str = "") -> Node:
        """A new machine with a blank disk, listed and not yet started."""
        number = next(self._numbers)
        name = name or (f"i-{number}" if self.elastic else f"test-{len(self.nodes)}")
        machine = Machine(name, "127.0.0.1", f"disk-{number}", f"vm-{number}", ports=_ports())
        node = Node(self, machine)
        self.nodes.append(node)
        self._all.append(node)
        self.publish()
        return node

    def form(self) -> Cluster:
        for node in [self.add() for _ in range(self.settings.size)]:
            node.start()
        self.settle()
        return self

    def terminate(self, node: Node, still_listed: bool = False) -> None:
        """The machine and its disk go."""
        node.power_off()
        if still_listed:
            node.machine = replace(node.machine, phase=Phase.TERMINATING)
        else:
            self.nodes.remove(node)
            self.world = replace(
                self.world, destroyed=(*self.world.destroyed, node.machine.storage_id)
            )
        self.publish()

    def publish(self, **changes) -> None:
        """New settings, and the platform's listing."""
        self.settings = replace(self.settings, **changes)
        machines = tuple(node.machine for node in self.nodes)
        if not self.elastic:
            machines = machines[: self.settings.size]
            self.settings = replace(self.settings, members=machines)
        listed = tuple(machine for machine in machines if machine.name not in self.hidden)
        files.write(self.root / "world.json", documents.dump(replace(self.world, machines=listed)))
        files.write(self.root / "settings.json", documents.dump(self.settings))

    def order(self, **changes) -> None:
        stored = self.store.read(ORDERS)
        orders = documents.load(Orders, stored.data) if stored else Orders()
        self.store.write(
            ORDERS, documents.dump(replace(orders, serial=orders.serial + 1, **changes))
        )

    def back_up(self):
        stored = self.store.read(ORDERS)
        serial = (documents.load(Orders, stored.data).serial if stored else 0) + 1
        self.order(backup=serial)
        label = f"manual-{serial}"
        return self.until(lambda: [b for b in list_backups(self.store) if b.label == label])[0]

    @property
    def record(self) -> Record | None:
        stored = self.store.read(RECORD)
        return documents.load(Record, stored.data) if stored else None

    @property
    def log(self) -> str:
        """Every agent's lines, by time."""
        return "\n".join(sorted(line for node in self._all for line in node.log.splitlines()))

    @property
    def leader(self) -> Node:
        return self.until(lambda: [node for node in self.nodes if node.status.leader])[0]

    @property
    def followers(self) -> list[Node]:
        leader = self.leader
        return [node for node in self.nodes if node is not leader]

    def requests(self, kind: str) -> list[str]:
        """The names that the agents have asked the platform to `replace` or `release`."""
        path = self.root / "requests"
        lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return [name for asked, name in lines if asked == kind]

    def writer(self, **options) -> Writer:
        def endpoints():
            return [node.machine.client_url for node in self.nodes]

        return Writer(endpoints, self.pki.context("app"), **options)

    def progress(self) -> verdict.Progress:
        statuses = [node.status for node in self.nodes]
        fingerprint = documents.digest(self.settings)
        return verdict.progress(statuses, fingerprint, self.settings.size)

    def settle(self, generation: int = 1, timeout: float = 120) -> None:
        """Until the declared size serves, according to both the agents and etcd."""
        self.until(lambda: self.progress().done and self._serves(generation), timeout)

    def until(self, condition, timeout: float = 120):
        def sentences():
            return "; ".join(f"{node.name}: {node.status.sentence}" for node in self.nodes)

        return wait_for(condition, timeout, sentences)

    def _serves(self, generation: int) -> bool:
        serving = [node for node in self.nodes if node.status.serving]
        for node in serving:
            with node.client() as client:
                if node.status.generation != generation or not client.has_quorum(2):
                    return False
        return len(serving) == self.settings.size


def _ports() -> Ports:
    return Ports(*free_ports(5))


SHIPPED = BackupPolicy(continuous=True)
QUICK = Timeouts(gather=5.0, inspect=1.0, checkpoint=0.5)
"""The store is inspected, and hashes are recorded, about as fast as a test can write."""
UNMERGED = replace(QUICK, inspect=3600.0)
"""The agents neither merge the chunks nor notice what a test does to them."""
