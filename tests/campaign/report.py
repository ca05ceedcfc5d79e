"""What a run prints at its end."""

import statistics
from collections import Counter

_SHOWN = 10


def seed(number, outcome):
    for violation in outcome.violations[:_SHOWN]:
        print(f"seed {number}: VIOLATION: {violation.kind}: {violation.detail}")
    print(f"seed {number}: {outcome.faults.total()} faults, {len(outcome.violations)} violations")


def totals(outcomes, seconds):
    summed = {
        part: sum((getattr(outcome, part) for outcome in outcomes), Counter())
        for part in ("faults", "during", "figures")
    }
    print()
    for title, counts in zip(("faults", "of these, during", "seen"), summed.values(), strict=True):
        print(f"{title}: {', '.join(f'{name} {n}' for name, n in sorted(counts.items()))}")
    if recoveries := [took for outcome in outcomes for took in outcome.recoveries]:
        median, longest = statistics.median(recoveries), max(recoveries)
        print(
            f"{len(recoveries)} rounds, whole after {median:.0f} s (median), {longest:.0f} s (max)"
        )
    violations = sum(len(outcome.violations) for outcome in outcomes)
    print(f"{summed['faults'].total()} faults in {seconds / 60:.0f} min, {violations} violations")
