"""How the engine's time grows with the rows and the requests, and falls with the cores."""

import os
from collections.abc import Callable
from statistics import median

from bench import report
from bench.track import Track, measure_peak
from bench.workloads import SCALING, WORKLOADS, Workload

ON_MORE_CORES = ("text-short", "lstm", "mobilenet")


def measure_sizes(track_for: Callable[[Workload], Track], rounds: int) -> str:
    laps = [[track_for(workload).engine().seconds for workload in SCALING] for _ in range(rounds)]
    rows = [["", "Time per token", "GFLOP/s"]]
    for workload, seconds in zip(SCALING, map(median, zip(*laps, strict=True)), strict=True):
        each, rate = seconds / workload.steps(), workload.operations() / seconds
        rows.append([workload.name, f"{each * 1e6:.0f} us", f"{rate / 1e9:.0f}"])
    return report.table(rows)


def gain_from_all_cores(seconds: Callable[[], float]) -> float:
    """Programs that this process starts inherit its cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        alone = seconds()
    finally:
        os.sched_setaffinity(0, cores)
    return alone / seconds()


def measure_cores(track_for: Callable[[Workload], Track], rounds: int) -> str:
    def row(name: str, seconds: Callable[[], float]) -> list[str]:
        gains = [gain_from_all_cores(seconds) for _ in range(rounds)]
        return [name, report.spread(gains, "{:.2f}x")]

    def timed(track: Track) -> Callable[[], float]:
        return lambda: track.engine().seconds

    return report.table(
        [
            ["", f"{len(os.sched_getaffinity(0))} cores over one"],
            row("the peak", lambda: 1 / measure_peak()["flops"]),
            *(row(name, timed(track_for(WORKLOADS[name]))) for name in ON_MORE_CORES),
        ]
    )
