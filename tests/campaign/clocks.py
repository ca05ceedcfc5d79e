"""An agent whose clock a fault can set. No test may set the clock of the computer itself."""

import io
import zipfile

from pulumi_etcd.userdata.bundle import Bundle

OFFSET = "clock-offset"
"""A file in the agent's home, with the seconds by which its clock is ahead."""
_FIRST_MODULE = "etcd_bootstrap/__init__.py"
_ADDED = f"""
import json, sys, time

def _wrong_time(right=time.time):
    try:
        with open(_home + "/{OFFSET}") as file:
            return right() + float(file.read())
    except (OSError, ValueError):
        return right()

if "--boot" in sys.argv:
    with open(sys.argv[sys.argv.index("--boot") + 1]) as _file:
        _home = json.load(_file)["home"]
    time.time = _wrong_time
"""


def with_a_settable_clock(agent):
    """The same bundle, but for `time.time`. That is the agent's one source of the time of day."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(agent.data)) as old, zipfile.ZipFile(output, "w") as new:
        for entry in old.infolist():
            added = _ADDED if entry.filename == _FIRST_MODULE else ""
            new.writestr(entry, old.read(entry) + added.encode())
    return Bundle(output.getvalue())


def some_offset(dice):
    """The largest is more than the time for which backups are kept."""
    return dice.choice((30, 600, 86400, 40 * 86400)) * dice.choice((-1, 1))
