"""Serves several models to good, hurried, heavy, clumsy and mistaken clients, with reloads."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tests.soak.run import soak
from tests.soak.scene import MAX_MEMORY

# Of the last quarter's level over the second's. The first warms up. A level is the lowest decile,
# which a leak raises, and which the clients' bursts do not.
MOST_GROWTH = 1.1

parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
parser.add_argument("--minutes", type=float, default=20, help="default: 20")
minutes = parser.parse_args().minutes
if not minutes >= 1:
    parser.error("--minutes must be at least 1")

with tempfile.TemporaryDirectory() as folder:
    report = soak(Path(folder), 60 * minutes)
for (client, outcome), count in sorted(report.outcomes.items()):
    print(f"{count:>9,}  {client}: {outcome}")
growing = []
for name, samples in report.held.items():
    levels = [np.percentile(quarter, 10) for quarter in np.array_split(samples, 4)]
    print(f"{name}, by quarters: {', '.join(f'{m:.0f}' for m in levels)}; most {max(samples):.0f}")
    if levels[3] > MOST_GROWTH * levels[1] + 1:
        growing.append(name)
print(f"peak resident size: {report.peak_bytes >> 20} MiB, of {MAX_MEMORY >> 20} MiB")
if report.peak_bytes > MAX_MEMORY:
    raise SystemExit("the server went past --max-memory")
if growing:
    raise SystemExit(f"the server's {' and '.join(growing)} grow")
