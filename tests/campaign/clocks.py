"""An agent whose clock a fault can set. No test may set the clock of the computer itself."""

from tests.campaign.additions import with_lines

OFFSET = "clock-offset"
"""A file in the agent's home, with the seconds by which its clock is ahead."""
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
    return with_lines(agent, _ADDED)


def some_offset(dice):
    """The largest is more than the time for which backups are kept."""
    return dice.choice((30, 600, 86400, 40 * 86400)) * dice.choice((-1, 1))
