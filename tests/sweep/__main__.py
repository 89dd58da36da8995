"""Audit thousands of seeded runs: python -m tests.sweep [COUNT [FIRST]]"""

import sys

from tests.sweep.audit import audit_diagnosis, audit_separable_case
from tests.sweep.oracle import make_case, make_separable_case

SEPARABLE_INTERVAL = 25  # one seed in this many gives a case without a minimum


def main(run_count=4000, first_seed=0):
    violation_count = 0
    for seed in range(first_seed, first_seed + run_count):
        is_separable = seed % SEPARABLE_INTERVAL == 0
        case = make_separable_case(seed) if is_separable else make_case(seed)
        for violation in audit_separable_case(case) if is_separable else audit_diagnosis(case):
            violation_count += 1
            print(f"seed {seed}, {case.options}:\n    {violation}", flush=True)
    print(f"{violation_count} violations in {run_count:,} runs")
    return violation_count > 0


sys.exit(main(*map(int, sys.argv[1:])))
