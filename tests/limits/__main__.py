"""Prints the time and memory of each refusal and job, and fails if a figure is past its bound."""

import tempfile
from pathlib import Path

from tests.limits import growth, probes, refusals

MOST_SECONDS = 10  # For a refusal.
MOST_GROWTH = 15  # Ten, and room for a noisy machine and for caches.
MOST_PROBE_SECONDS = 0.1
MOST_PROBED_BYTES = 100e6

misses = []
with tempfile.TemporaryDirectory() as folder:
    print("| Past a limit | Refused after | Most resident |\n|---|---|---|")
    for name, seconds, size in refusals.measure(Path(folder)):
        print(f"| {name} | {seconds * 1e3:,.0f} ms | {size / 1e6:,.0f} MB |", flush=True)
        if seconds > MOST_SECONDS:
            misses.append(name)

    print("\n| Job | Takes | At ten times the size |\n|---|---|---|")
    for name, usual, large in growth.measure(Path(folder)):
        time, memory = large / usual
        cost = f"{usual[0] * 1e3:,.0f} ms, {usual[1] / 1e6:,.0f} MB"
        print(f"| {name} | {cost} | {time:.1f}x the time, {memory:.1f}x the memory |", flush=True)
        if max(time, memory) > MOST_GROWTH:
            misses.append(name)

    p99, size = probes.measure(Path(folder))
    name = f"HTTP probes beside {probes.SLOW_CLIENTS:,} slow clients"
    print(f"\n{name}: p99 {p99 * 1e3:.1f} ms, {size / 1e6:,.0f} MB resident")
    if p99 > MOST_PROBE_SECONDS or size > MOST_PROBED_BYTES:
        misses.append(name)
if misses:
    raise SystemExit(f"past their bounds: {'; '.join(misses)}")
