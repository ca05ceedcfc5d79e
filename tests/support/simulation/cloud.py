"""The platform and Pulumi: they keep the declared machines running, and answer discovery."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence, Machine, Phase
from tests.support.simulation.host import Disk, Host

DISCOVERY = ("true", "down", "empty", "half", "stale", "denies")


class Cloud:
    def __init__(self, world, can_replace, reuses_names):
        self.world = world
        self.can_replace = can_replace
        self.reuses_names = reuses_names
        self.launches = True
        self.makes_duds = False
        """Whether new machines never boot."""
        self.discovery = "true"
        self.disks: dict[str, Disk] = {}
        self.declared: dict[str, Machine] = {}
        self._last_listing = ()
        self._launched = 0
        self._misled = set()
        self._denied = set()

    def declare(self, size):
        """The members of a `stable` cluster. One that comes back gets a new disk."""
        for number in range(size):
            name = f"etcd-{number}"
            if name not in self.declared or self.disks[self.declared[name].storage_id].destroyed:
                self.declared[name] = Machine(name, name, self._disk().id, zone="abc"[number % 3])
        return tuple(self.declared[f"etcd-{number}"] for number in range(size))

    def tick(self):
        world, random = self.world, self.world.random
        for host in [h for h in world.hosts if h.ends_at is not None and h.ends_at <= world.now]:
            with world.promises.ending(host):
                self.end(host)
        if not self.launches or (world.hasty and random.random() < 0.6):
            return
        if world.elastic:
            if sum(host.ends_at is None for host in world.hosts) < world.settings.size:
                self.launch()
            return
        if any(self.disks[member.storage_id].destroyed for member in world.settings.members):
            world.publish()  # `pulumi up --refresh`
        for member in self.declared.values():
            vacant = all(host.machine.name != member.name for host in world.hosts)
            if vacant and not self.disks[member.storage_id].destroyed:
                self.launch(member)
        self._drop_leavers()

    def launch(self, member=None):
        world, number = self.world, self._launched
        self._launched += 1
        if member is None:
            taken = {host.machine.name for host in world.hosts}
            free = (f"vm-{n}" for n in range(99) if f"vm-{n}" not in taken)
            name = next(free) if self.reuses_names else f"i-{number}"
            member = Machine(name, name, self._disk().id, zone="abc"[number % 3])
        host = Host(world, replace(member, id=f"machine-{number}"), self.disks[member.storage_id])
        host.dud = self.makes_duds
        world.hosts.append(host)
        world.changes += 1
        return host

    def end(self, host):
        self.world.hosts.remove(host)
        host.disk.destroyed |= self.world.elastic
        self.world.raft.elect()
        self.world.changes += 1

    def terminate(self, host, after):
        if host.ends_at is None:
            host.ends_at = self.world.now + after

    def replace(self, machine, faults):
        for host in self._find(machine):
            host.doomed_at = faults if host.ends_at is None else None
            self.terminate(host, 3)

    def release(self, machine):
        staying = sum(host.ends_at is None for host in self.world.hosts)
        for host in self._find(machine) if staying > self.world.settings.size else ():
            self.terminate(host, 2)

    def discover(self, asker):
        if self.discovery == "down":
            # An agent remembers a denial for longer than the model's short timeouts allow for.
            stale = (s for s in self._denied if self.world.hasty and not self._deniable(s, asker))
            return None, {s: Existence.EXISTS for s in stale if not self.disks[s].destroyed}
        if self.discovery != "stale":
            self._last_listing = tuple(
                host.machine
                if host.ends_at is None
                else replace(host.machine, phase=Phase.TERMINATING)
                for host in self.world.hosts
            )
        listing = self._last_listing
        storage_ids = (
            [member.machine.storage_id for member in asker.copy.members] if asker.copy else []
        )
        existences = {
            storage_id: self._existence(storage_id)
            for storage_id in (*storage_ids, asker.machine.storage_id)
        }
        if self.discovery == "empty":
            return (), dict.fromkeys(existences, Existence.NOT_FOUND)
        if self.discovery in ("denies", "denies-all"):
            denied = [
                h for h in storage_ids if h != asker.machine.storage_id and self._deniable(h, asker)
            ]
            self._denied.update(s for s in denied if s in self.disks)
            existences.update(dict.fromkeys(denied, Existence.NOT_FOUND))
            return tuple(m for m in listing if m.storage_id not in denied), existences
        if self.discovery == "half":
            listing = tuple(m for m in listing if self.world.random.random() < 0.5)
            self._misled ^= {asker}  # Not found at one look, and found at the next.
            for missed in storage_ids[:1] if asker in self._misled else ():
                # One more miss would prolong a denial past the limit that `_deniable` keeps.
                if missed not in self._denied or self._deniable(missed, asker):
                    existences[missed] = Existence.NOT_FOUND
        return listing, existences

    def _deniable(self, storage_id, asker):
        """For however long. Only a member that is also silent throughout cannot be told from one
        that is gone, which the docs give as a limit."""
        world = self.world
        silence = (
            world.now - self.disks[storage_id].heard_at if storage_id in self.disks else world.now
        )
        return self.discovery == "denies-all" or silence < asker.settings.timeouts.not_found - 1

    def _existence(self, storage_id):
        if storage_id in self.disks and not self.disks[storage_id].destroyed:
            return Existence.EXISTS
        return Existence.NOT_FOUND if self.reuses_names else Existence.DESTROYED

    def _find(self, machine):
        if self.discovery == "down":
            raise PlatformError("the API does not answer")
        return [host for host in self.world.hosts if host.machine.id == machine.id]

    def _disk(self):
        disk = Disk(f"disk-{len(self.disks)}")
        self.disks[disk.id] = disk
        return disk

    def _drop_leavers(self):
        """As Pulumi does, once its gate has seen the cluster at the declared size."""
        world = self.world
        names = {member.name for member in world.settings.members}
        if len(self.declared) > len(names) and world.converged():
            for host in [host for host in world.hosts if host.machine.name not in names]:
                self.end(host)
            self.declared = {name: self.declared[name] for name in sorted(names)}
