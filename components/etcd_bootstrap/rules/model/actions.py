"""All that an agent can do. Each can be cut short by a crash, and repeated."""

from __future__ import annotations

from dataclasses import dataclass

from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.formats.agreement import Divergence
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record, StartPlan
from etcd_bootstrap.formats.settings import EtcdConfig


class Action:
    pass


@dataclass(frozen=True)
class WriteRecord(Action):
    """Swap the record that was read for this one."""

    record: Record


@dataclass(frozen=True)
class AdoptCopies(Action):
    """Keep a peer's newer copies."""

    record: Record | None
    orders: Orders


@dataclass(frozen=True)
class SaveDiskState(Action):
    disk_state: DiskState


@dataclass(frozen=True)
class Start(Action):
    config: EtcdConfig
    token: str
    initial_cluster: str
    new: bool


@dataclass(frozen=True)
class Stop(Action):
    pass


@dataclass(frozen=True)
class Restart(Action):
    """A `Stop` that is remembered, so that it happens once to a member."""

    member_id: int


@dataclass(frozen=True)
class StopFrozen(Action):
    """A `Stop` that is remembered until etcd answers again, so that a restart is tried once."""


@dataclass(frozen=True)
class SetAside(Action):
    """Move the data directory, and its nonce with it, out of the way."""


@dataclass(frozen=True)
class Fence(Action):
    """Stop etcd, and promise in the ledger never to run this generation again.

    If its log has writes that its database lacks, only note that: `Salvage` makes the promise.
    """

    generation: int


@dataclass(frozen=True)
class Salvage(Action):
    """Apply the log to a copy of the database, offer that, and make `Fence`'s promise."""

    generation: int
    doubt: str = ""
    """Why only what is known to be committed may be applied."""


@dataclass(frozen=True)
class Replay(Action):
    """Carry out the plan, and store the result as a backup."""

    plan: Plan
    attempt: int = 0
    """The results of this replay that the store has damaged. The next needs another name."""


@dataclass(frozen=True)
class CheckOwnData(Action):
    """Compare what this stopped member offers, as that source, with what the cluster recorded."""

    source_id: str
    checkpoints: tuple[Checkpoint, ...]


@dataclass(frozen=True)
class StopDiverged(Action):
    """Stop etcd, and note in the ledger that it must never run on this data again."""

    divergence: Divergence


@dataclass(frozen=True)
class StoreDivergedData(Action):
    """Store the database of a member that has stepped aside under this key, and note that."""

    key: str


@dataclass(frozen=True)
class Prepare(Action):
    """Stage a data directory with this ledger, beside the current one."""

    start_plan: StartPlan
    disk_state: DiskState


@dataclass(frozen=True)
class Activate(Action):
    """Set the current data directory aside, and put the staged one in its place."""


@dataclass(frozen=True)
class AddLearner(Action):
    peer_url: str


@dataclass(frozen=True)
class Promote(Action):
    member_id: int


@dataclass(frozen=True)
class Remove(Action):
    member_id: int


@dataclass(frozen=True)
class Readdress(Action):
    member_id: int
    peer_url: str


@dataclass(frozen=True)
class MoveLeader(Action):
    member_id: int
    slow: bool = False
    """The leader gives up its place because it is slow."""


@dataclass(frozen=True)
class Downgrade(Action):
    series: str
    """The minor version for which etcd is to prepare. Empty calls that off."""


@dataclass(frozen=True)
class Install(Action):
    version: str


@dataclass(frozen=True)
class StartTrial(Action):
    """Stop etcd, and note this config as its trial."""

    config: EtcdConfig


@dataclass(frozen=True)
class BackUp(Action):
    label: str


@dataclass(frozen=True)
class StoreOwnData(Action):
    """Store what this stopped member offers as that backup. A time of 0 means now."""

    backup: Backup


@dataclass(frozen=True)
class UpgradeAgent(Action):
    sha256: str


@dataclass(frozen=True)
class Replace(Action):
    machine: Machine


@dataclass(frozen=True)
class Release(Action):
    machine: Machine


@dataclass(frozen=True)
class Compact(Action):
    revision: int


@dataclass(frozen=True)
class Defragment(Action):
    online: bool


@dataclass(frozen=True)
class Disarm(Action):
    member_id: int
    alarm: str


@dataclass(frozen=True)
class Step:
    action: Action | None
    """None is to wait."""
    state: str
    reason: str
    stuck: bool = False
    """Waiting will not help: a person is needed."""

    @property
    def sentence(self) -> str:
        return f"{self.state}: {self.reason}"


def wait(reason: str, stuck: bool = False) -> Step:
    return Step(None, "waiting", reason, stuck)
