"""`python -m tests.campaign.soak`: hours of the campaign on one cluster, to show a slow leak."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import replace

from tests.campaign import checker, heap, report, runner, schedule
from tests.campaign.grounds.base import AGENT, BACKUP_POLICY
from tests.campaign.grounds.local import Local
from tests.campaign.scene import Broken
from tests.support.no_cloud import no_real_cloud

LEAK = "leak"
MEMORY, FILES, THREADS, OBJECTS = "memory (MiB)", "open files", "threads", "objects"
HEAP, BLOCKS = "heap in use (MiB)", "Python's blocks (thousands)"
_ALLOWED = {MEMORY: 1.1, HEAP: 1.1, BLOCKS: 1.1, FILES: 1.1, THREADS: 1.1, OBJECTS: 1.25}
"""How many times its second quarter's median each figure's last quarter may be."""
_RETENTION = 600
_SHORTEST = 4 * _RETENTION // 60
"""Minutes. The store fills during the first quarter."""
_MOST_FAULTS_A_MINUTE = 100
_SIZE = 3
_SHOW_EVERY = 40
"""Readings. A run that is cut short has then still shown its trend."""


class Lasting(Local):
    """No fault ends an agent, since its leaks would end with it."""

    backup_policy = replace(BACKUP_POLICY, retention=_RETENTION)

    def __init__(self, topology, versions):
        super().__init__(topology, versions)
        self.agent = heap.with_a_heap_gauge(self.agent)

    @staticmethod
    def lacks(topology):
        of_an_agent = "kill_agent", "kill_shipper", "dead_agent", "roll_agent"
        with_a_power_cut = "power_cut", "blackout", "lose_disk", "put_back", "wrong_data"
        of_the_oldest_backup = "lose_too_much", "undo_restore"  # That is about to be pruned.
        return {*Local.lacks(topology), *of_an_agent, *with_a_power_cut, *of_the_oldest_backup}


class Gauges:
    """Each figure after each round that ends with three members, by its owner and its name."""

    def __init__(self):
        self.readings, self._agents = defaultdict(list), {}

    def read(self, scene):
        ground = scene.ground
        if len(ground.machines) > _SIZE:  # An agent with more peers has more files and threads.
            return
        for machine in ground.machines:
            keeper, *others = ground.processes(machine, AGENT)
            (agent,) = (process for process in others if process.ppid() == keeper.pid)
            if self._agents.setdefault(machine.name, agent) != agent:
                raise Broken(f"the agent of {machine.name} has ended by itself")
            self.readings[machine.name, MEMORY].append(agent.memory_info().rss / 2**20)
            allocated, blocks = heap.in_use(machine)
            self.readings[machine.name, HEAP].append(allocated / 2**20)
            self.readings[machine.name, BLOCKS].append(blocks / 1000)
            self.readings[machine.name, FILES].append(agent.num_fds())
            self.readings[machine.name, THREADS].append(agent.num_threads())
        objects = self.readings["the store", OBJECTS]
        objects.append(len(ground.keys("")))
        if len(objects) % _SHOW_EVERY == 0:
            self.show()

    def quarters(self):
        """The median of each figure in each quarter of the run."""
        return {
            gauge: [
                statistics.median(values[len(values) * n // 4 : len(values) * (n + 1) // 4])
                for n in range(4)
            ]
            for gauge, values in self.readings.items()
            if len(values) >= 4
        }

    def show(self):
        print("\nmedians, by quarter of the run so far:")
        for (whose, what), medians in self.quarters().items():
            print(f"  {whose}: {what}: {', '.join(f'{median:.1f}' for median in medians)}")

    def leaks(self):
        for (whose, what), (_, second, _, last) in self.quarters().items():
            if last > _ALLOWED[what] * second:
                yield checker.Violation(LEAK, f"{whose}: {what} rose from {second:g} to {last:g}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign.soak")
    parser.add_argument("--minutes", type=int, default=180, help="begin no round later (180)")
    parser.add_argument("--seed", type=int, default=3, help="it also picks etcd's version (3)")
    given = parser.parse_args()
    if given.minutes < _SHORTEST:
        parser.error(f"--minutes must be {_SHORTEST} or more, or the store has yet to fill")
    began, gauges = time.monotonic(), Gauges()
    plan = schedule.plan(Lasting, given.seed, given.minutes * _MOST_FAULTS_A_MINUTE, most=12)
    with no_real_cloud():
        deadline = began + 60 * given.minutes
        outcome = runner.run(Lasting, plan, runner.LOGS / "soak", deadline, gauges.read)
    outcome.violations += gauges.leaks()
    gauges.show()
    report.seed(given.seed, outcome)
    report.totals([outcome], time.monotonic() - began)
    return int(bool(outcome.violations))


if __name__ == "__main__":
    sys.exit(main())
