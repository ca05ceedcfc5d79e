"""`python -m tests.campaign GROUND [SEED ...]`: docs/faults.md describes it."""

import argparse
import functools
import importlib
import math
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from pulumi_etcd.userdata import bundle
from tests.campaign import report, runner, schedule
from tests.support.no_cloud import no_real_cloud


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign")
    parser.add_argument("ground", choices=("local", "gcp", "aws"), help="the last two need root")
    parser.add_argument(
        "seeds",
        nargs="*",
        type=int,
        default=range(1, 7),
        help="each gets a cluster; six in a row cover each topology and version (1 to 6)",
    )
    parser.add_argument("--faults", type=int, default=40, help="for each seed, at least (40)")
    parser.add_argument("--most", type=int, default=6, help="faults in a round, at most (6)")
    parser.add_argument("--jobs", type=int, default=2, help="clusters at a time (2)")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no round later")
    parser.add_argument("--plan", action="store_true", help="print the rounds, and run nothing")
    given = parser.parse_args()
    if min(given.faults, given.most, given.jobs) < 1:
        parser.error("--faults, --most and --jobs must be 1 or more")
    if given.plan:
        for seed in given.seeds:
            for number, round in enumerate(_plan(given, seed).rounds, 1):
                print(f"seed {seed}, round {number}: {round.change or 'no change'}")
                print("".join(f"  {fault}\n" for fault in round.faults), end="")
        return 0
    began = time.monotonic()
    print(f"agent {bundle.agent().sha256[:12]}; logs in {runner.LOGS}", flush=True)
    with ProcessPoolExecutor(given.jobs) as pool:
        run = functools.partial(_run, given, began + 60 * given.minutes)
        outcomes = list(pool.map(run, given.seeds))
    report.totals(outcomes, time.monotonic() - began)
    return int(any(outcome.violations for outcome in outcomes))


def _ground(given):
    module = importlib.import_module(f"tests.campaign.grounds.{given.ground}")
    return getattr(module, given.ground.capitalize())


def _plan(given, seed):
    return schedule.plan(_ground(given), seed, given.faults, given.most)


def _run(given, deadline, seed):
    if time.monotonic() > deadline:
        return runner.Outcome()
    with no_real_cloud():
        logs = runner.LOGS / f"{given.ground}-{seed}"
        outcome = runner.run(_ground(given), _plan(given, seed), logs, deadline)
    report.seed(seed, outcome)
    if outcome.violations:
        again = f"{given.ground} {seed} --faults {given.faults} --most {given.most}"
        print(f"to run it again: .venv/bin/python -m tests.campaign {again}")
    sys.stdout.flush()
    return outcome


if __name__ == "__main__":
    sys.exit(main())
