"""A slow, hung or failing disk, which strace makes by changing some processes' system calls."""

import contextlib
import subprocess
import threading
from pathlib import Path

from tests.campaign.grounds.base import Missed
from tests.support.waiting import wait_for
from tools.conda import conda

_SYNCS = "fsync,fdatasync"
SLOW = [(_SYNCS, f"delay_enter={delay}") for delay in ("30ms", "200ms", "1s")]
HUNG = _SYNCS, "delay_enter=1000s"
FAILING = [(f"{_SYNCS},pwrite64,fallocate", f"error={error}") for error in ("ENOSPC", "EIO")]
_LONGEST = 10
"""Seconds after which a disk recovers, even if the campaign is busy with another fault."""


def strace():
    return conda("strace") / "bin" / "strace"


@contextlib.contextmanager
def tampering(processes, calls, effect):
    if not processes or any(map(_tracer, processes)):
        raise Missed
    command = [strace(), "--follow-forks", "--output=/dev/null", f"--trace={calls}"]
    command += [f"--inject={calls}:{effect}", *(f"--attach={one.pid}" for one in processes)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as tracer:
        # A process that strace holds cannot exit, and a power cut waits for that.
        last_resort = threading.Timer(_LONGEST, tracer.kill)
        last_resort.start()
        try:
            wait_for(lambda: tracer.poll() is not None or tracer.pid in map(_tracer, processes))
            if tracer.poll() is not None:
                raise Missed
            yield
        finally:
            last_resort.cancel()
            tracer.kill()  # The kernel then lets the calls that wait go on.


def _tracer(process):
    """The ID of the process that traces this one, or 0."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("TracerPid:")[2].split()[0])
    return 0
