"""The agent changing to a new bundle of itself. etcd runs on throughout."""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path
from typing import NoReturn

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.platforms.base import Platform


def running_bundle(boot: Boot) -> str:
    """The SHA-256 of the bundle that runs. Empty for an agent that was installed another way."""
    path = _path(boot)
    if not (path.exists() and path.resolve() == Path(sys.argv[0]).resolve()):
        return ""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def change_to(sha256: str, platform: Platform) -> NoReturn:
    """The new agent must first show that it can read its settings, or nobody could undo this."""
    path = _path(platform.boot)
    candidate = path.with_name("agent.next.pyz")
    try:
        files.write(candidate, platform.bundle(sha256), 0o755)
        if hashlib.sha256(candidate.read_bytes()).hexdigest() != sha256:
            raise AgentError(f"the new agent does not have the SHA-256 {sha256}")
        programs.run([sys.executable, candidate, *sys.argv[1:], "--check"], 120, inherit=True)
        files.rename(candidate, path)
    except programs.Failed as error:
        raise AgentError(f"the new agent does not work: {error.cause}") from None
    finally:
        candidate.unlink(missing_ok=True)
    os.execv(sys.executable, [sys.executable, *sys.argv])


def _path(boot: Boot) -> Path:
    return Path(boot.home) / "agent.pyz"
