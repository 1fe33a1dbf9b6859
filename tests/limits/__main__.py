"""Prints what each check of the limits measures, and fails if a figure is past its bound."""

import argparse
import tempfile
from pathlib import Path

from tests.limits import connections, fairness, growth, loading, memory, probes, refusals

# Each takes an empty folder. For each of its cases it yields the name, the measured figure as text,
# and whether that is within its bound.
CHECKS = {
    "refusals": refusals.measure,
    "memory": memory.measure,
    "loading": loading.measure,
    "connections": connections.measure,
    "fairness": fairness.measure,
    "probes": probes.measure,
    "growth": growth.measure,
}

parser = argparse.ArgumentParser("scripts/check-limits", description=__doc__)
parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; default: all")
chosen = parser.parse_args().checks or list(CHECKS)
if unknown := [check for check in chosen if check not in CHECKS]:
    parser.error(f"there is no check {unknown[0]!r}; the checks are {', '.join(CHECKS)}")

misses = []
for check in chosen:
    print(f"| {check.capitalize()} | Measured | Within its bound |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, figure, is_within in CHECKS[check](Path(folder)):
            print(f"| {name} | {figure} | {'yes' if is_within else 'NO'} |", flush=True)
            if not is_within:
                misses.append(name)
    print()
if misses:
    raise SystemExit(f"past their bounds: {'; '.join(misses)}")
