"""Whether the store could restore the cluster: as it was last inspected, and as last drilled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.flaw import Flaw

VALID = 2 * 86400.0
"""A restore is proved daily. After this long the last proof no longer counts."""


@dataclass(frozen=True)
class Proof:
    """The results of the restore drills, which the store keeps."""

    lineage: str
    """`backup.tag` of the cluster's."""
    proved: float = 0.0
    """When a drill last matched a checkpoint."""
    failed: float = 0.0
    """When a drill found bad data, unless a later one has passed."""
    reason: str = ""
    """Why it failed or, with no failure, why none could be made."""
    flaw: Optional[Flaw] = None
    """The bad data that a drill last found."""

    def holds(self, now: float) -> bool:
        return not self.failed and now - self.proved < VALID


@dataclass(frozen=True)
class Protection:
    """What the agent that takes the snapshots has just found in the store."""

    last_backup: Optional[Backup] = None
    """The newest snapshot that is there and is not known to be damaged."""
    begun: bool = False
    """The store has something from which this generation can be restored."""
    shortfall: str = ""
    """Why a restore would lack writes that were stored or shipped, as a clause. Empty if none."""
    damaged: tuple[str, ...] = ()
    """The keys of the objects that hold bad data."""
    proof: Optional[Proof] = None
