"""Whether the store could restore the cluster, by the last inspection and the last drill."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.flaw import Flaw

VALID = 2 * 86400.0
"""Seconds for which a drill that passed still counts. Drills run daily."""


@dataclass(frozen=True)
class Proof:
    """The results of the restore drills, which the store keeps."""

    lineage: str
    """The `backup.tag` of the cluster's lineage."""
    proved: float = 0.0
    """When a drill last passed, by restoring data that matched a checkpoint. 0 if none has."""
    failed: float = 0.0
    """When a drill last found bad data. 0 if none has, or a later one has passed."""
    reason: str = ""
    """Why that drill failed or, if `failed` is 0, why no drill could be run."""
    flaw: Optional[Flaw] = None
    """The bad data that a drill last found."""

    def holds(self, now: float) -> bool:
        """Whether a drill has passed recently, and none has failed since."""
        return not self.failed and now - self.proved < VALID


@dataclass(frozen=True)
class Protection:
    """What the agent that takes the snapshots has just found in the store."""

    last_backup: Optional[Backup] = None
    """The newest snapshot that is there and is not known to be damaged."""
    begun: bool = False
    """Whether the store has anything from which this generation can be restored."""
    shortfall: str = ""
    """Why a restore would lack writes that were stored or shipped, as a clause. Empty if none."""
    damaged: tuple[str, ...] = ()
    """The keys of the objects that hold bad data."""
    proof: Optional[Proof] = None
    compressed: bool = False
    """Whether the store holds anything in format 2."""
    key_ids: tuple[str, ...] = ()
    """The encryption keys that this store or the second one needs, or may need."""
