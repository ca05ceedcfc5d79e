"""Plays a transcript's commands: `Script`'s methods and the simulation's faults."""

from dataclasses import replace

from tests.support.simulation import faults, takeover
from tests.support.simulation.promises import require
from tests.support.simulation.world import TIMEOUTS, World
from tools.folder import ROOT

TRANSCRIPTS = ROOT / "tests/etcd_bootstrap/rules/transcripts"


class Script:
    def cluster(self, topology, size=3, store="store"):
        """With no machines yet. In a transcript, only `launch` makes one."""
        self.world = World(
            size=size, topology=topology, store=store != "none", ships=store == "ships"
        )
        self.world.platform.launches = False
        self.world.publish(timeouts=replace(TIMEOUTS, broken=300.0))

    def formed(self, *arguments):
        """A cluster that already serves."""
        self.cluster(*arguments)
        self.settle()
        self.world.transcript.clear()

    def formed_on(self, version, *arguments):
        """The same, on another version of etcd."""
        self.cluster(*arguments)
        faults.change(self.world, version)
        self.settle()
        self.world.transcript.clear()

    def timeout(self, name, seconds):
        """Set one timeout, usually to its real length."""
        self.world.publish(timeouts=replace(self.world.settings.timeouts, **{name: seconds}))

    def launch(self, name=""):
        platform = self.world.platform
        if name:
            self.world.publish()
        platform.launch(platform.declared[name] if name else None)

    def run(self, seconds):
        for _ in range(seconds):
            self.world.tick()

    def until(self, *words):
        """Up to the moment at which an agent has said this, and done it."""
        heard, sought = len(self.world.transcript), " ".join(map(str, words))
        self._tick_until(lambda: any(sought in line for line in self.world.transcript[heard:]))

    def settle(self):
        """The platform makes up for missing machines, until the cluster is at full strength."""
        self.world.platform.launches = True
        self._tick_until(self.world.converged)
        self.world.platform.launches = False

    def expect(self, generation):
        """Fails unless this generation is the one that serves."""
        serving = {host.etcd.disk_state.identity.generation for host in self.world.members()}
        assert serving == ({generation} if generation else set()), (
            f"generation {generation} should serve"
        )

    def expect_members(self, *names):
        """Fails unless a quorum serves, and etcd lists just these members."""
        ((leader, _),) = self.world.raft.leaders.values()
        assert sorted(member.name for member in leader.etcd.log.members) == sorted(names)

    def expect_stopped(self, name):
        (host,) = (host for host in self.world.hosts if host.machine.name == name)
        require(not host.etcd, f"to stop: the etcd of {name} runs")

    def expect_possible_loss(self):
        """Fails if the last restore's report says that nothing can have been lost."""
        assert not self.world.store.record.restored.complete

    def die_after_every_step(self):
        self.world.dies_after_acting = True

    def _tick_until(self, condition):
        for _ in range(600):
            self.world.tick()
            if condition():
                return
        raise AssertionError("it never happened:\n" + "\n".join(self.world.transcript))

    def play(self, line):
        command, *words = line.split()
        arguments = [int(word) if word.isdigit() else word for word in words]
        if hasattr(self, command):
            getattr(self, command)(*arguments)
        else:
            hosts = {host.machine.name: host for host in self.world.etcds}
            getattr(faults if hasattr(faults, command) else takeover, command)(
                self.world, *(hosts.get(a, a) for a in arguments)
            )
            self.world.disturb()
        said, self.world.transcript = self.world.transcript, []
        return said


def played(path):
    """The transcript's lines, with what the agents say today."""
    script, lines = Script(), []
    for line in path.read_text().splitlines():
        if not line or line.startswith(("#", ">")):
            lines.append(line)
        if line.startswith(">"):
            lines += script.play(line[1:])
    return lines
