"""A long run of every kind of seed, on all cores. It runs under PyPy, which is much quicker.

python -m tests.support.simulation.at_length                  seeds 0 to 999,999
python -m tests.support.simulation.at_length 400000 1000000   the rest of a run that was stopped
"""

import argparse
import functools
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.support.simulation import copying
from tests.support.simulation.run import simulate
from tests.support.simulation.run_takeovers import hand_over, take_over
from tools.conda import conda
from tools.folder import ROOT

_KINDS = (
    *[("plain", simulate)] * 180,
    *[("upgrades", functools.partial(simulate, upgrades=True))] * 10,
    *[("ships", functools.partial(simulate, ships=True))] * 7,
    ("ships upgrades", functools.partial(simulate, ships=True, upgrades=True)),
    *(("take_over", take_over), ("hand_over", hand_over)),
)
"""Seeds take these in turn. The plain ones are several times quicker than the others."""
_BLOCK = 2000


def run(seeds):
    for module in copying.users():
        module.replace = copying.replace
    counts = Counter()
    for seed in seeds:
        name, simulation = _KINDS[seed % len(_KINDS)]
        counts[name] += 1
        try:
            world = simulation(seed)
            counts.update(events=world.faults, restores=world.promises.restores)
            counts["cut short"] += world.cut_short
        except Exception as error:
            counts["failed"] += 1
            said = traceback.format_exception_only(type(error), error)[0].partition("\n")[0]
            print(f"{name} {seed}: {said}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.simulation.at_length")
    parser.add_argument("first", nargs="?", type=int, default=0)
    parser.add_argument("end", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, help="processes at a time (one for each core)")
    given = parser.parse_args()
    if sys.implementation.name != "pypy":
        pypy = conda("pypy3.9") / "bin" / "pypy3"
        environment = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'components'}"}
        os.execve(pypy, [pypy, "-m", __spec__.name, *sys.argv[1:]], environment)
    seeds, total = range(given.first, given.end), Counter(failed=0)
    blocks = [seeds[start : start + _BLOCK] for start in range(0, len(seeds), _BLOCK)]
    with ProcessPoolExecutor(given.jobs) as pool:
        for block, counts in zip(blocks, pool.map(run, blocks)):
            total.update(counts)
            figures = ", ".join(f"{name} {count}" for name, count in total.items())
            print(f"seeds {given.first} to {block[-1]}: {figures}", flush=True)
    return int(bool(total["failed"]))


if __name__ == "__main__":
    sys.exit(main())
