"""Which bundle of the agent this process runs. `act.upgrade` changes it."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.disk_state import Failure
from etcd_bootstrap.formats.settings import Boot

CURRENT = "agent.pyz"
NEXT = "agent.next.pyz"
"""A new agent runs from this file during its trial."""
FAILURE = "agent.failure.json"
"""Why the last new agent was taken back."""


@dataclass(frozen=True)
class Running:
    """The bundle that this process runs from."""

    sha256: str = ""
    """Empty for an agent that was installed another way."""
    on_trial: bool = False
    failure: Failure | None = None


def running(boot: Boot) -> Running:
    home, program = Path(boot.home).resolve(), Path(sys.argv[0]).resolve()
    if program not in (home / CURRENT, home / NEXT):
        return Running()
    failure = None
    with contextlib.suppress(FileNotFoundError):
        failure = documents.load_or_none(Failure, (home / FAILURE).read_bytes())
    return Running(hashlib.sha256(program.read_bytes()).hexdigest(), program.name == NEXT, failure)
