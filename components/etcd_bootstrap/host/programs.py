"""Running etcd's tools and the system's."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from etcd_bootstrap.errors import ProgramError


class Failed(ProgramError):
    """The program ran, and chose to exit with an error."""

    def __init__(self, name: str, output: str) -> None:
        lines = output.strip().splitlines() or ["no output"]
        causes = [line for line in lines if line.startswith(("Error:", "panic:", "fatal error:"))]
        self.printed = output
        self.output = " ".join(output.split())[-500:]
        self.cause = (causes[0] if causes else lines[-1]).removeprefix("Error: ")[:300]
        super().__init__(f"{name} failed: {self.cause}")


def architecture() -> str:
    """As Go spells it."""
    machine = os.uname().machine.lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def environment() -> dict[str, str]:
    """Not the agent's own: etcd takes ETCD_* as settings, and has no use for credentials.

    With no locale in it, programs speak English.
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
    """What it printed. With `inherit` it has the caller's whole environment."""
    name, variables = Path(command[0]).name, None if inherit else environment()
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
def tethered(
    command: Sequence[str | Path], folder: Path, log: Path, owner: tuple[int, int] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run it in the folder. It is killed at the end of the block, or if this process dies.

    With `owner` it has that user and group, and no others.
    """
    script = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) & exec "$@" 3<&-'
    with open(log, "wb") as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", script, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=environment(),
            start_new_session=True,  # So the group that it kills is its own.
            user=owner and owner[0],
            group=owner and owner[1],
            extra_groups=[] if owner else None,
        )
    with process:
        yield process


def system(*command: str, timeout: float = 600, accept: Collection[int] = (0,)) -> str:
    """Run one of the system's tools, whose failure means little without its whole command."""
    try:
        return run(command, timeout, accept=accept)
    except Failed as error:
        raise ProgramError(f"`{' '.join(command)}` failed: {error.output}") from None
