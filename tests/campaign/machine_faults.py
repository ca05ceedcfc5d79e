"""The faults of a machine that keeps running: its disk, its clock, and the programs of a replay."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.campaign import bad_disks, clocks
from tests.campaign.grounds.base import AGENT, ETCD, Missed, attempt

_RIGHT_CLOCK = f'rm -f "$OWN"/{clocks.OFFSET} && sync "$OWN"'
"""Without the sync, a power cut could make the clock wrong again."""


class MachineFaults:
    def __init__(self, scene):
        self._scene, self._ground = scene, scene.ground
        bad_disks.strace()  # Installing it takes longer than a fault.
        self._wrong_clock = None

    def slow_disk(self, machine, dice):
        return self._tamper(machine, *dice.choice(bad_disks.SLOW))

    def hung_disk(self, machine, dice):
        return self._tamper(machine, *bad_disks.HUNG)

    def failing_disk(self, machine, dice):
        return self._tamper(machine, *dice.choice(bad_disks.FAILING))

    def wrong_clock(self, machine, dice):
        """One at a time, since the agents believe a majority. It may outlast its round."""
        if self._wrong_clock in self._ground.machines:
            self._ground.shell(self._wrong_clock, _RIGHT_CLOCK)
        offset = clocks.some_offset(dice)
        self._ground.shell(machine, f'echo {offset} >"$OWN"/{clocks.OFFSET}')
        self._wrong_clock, lasting = machine, dice.random() < 0.5
        yield f"by {offset:+} s{', until the next such fault' * lasting}"
        if not lasting and self._wrong_clock is machine:
            attempt(self._ground.shell, machine, _RIGHT_CLOCK)

    def dead_agent(self, machine, dice):
        """Its etcd goes on alone."""
        start_again = self._ground.stop_agent(machine)
        yield
        self._scene.chores.append(start_again)

    def kill_replays(self, machine, dice):
        """On any machine, half of the programs that restore or replay data die as they start."""
        ended = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            killing = thread.submit(self._kill_replays, dice, ended)
            try:
                yield
            finally:
                ended.set()
        if not killing.result():
            raise Missed

    def _kill_replays(self, dice, ended):
        killed, met = 0, set()
        while not ended.wait(0.03):
            for machine in self._ground.machines:
                with contextlib.suppress(Missed, psutil.Error):
                    for process in set(self._ground.processes(machine, AGENT)) - met:
                        if {"--name=replayer", "snapshot"} & set(process.cmdline()):
                            met.add(process)
                            if not killed or dice.random() < 0.5:
                                process.kill()
                                killed += 1
        return killed

    def _tamper(self, machine, calls, effect):
        found = {one for unit in (ETCD, AGENT) for one in self._ground.processes(machine, unit)}
        with bad_disks.tampering(found, calls, effect):
            yield effect
