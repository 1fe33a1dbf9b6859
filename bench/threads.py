"""What a request costs in wake-ups and locks, as the server's threads grow from 2 to 64.

These are counts and CPU times, so they need no machine with that many cores.
"""

import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import report
from bench.track import Track, read_metric
from bench.workloads import WORKLOADS, Workload
from examples.local_server import BIN, LocalServer

THREADS = (2, 4, 8, 16, 32, 64)
VAD, TEXT = WORKLOADS["vad"], WORKLOADS["text-short"]
# Each load is a function of the number of threads. The last keeps all of them busy.
LOADS: dict[str, Callable[[int], Workload]] = {
    "vad, 64 in flight": lambda _: replace(VAD, requests=4096),
    "vad, one at a time": lambda _: replace(VAD, requests=1024, in_flight=1),
    "text-short, 64 in flight": lambda _: replace(TEXT, requests=256),
    "text-short, 32 in flight for each thread": lambda threads: replace(
        TEXT, requests=128 * threads, in_flight=32 * threads
    ),
}
COLUMNS = ("Wake-ups", "Locks taken", "Microseconds under locks", "Minibatches")


def _wake_ups(server: LocalServer) -> int:
    """Each time that a thread goes to sleep, the kernel counts a voluntary context switch."""
    statuses = Path(f"/proc/{server.process.pid}/task").glob("*/status")
    text = "".join(status.read_text() for status in statuses)
    return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", text, re.MULTILINE)))


def _count_for_each_request(track: Track, threads: int) -> NDArray[np.float64]:
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(16)
        counter = {
            "LD_PRELOAD": f"{BIN / 'ragtime-lock-counter.so'} {os.environ.get('LD_PRELOAD', '')}",
            "RAGTIME_LOCK_COUNTS": file.name,
        }
        with track.start_server(f"--threads={threads}", env=counter) as server:

            def totals() -> NDArray[np.float64]:
                locks, nanoseconds = np.fromfile(file.name, np.int64)
                requests = read_metric(server, "ragtime_request_seconds_count")
                minibatches = read_metric(server, "ragtime_minibatch_items_count")
                counts = [requests, _wake_ups(server), locks, nanoseconds / 1e3, minibatches]
                return np.array(counts, np.float64)

            before = totals()
            track.server(server)
            added = totals() - before
    return added[1:] / float(added[0])


def measure_threads(track_for: Callable[[Workload], Track], rounds: int) -> str:
    rows = [["For each request", "Threads", *COLUMNS]]
    for name, load_for in LOADS.items():
        for threads in THREADS:
            track = track_for(load_for(threads))
            counts = np.median([_count_for_each_request(track, threads) for _ in range(rounds)], 0)
            rows.append([name, str(threads), *(f"{count:.2f}" for count in counts)])
    return report.table(rows)
