"""What the agents tell each other so that the webhook hears of each thing once."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Told:
    """What the webhook has been told so far. Of two, the greater is the later."""

    serial: int = 0
    """It rises with every change."""
    problems: tuple[str, ...] = ()
    """The kinds of message about a problem that it has had, and that are not to be sent again."""
    troubled: bool = False
    """Whether it has yet to hear that all is well again."""
    restored: float = 0.0
    """The time of the last restore that it has heard of."""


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


@dataclass(frozen=True)
class Message:
    """What the webhook gets, as JSON."""

    text: str
    cluster: str
    kind: str
    time: str
