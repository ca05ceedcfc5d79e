"""Cloud API calls, counted while real agents and etcd idle, and while they lose a machine."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from bench import clouds
from bench.figure import Figure, markdown
from bench.ours import SHIPPED, Ours
from bench.overhead import footprint
from bench.side import Member, pki
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import EtcdConfig, Settings, Topology
from etcd_bootstrap.host import files

Rates = dict[str, float]
CLUSTERS = 100
_SETTLING, _BOOTING, _MINUTE = 100.0, 60.0, 60
_IDLE = 300.0
"""Long enough to see the calls that an agent makes every five minutes."""
_LIMITS = {
    "ec2:DescribeInstances": 20.0,
    "route53:ChangeResourceRecordSets": 10.0,
    "compute.instances.aggregatedList": 12.5,
    "compute.instances.get": 25.0,
    "compute.regionInstanceGroupManagers.get": 25.0,
}
"""Calls a second, where the default limit is published and an account's clusters share it."""


class _Cloud(Ours):
    def __init__(self, cloud: clouds.Cloud):
        super().__init__(0)
        self.cloud, self._ports = cloud, self.root / "ports.json"

    def discover(self) -> list[Member]:
        known = {member.machine.name for member in self.members}
        new = [self.add(name) for name in self.cloud.machines() if name not in known]
        ports = {m.machine.name: dataclasses.astuple(m.machine.ports) for m in self.members}
        files.write(self._ports, json.dumps(ports).encode())
        return new

    def publish(self) -> None:
        config, options = EtcdConfig(self.tools.name), self.cloud.options
        settings = Settings(
            "bench", clouds.SIZE, config, Topology.ELASTIC, options=options, backups=SHIPPED
        )
        self.cloud.publish(documents.dump(settings))

    def start(self, member: Member) -> None:
        cloud, program = self.cloud, [Path(__file__).with_name("cloud_agent.py")]
        environment = cloud.environment(member.machine.name)
        environment["PYTHONPATH"] = str(member.home / "agent.pyz")
        options = {**cloud.boot, "ports": str(self._ports)}
        self.launch(member, program, cloud.name, cloud.store, options, environment)

    def lose_a_machine(self) -> None:
        lost = self.follower()
        self.power_off([lost])
        self.members.remove(lost)
        self.cloud.replace(lost.machine.name)
        (successor,) = self.discover()
        time.sleep(_BOOTING)
        self.start(successor)
        self.wait()
        time.sleep(_SETTLING)

    @contextlib.contextmanager
    def counting(self) -> Iterator[Rates]:
        """Filled at the end, with the calls per member and hour."""
        rates: Rates = defaultdict(float)
        first, start = len(self.cloud.calls), time.monotonic()
        yield rates
        hours = (time.monotonic() - start) / 3600
        for call in self.cloud.calls[first:]:
            rates[call] += 1 / clouds.SIZE / hours

    def busiest_minute(self) -> Rates:
        """Each call's own, from the loss of a machine until all has settled again."""
        marks = [len(self.cloud.calls)]
        with ThreadPoolExecutor() as pool:
            healing = pool.submit(self.lose_a_machine)
            while not wait([healing], 1.0).done:
                marks.append(len(self.cloud.calls))
            healing.result()
        most: Counter[str] = Counter()
        for first, last in zip(marks, marks[_MINUTE:], strict=False):
            most |= Counter(self.cloud.calls[first:last])
        return defaultdict(float, {call: n * 60 / clouds.SIZE for call, n in most.items()})


def api(runs: int) -> Iterator[Figure | str]:
    keys = documents.dump(pki().keys())
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda kind: _measure(kind, keys, runs), (clouds.Aws, clouds.Gcp)))
    rows = []
    for figures, idle, healing in results:
        yield from figures
        rows += [_row(call, idle[call], healing[call]) for call in sorted(idle | healing)]
    yield markdown(("call", "idle", "healing", "limit", "all idle", "all healing"), rows)


def _measure(kind: type[clouds.Cloud], keys: bytes, runs: int) -> tuple[list[Figure], Rates, Rates]:
    with contextlib.ExitStack() as stack:
        cloud = kind(stack, keys)
        with _Cloud(cloud) as ours:
            ours.grow(ours.discover())
            ours.wait()
            time.sleep(_SETTLING)
            with ours.counting() as idle:
                figures = footprint(cloud.name, ours, runs, _IDLE / runs)
            healing = ours.busiest_minute()
    return figures, idle, healing


def _row(call: str, *rates: float) -> list[str]:
    limit, members = _LIMITS.get(call), CLUSTERS * clouds.SIZE
    shares = [f"{rate * members / 3600 / limit:.0%}" if limit else "" for rate in rates]
    return [f"`{call}`", *(f"{r:.0f}" for r in rates), f"{limit:g}/s" if limit else "", *shares]
