"""An operator's orders to the agents. `pulumi-etcd` writes them with compare-and-swap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

NEWEST = "newest"
"""Restore the newest good data, from a survivor or a backup."""
NOTHING = "nothing"
"""Start again with no data."""


@dataclass(frozen=True)
class RestoreOrder:
    """An order to end the current generation, and start the next from `source`."""

    generation: int
    """The generation to end (0 if there is no record), so that the order is obeyed once."""
    source: str = NEWEST
    """`NEWEST`, `NOTHING` or a backup's key."""
    force: bool = False
    """The operator confirms that the members which do not answer are gone for good."""
    gone: tuple[str, ...] = ()
    """The members that the operator says are gone. With no store, `force` covers only these."""


@dataclass(frozen=True)
class ReplaceOrder:
    """An order to remove a member and, where the platform can, to replace its machine."""

    member: str
    member_id: int
    """The member's etcd ID when the order was given, so that the order is obeyed once."""
    machine_id: str = ""
    """The platform's ID of the machine to replace, where it is known."""


@dataclass(frozen=True)
class Orders:
    """The latest order of each kind. An order stays here after it has been obeyed."""

    serial: int = 0
    """A number that rises with every write. Any new order also lets a halted roll try again."""
    paused: bool = False
    """While this is set, the agents repair nothing and take no snapshot.
    The log is still shipped."""
    backup: int = 0
    """The serial at which a backup was last ordered. That backup's label is `manual-<serial>`."""
    restore: Optional[RestoreOrder] = None
    replace: Optional[ReplaceOrder] = None
