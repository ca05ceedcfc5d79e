"""What takes up a member's disk, in bytes. It changes only by faults and by the agent's work."""

from dataclasses import dataclass

from etcd_bootstrap.rules.model.view import DiskSpace
from tests.support.simulation.promises import require

MIB = 1 << 20


@dataclass
class Space:
    free: int = 20_000 * MIB
    live: int = MIB
    """The newest value of each key."""
    history: int = 0
    """What a compaction would free."""
    unused: int = 0
    """What defragmenting would free."""
    set_aside: int = 0
    held: int = 0
    """The part of its log that etcd has deleted, and the agent has kept."""

    @property
    def in_use(self):
        return self.live + self.history

    @property
    def database(self):
        return self.in_use + self.unused

    def measure(self):
        return DiskSpace(self.free, self.database, self.database if self.set_aside else None)

    def compact(self):
        self.unused, self.history = self.unused + self.history, 0

    def defragment(self):
        require(self.free >= self.in_use, "to leave room: defragmenting filled the disk")
        self.free, self.unused = self.free + self.unused, 0

    def prune(self):
        self.free, self.set_aside = self.free + self.set_aside, 0
