"""What the agents tell each other so that the webhook hears of each thing once."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Message:
    """What the webhook gets, as JSON."""

    text: str
    cluster: str
    kind: str
    time: str


@dataclass(frozen=True, order=True)
class Told:
    """What the webhook has been told, or is about to be. Of two, the greater is the later."""

    serial: int = 0
    """It rises with every change."""
    unsent: tuple[Message, ...] = ()
    """The messages that it has yet to take, oldest first. The other fields count them as told."""
    problems: tuple[str, ...] = ()
    """The kinds of problem that are not to be told again."""
    troubled: bool = False
    """Whether a problem has been told since the last `whole`."""
    recoveries: int = 0
    """How often `whole` has been told."""
    restored: float = 0.0
    """The time of the last restore that has been told."""


@dataclass(frozen=True)
class Notifying:
    """One agent's part in its report."""

    told: Told = Told()
    conditions: tuple[str, ...] = ()
    """The kinds of the conditions in its status."""
    command: str = ""
    """The command that it asks an operator to run, if it does."""
    looks: int = 0
    """It rises with each of its views, which shows that it is able to send."""
