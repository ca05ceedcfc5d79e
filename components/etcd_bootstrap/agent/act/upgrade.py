"""The agent changing to a new bundle of itself. etcd keeps running throughout.

The old agent restarts as a watcher, with the new agent as its child. The new one replaces
`agent.pyz` only after it has run its loop several times. So a crash, a hang or a reboot during this
trial leaves the old agent in place. The old bundle is kept afterwards: a new agent that keeps
crashing soon after its trial goes back to it on starting.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from etcd_bootstrap.agent.observe.bundle import CURRENT, FAILURE, NEXT
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.disk_state import Failure
from etcd_bootstrap.formats.machine import url
from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.net.http import Client
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import new_agent

_PREVIOUS = "agent.previous.pyz"
_PROBATION = "agent.probation.json"
_WATCH = "PULUMI_ETCD_WATCH"
"""This environment variable tells the old agent to watch. It holds the attempt and the new agent's
status URL."""
_LOOPS = 3
"""To pass its trial, the new agent must make this many views."""
_SPAN = 3.0
"""Those views must be spread over at least this many seconds."""


@dataclass(frozen=True)
class Probation:
    """When a new agent passed its trial, and when it has crashed since."""

    attempt: str
    began: float
    crashes: tuple[float, ...] = ()


def change_to(sha256: str, platform: Platform, view: View) -> NoReturn:
    """Download the new agent, and restart this process as its watcher.

    The new agent must first show that it can read its settings and keys.
    """
    candidate, me = Path(platform.boot.home, NEXT), view.me.machine
    try:
        files.write(candidate, platform.bundle(sha256), 0o755)
        if hashlib.sha256(candidate.read_bytes()).hexdigest() != sha256:
            raise AgentError(f"the new agent does not have the SHA-256 {sha256}")
        programs.run([*_command(candidate), "--check"], 120, inherit=True)
        host = platform.listen_hosts(me)[0]
        local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        watch = f"{view.attempt} {url(local, me.ports.health, 'http')}/status"
        os.execve(sys.executable, _command(Path(sys.argv[0])), {**os.environ, _WATCH: watch})
    except programs.Failed as error:
        raise AgentError(f"the new agent does not work: {error.cause}") from None
    finally:
        candidate.unlink(missing_ok=True)


def watch_trial(boot: Boot) -> None:
    """Called as the agent starts: run a new agent's trial, if this process is to watch one.

    It returns only if this process is to go on as the agent.
    """
    home, watch = Path(boot.home), os.environ.pop(_WATCH, "")
    if Path(sys.argv[0]).name == NEXT:
        threading.Thread(target=_end_with_the_watcher, daemon=True).start()
    elif Path(sys.argv[0]).name == CURRENT and not watch:
        with contextlib.suppress(OSError, AgentError):  # A full disk must not stop the agent.
            _go_back_if_crashing(home)
    if not watch:
        return
    attempt, status_url = watch.split()
    with subprocess.Popen(_command(home / NEXT), stdin=subprocess.PIPE) as child:
        try:
            fault = _trial_fault(child, status_url)
        finally:
            child.kill()
    if fault:
        files.write(home / FAILURE, documents.dump(Failure(attempt, fault)))
        (home / NEXT).unlink()
        return
    files.write(home / _PREVIOUS, (home / CURRENT).read_bytes(), 0o755)
    files.write(home / _PROBATION, documents.dump(Probation(attempt, time.time())))
    _switch_to(home / NEXT)


def note_crash(boot: Boot) -> None:
    """Count a crash of this agent, if it is a new one on probation."""
    file = Path(boot.home, _PROBATION)
    with contextlib.suppress(OSError, AgentError):
        probation = documents.load(Probation, file.read_bytes())
        crashes = (*probation.crashes, time.time())
        files.write(file, documents.dump(replace(probation, crashes=crashes)))


def _go_back_if_crashing(home: Path) -> None:
    file = home / _PROBATION
    probation = documents.load(Probation, file.read_bytes())
    if new_agent.keeps_crashing(probation.began, probation.crashes):
        failure = Failure(probation.attempt, "the new agent kept crashing after its trial")
        files.write(home / FAILURE, documents.dump(failure))
        file.unlink()
        _switch_to(home / _PREVIOUS)
    if not new_agent.on_probation(probation.began, time.time()):
        file.unlink()


def _switch_to(bundle: Path) -> NoReturn:
    current = bundle.with_name(CURRENT)
    files.rename(bundle, current)
    os.execv(sys.executable, _command(current))


def _command(bundle: Path) -> list[str]:
    return [sys.executable, *(["-I"] if sys.flags.isolated else []), str(bundle), *sys.argv[1:]]


def _end_with_the_watcher() -> None:
    os.read(0, 1)  # It returns when the watcher's end of the pipe closes.
    os._exit(1)


def _trial_fault(child: subprocess.Popen[bytes], status_url: str) -> str:
    """Watch the new agent. Return why it failed its trial, or "" if it passed."""
    began = time.monotonic()
    seen: dict[float, float] = {}
    """When each of the new agent's views was first seen, by the time in its status."""
    while time.monotonic() - began < new_agent.HUNG:
        time.sleep(0.2)
        if child.poll() is not None:
            return f"the new agent crashed, with exit status {child.returncode}"
        client = contextlib.closing(Client(timeout=2.0, proxies=False))
        with contextlib.suppress(AgentError), client as link:
            status = documents.load(Status, link.request("GET", status_url).body)
            if status.settings:
                seen.setdefault(status.time, time.monotonic())
        if len(seen) >= _LOOPS and max(seen.values()) - min(seen.values()) >= _SPAN:
            return ""
    return f"the new agent hung: it did not run its loop {_LOOPS} times in {new_agent.HUNG:.0f} s"
