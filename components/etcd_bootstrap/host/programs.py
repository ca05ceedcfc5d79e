"""Running etcd's tools and the system's."""

from __future__ import annotations

import contextlib
import os
import platform
import subprocess
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO

from etcd_bootstrap.errors import ProgramError


class Failed(ProgramError):
    """The program ran, and exited with a status that means failure."""

    def __init__(self, name: str, output: str) -> None:
        lines = output.strip().splitlines() or ["no output"]
        causes = [line for line in lines if line.startswith(("Error:", "panic:", "fatal error:"))]
        self.printed = output
        """All that the program printed."""
        self.output = " ".join(output.split())[-500:]
        """The end of what it printed, on one line."""
        self.cause = (causes[0] if causes else lines[-1]).removeprefix("Error: ")[:300]
        """The line that best says why it failed."""
        super().__init__(f"{name} failed: {self.cause}")


def architecture() -> str:
    """Return the machine's architecture as Go spells it, such as `amd64`."""
    machine = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def environment() -> dict[str, str]:
    """Return the minimal environment in which programs run.

    The agent's own is not passed on: etcd takes ETCD_* variables as settings, and has no use for
    credentials. No locale is set, so programs print their messages in English.
    """
    variables = {"PATH": os.environ.get("PATH", os.defpath)}
    if architecture() != "amd64":
        variables["ETCD_UNSUPPORTED_ARCH"] = architecture()  # etcd 3.4 will not start without it.
    return variables


def run(
    command: Sequence[str | Path],
    timeout: float,
    *,
    accept: Collection[int] = (0,),
    given: bytes = b"",
    inherit: bool = False,
) -> str:
    """Run a program with `given` as its input, and return its standard output.

    An exit status that is not in `accept` raises `Failed`. With `inherit`, the program gets this
    process's whole environment.
    """
    name = Path(command[0]).name
    variables = None if inherit else environment()
    try:
        done = subprocess.run(
            command, input=given, capture_output=True, env=variables, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise ProgramError(f"{name} did not finish in {timeout:.0f} s") from None
    except OSError as error:
        raise ProgramError(f"{name} cannot be run: {error}") from None
    if done.returncode < 0:
        raise ProgramError(f"{name} was killed by signal {-done.returncode}")
    if done.returncode not in accept:
        raise Failed(name, (done.stdout + done.stderr).decode(errors="replace"))
    return done.stdout.decode(errors="replace")


@contextlib.contextmanager
def child_process(
    command: Sequence[str | Path],
    folder: Path,
    output: IO[bytes],
    owner: tuple[int, int] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program in `folder`. It is killed at the end of the block, or if this process dies.

    With `owner`, it runs as that user and group, with no supplementary groups.
    """
    # A background shell waits for the pipe from this process to close, then kills its own group.
    script = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) & exec "$@" 3<&-'
    process = subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", *command],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        cwd=folder,
        env=environment(),
        start_new_session=True,  # So that the process group holds nothing else.
        user=owner and owner[0],
        group=owner and owner[1],
        extra_groups=[] if owner else None,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()  # The background shell may have been killed itself.


def system(*command: str, timeout: float = 600, accept: Collection[int] = (0,)) -> str:
    """Run one of the system's tools as `run` does. A failure's message quotes the whole command."""
    try:
        return run(command, timeout, accept=accept)
    except Failed as error:
        raise ProgramError(f"`{' '.join(command)}` failed: {error.output}") from None
