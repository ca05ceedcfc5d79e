"""The real agent, on a platform that a test directs through a file: see `cluster.py`."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.agent.act.actor import Actor
from etcd_bootstrap.agent.jobs import auth
from etcd_bootstrap.agent.loop import Agent
from etcd_bootstrap.agent.serve import reporter
from etcd_bootstrap.agent.serve.peers import Peer
from etcd_bootstrap.archive import merging
from etcd_bootstrap.errors import AgentError, PlatformError
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Existence, Machine
from etcd_bootstrap.formats.settings import Boot, Keys
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules import planner
from etcd_bootstrap.stores.directory import DirectoryStore


@dataclass(frozen=True)
class World:
    """What the platform says."""

    machines: tuple[Machine, ...] = ()
    destroyed: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()
    """The IDs of storage that exists, and that the platform does not find."""
    outage: str = ""
    can_replace: bool = False


class Staged(Platform):
    poll = 0.5

    def __init__(self, boot):
        super().__init__(boot, DirectoryStore(boot.store) if boot.store else None)
        self._root, self._home = Path(boot.options["root"]), Path(boot.home)
        self.can_replace = self._world(answer=False).can_replace

    def open_store(self, url):
        return DirectoryStore(url)

    def settings(self):
        return (self._root / "settings.json").read_bytes()

    def keys(self, settings):
        return documents.load(Keys, (self._root / "keys.json").read_bytes())

    def me(self, settings):
        return documents.load(Machine, self.boot.options["me"])

    def machines(self, settings):
        return list(self._world().machines)

    def look_up(self, settings, storage_ids):
        world = self._world()
        known = dict.fromkeys(world.denied, Existence.NOT_FOUND)
        known |= dict.fromkeys(world.destroyed, Existence.DESTROYED)
        return {storage_id: known.get(storage_id, Existence.EXISTS) for storage_id in storage_ids}

    def disk_ready(self):
        return os.path.isdir(self.boot.disk)

    def listen_hosts(self, me):
        return ("127.0.0.1",)

    def register(self, settings, live):
        (self._root / "registered").write_text(json.dumps(sorted(m.name for m in live)))

    def replace(self, settings, machine):
        self._request("replace", machine)

    def release(self, settings, machine):
        self._request("release", machine)

    def publish(self, member, status):
        super().publish(member, status)
        DirectoryStore(self._home).write("status.json", status)

    def _request(self, kind, machine):
        self._world()
        with open(self._root / "requests", "a") as file:
            file.write(f"{kind} {machine.name}\n")

    def _world(self, answer=True):
        world = documents.load(World, (self._root / "world.json").read_bytes())
        if answer and world.outage:
            raise PlatformError(world.outage)
        return world


def _die_around_actions(when):
    """`after` every action, or `before <Action>`."""
    act = Actor.act

    def act_and_die(self, action, view):
        if when == f"before {type(action).__name__}":
            os.kill(os.getpid(), signal.SIGKILL)
        act(self, action, view)
        if when == "after":
            os.kill(os.getpid(), signal.SIGKILL)

    Actor.act = act_and_die


def _obey_partitions(boot):
    """An agent with a file `cut` in its home hears no other."""
    report = Peer.report

    def unless_cut(self, *arguments):
        if Path(boot.home, "cut").exists():
            raise AgentError("timed out")
        return report(self, *arguments)

    Peer.report = unless_cut


def _obey_wrong_clock(boot):
    """The seconds in the file `clock` in its home are added to its time of day."""
    true_time = time.time

    def wrong_time():
        with contextlib.suppress(FileNotFoundError):
            return true_time() + float(Path(boot.home, "clock").read_text())
        return true_time()

    time.time = wrong_time


def _obey_full_disk(boot):
    """Its disk has as many bytes free as the file `free` in its home says."""
    usage = shutil.disk_usage

    def stated(path):
        with contextlib.suppress(FileNotFoundError):
            return usage(path)._replace(free=int(Path(boot.home, "free").read_text()))
        return usage(path)

    shutil.disk_usage = stated


def _obey_hangs(boot):
    """Its loop stands still while it has a file `hang` in its home. Its threads go on."""
    plan = planner.plan

    def unless_hung(view):
        while Path(boot.home, "hang").exists():
            time.sleep(0.1)
        return plan(view)

    planner.plan = unless_hung


def _obey_held_auth(boot):
    """It sets no rights while it has a file `hold_auth` in its home."""
    reconcile = auth.reconcile

    def unless_held(*arguments):
        while Path(boot.home, "hold_auth").exists():
            time.sleep(0.1)
        reconcile(*arguments)

    auth.reconcile = unless_held


def _hash_slowly(boot):
    """With the option `hash_seconds`. The file `hashes` tells when each begins and ends."""
    own_hash, log = Client.hash, Path(boot.options["root"], "hashes")

    def slow_hash(self, *arguments):
        with open(log, "a", buffering=1) as file:
            file.write("begins\n")
            time.sleep(float(boot.options["hash_seconds"]))
            found = own_hash(self, *arguments)
            file.write("ends\n")
        return found

    if "hash_seconds" in boot.options:
        Client.hash = slow_hash


def _skip_merges(boot):
    """With the option `never_merge`, no chunk or checkpoint goes when a minute or an hour ends."""
    if "never_merge" in boot.options:
        merging.merge = merging.thin = lambda *_, **__: None


if __name__ == "__main__":
    given = documents.load(Boot, Path(sys.argv[1]).read_bytes())
    _die_around_actions(given.options["die"])
    _obey_partitions(given)
    _obey_wrong_clock(given)
    _obey_full_disk(given)
    _obey_hangs(given)
    _obey_held_auth(given)
    _hash_slowly(given)
    _skip_merges(given)
    reporter.HEARTBEAT = float(given.options.get("heartbeat", reporter.HEARTBEAT))
    Agent(Staged(given)).run()
