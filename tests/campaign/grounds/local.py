"""The `local` platform, with the keepers that `pulumi up` starts."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import psutil

from etcd_bootstrap.formats.settings import EtcdConfig, Settings, Topology
from etcd_bootstrap.host import files
from etcd_bootstrap.platforms import local
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.local import keeper
from tests.campaign.grounds.base import (
    AGENT,
    BACKUP_POLICY,
    ETCD,
    NAME,
    TIMEOUTS,
    Ground,
    Missed,
    attempt,
)
from tests.support.pki import Pki
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tools.loopback import LoopbackMachine, running

_PID_FILES = {ETCD: "etcd.pid", AGENT: "keeper.pid"}


class Machine(LoopbackMachine):
    """Its agent runs under a keeper, which starts it again."""

    def __init__(self, ground, name):
        super().__init__(ground.root / name, local.machine(name, free_ports(local.PORTS)[0]))
        self.running, self._ground = False, ground
        files.write(self.home / local.KEYS, ground.member_keys())

    def boot(self):
        self.running = True
        self._keep()

    def power_off(self):
        self.running = False
        keeper.stop(self.home)
        wait_for(lambda: not attempt(self.signal, ETCD, "KILL"))

    def freeze(self, frozen=True):
        for unit in (AGENT, ETCD):
            attempt(self.signal, unit, "STOP" if frozen else "CONT")

    def signal(self, unit, name):
        if not (pid := running(self.home / _PID_FILES[unit])):
            raise Missed
        if (unit, name) == (AGENT, "KILL"):
            keeper.stop(self.home)
            self._keep()
            return
        with contextlib.suppress(ProcessLookupError):
            (os.killpg if unit == AGENT else os.kill)(pid, signal.Signals[f"SIG{name}"])

    def revive_agent(self):
        if self.running and not keeper.running(self.home):
            self._keep()
        return True

    def _keep(self):
        store, options = self._ground.store.as_uri(), {"port": str(self.machine.ports.client)}
        boot = self.boot_document(NAME, "local", store, options)
        keeper.start(boot, self._ground.agent.data)


class Local(Ground):
    pace = 0.5
    backup_policy = BACKUP_POLICY
    topologies = (Topology.STABLE,)

    @staticmethod
    def lacks(topology):
        network = "partition", "one_way_partition", "broken_link", "delay", "cut_from_cloud"
        cloud = "api_down", "flaky_cloud", "empty_listing", "lie", "hang", "lose_machine"
        return {*network, *cloud, "full_disk", "roll_machines"}

    def start(self, stack):
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="campaign-")))
        self.lock, self.pki = threading.RLock(), Pki()
        self.context, self.machines, self._all = self.pki.context("app"), [], {}
        stack.callback(lambda: [machine.power_off() for machine in self._all.values()])
        # The agents reach the store through a link, which an outage takes away.
        self._folder, self.store, self._outages = self.root / "folder", self.root / "store", 0
        self._folder.mkdir()
        self.store.symlink_to(self._folder)
        config = EtcdConfig(self.versions[0])
        self.settings = Settings(NAME, 3, config, backups=self.backup_policy, timeouts=TIMEOUTS)
        self.up()

    def declare(self, settings):
        names = [f"{NAME}-{index}" for index in range(settings.size)]
        self._all |= {name: Machine(self, name) for name in names if name not in self._all}
        members = tuple(self._all[name].machine for name in names)
        return super().declare(replace(settings, members=members))

    def up(self, **changes):
        super().up(**changes)
        for member in self.settings.members:
            if (machine := self._all[member.name]) not in self.machines:
                machine.boot()
                self.machines = [*self.machines, machine]

    def drop_leavers(self):
        self.machines, leavers = (
            self.machines[: self.settings.size],
            self.machines[self.settings.size :],
        )
        for machine in leavers:
            machine.power_off()

    def endpoint(self, machine):
        return local.HOST, machine.machine.ports.client

    def shell(self, machine, script):
        places = {"PATH": os.defpath, "DISK": str(machine.disk), "SPARE": str(machine.home)}
        places["OWN"] = places["SPARE"]
        command = ["sh", "-c", script]
        if (
            not machine.running
            or subprocess.run(command, env=places, capture_output=True).returncode
        ):
            raise Missed

    def signal(self, machine, unit, name):
        machine.signal(unit, name)

    def processes(self, machine, unit):
        if not (pid := running(machine.home / _PID_FILES[unit])):
            raise Missed
        try:
            first = psutil.Process(pid)
            return [first, *first.children(recursive=True)]
        except psutil.Error:
            raise Missed from None

    def stop_agent(self, machine):
        if not keeper.running(machine.home):
            raise Missed
        keeper.stop(machine.home)
        return machine.revive_agent

    def destroy(self, machines, disks_too):
        if not all(machine.running for machine in machines):
            raise Missed
        for machine in machines:
            machine.power_off()
            subprocess.run(["rm", "-rf", machine.disk], check=True)
        yield
        for machine in machines:
            machine.boot()

    def outage(self, service):
        self._outages += 1
        self.store.unlink(missing_ok=True)
        yield
        self._outages -= 1
        if not self._outages:
            self.store.symlink_to(self._folder)

    # Without the store's locks, which a paused agent may hold.
    def keys(self, prefix):
        return [entry.key for entry in DirectoryStore(self._folder).entries(prefix)]

    def read(self, key):
        stored = DirectoryStore(self._folder).read(key)
        return stored and stored.data

    def write(self, key, data):
        DirectoryStore(self._folder).upload(key, [data])

    def delete(self, key):
        (self._folder / key).unlink(missing_ok=True)

    def stamp(self, when):
        return f"{datetime.fromtimestamp(when):%Y-%m-%d %H:%M:%S.%f}"

    def logs(self, unit):
        name = {AGENT: "agent.log", ETCD: "etcd.log"}[unit]
        paths = self.root.glob(f"*/home/{name}")
        return {path.parts[-3]: path.read_text(errors="replace") for path in paths}
