"""Sets all the clients on one server, and watches what it holds."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.e2e.support.load import eventually, metric
from tests.soak import clients, heavy_clients
from tests.soak.scene import Scene

CLIENTS = [
    *[clients.steady] * 3,
    *[clients.hurried] * 2,
    clients.streaming,
    *[clients.chunking] * 2,
    *[clients.generating] * 3,
    clients.explaining,
    clients.deaf,
    clients.vanishing,
    clients.reloading,
    clients.following,
    clients.mistaken,
    clients.probing,
    clients.dawdling,
    *[heavy_clients.greedy] * 2,
    heavy_clients.slow,
    heavy_clients.compressing,
    heavy_clients.late,
    heavy_clients.hoarding,
    heavy_clients.oversized,
    heavy_clients.swarming,
]


@dataclass
class Report:
    outcomes: Counter  # By client and outcome.
    held: dict  # Megabytes, descriptors and threads, once a second.
    peak_bytes: int  # The server's highest resident size.


def count_descriptors(process):
    return len(list((process / "fd").iterdir()))


def soak(folder, seconds):
    """Raises at the first reply that is wrong or lost, and if the server does not end empty."""
    stop = threading.Event()
    held = {"megabytes": [], "descriptors": [], "threads": []}

    def keep_going(client, seed):
        random, outcomes = np.random.default_rng(seed), Counter()
        try:
            while not stop.wait(0.002) or not outcomes:
                outcomes[client.__name__, client(scene, random)] += 1
        finally:
            stop.set()
        return outcomes

    with Scene(folder) as scene, ThreadPoolExecutor(len(CLIENTS)) as pool:
        process = Path(f"/proc/{scene.server.process.pid}")
        idle_descriptors = count_descriptors(process)
        running = pool.map(keep_going, CLIENTS, range(len(CLIENTS)))
        try:
            while len(held["threads"]) < seconds and not stop.wait(1):
                held["megabytes"].append(scene.server.memory("VmRSS") / 1e6)
                held["descriptors"].append(count_descriptors(process))
                held["threads"].append(len(list((process / "task").iterdir())))
        finally:
            stop.set()
        outcomes = sum(running, Counter())
        for gauge in (
            "queued_requests",
            "queued_bytes",
            "queue_items",
            "generations",
            "kv_cache_bytes",
        ):
            eventually(lambda gauge=gauge: metric(scene.server, f"ragtime_{gauge}") == 0)
        eventually(lambda: count_descriptors(process) <= idle_descriptors)
        return Report(outcomes, held, scene.server.memory("VmHWM"))
