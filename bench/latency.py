"""Latency against offered load, in an open loop, and beside a client that sends bulk requests."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from ragtime_client import Client

from bench import report
from bench.overload import offer
from bench.workloads import WORKLOADS
from examples.local_server import BIN, LocalServer

SECONDS = 8
LOADS = (0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9)  # Of Ragtime's capacity.
PEER_MODES = ("one at a time", "a worker per core")
SATURATED_MS = 250  # A contender whose median passes this is offered no more.
BULK_SEQUENCES = 1000


@dataclass(frozen=True)
class Point:
    rate: float
    median_ms: float
    p99_ms: float


@contextmanager
def thin_server(model: Path, mode: str) -> Iterator[str]:
    command = [sys.executable, "-m", "bench.thin_server", str(model), mode]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(iter(process.stdout or ())).strip()
        finally:
            process.kill()


class Bench:
    """Serves text-short's model, and sends its requests."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        workload = WORKLOADS["text-short"]
        model = workload.network.file(folder)
        self.sequences = [feed["input_ids"].tolist() for feed in workload.feeds()]
        self.file = folder / "sequences.json"
        self.file.write_text(json.dumps(self.sequences))
        self.ours = stack.enter_context(LocalServer(f"model={model}")).grpc
        self.addresses = {"Ragtime": self.ours} | {
            f"ONNX Runtime, {mode}": stack.enter_context(thin_server(model, mode))
            for mode in PEER_MODES
        }
        self._check_answers()
        self.capacity = offer(self.ours, str(self.file), f"--seconds={SECONDS}")["per_second"]

    def _check_answers(self) -> None:
        """Through the program that will send the load."""

        def answer(address: str) -> NDArray[np.float64]:
            command = [
                str(BIN / "ragtime"),
                "predict",
                "model",
                "-",
                "--format=json",
                "--server",
                address,
            ]
            reply = subprocess.check_output(command, input=json.dumps(self.sequences[:1]).encode())
            return np.array(json.loads(reply)["outputs"]["last_hidden_state"]["values"])

        ours, *theirs = map(answer, self.addresses.values())
        for each in theirs:
            np.testing.assert_allclose(each, ours, atol=1e-4 * np.ptp(ours), strict=True)

    def point(self, address: str, load: float) -> Point:
        rate = load * self.capacity
        result = offer(address, str(self.file), f"--seconds={SECONDS}", f"--rate={rate}")
        if result["failed"]:
            raise SystemExit(f"requests failed: {result['failed']}")
        return Point(rate, result["latency_ms"]["p50"], result["latency_ms"]["p99"])

    def curves(self) -> dict[str, list[Point]]:
        curves: dict[str, list[Point]] = {name: [] for name in self.addresses}
        for load in LOADS:
            for name, points in curves.items():
                if not points or points[-1].median_ms < SATURATED_MS:
                    points.append(self.point(self.addresses[name], load))
        return curves

    def beside_bulk(self) -> Point:
        """At half load, while two bulk requests are always in flight."""
        done = threading.Event()

        def send() -> None:
            with Client(self.ours) as client:
                while not done.is_set():
                    client.predict("model", self.sequences[:BULK_SEQUENCES], reduce="mean")

        with ThreadPoolExecutor() as senders:
            senders_done = [senders.submit(send) for _ in range(2)]
            try:
                point = self.point(self.ours, 0.5)
            finally:
                done.set()
        for sender in senders_done:
            sender.result()
        return point


def draw(curves: dict[str, list[Point]], path: Path) -> None:
    figure, panels = report.subplots(1, 2, figsize=(7, 3), sharey=True)
    for panel, title, field in zip(panels, ("Median", "p99"), ("median_ms", "p99_ms"), strict=True):
        for (name, points), colour in zip(curves.items(), report.COLOURS, strict=True):
            rates, times = [p.rate for p in points], [getattr(p, field) for p in points]
            panel.plot(rates, times, "o-", color=colour, markersize=3, label=name)
        panel.set(title=title, xlabel="requests offered a second", yscale="log", ylim=(2, 500))
        panel.yaxis.set_major_formatter("{x:.0f} ms")
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    report.save(figure, path)


def measure_latency(folder: Path, rounds: int, chart: Path | None) -> str:
    with ExitStack() as stack:
        bench = Bench(stack, folder)
        curves = bench.curves()
        pairs = [(bench.point(bench.ours, 0.5), bench.beside_bulk()) for _ in range(rounds)]
    if chart:
        draw(curves, chart)
    rows = [["Offered", *curves]]
    for index, load in enumerate(LOADS):
        points = [curve[index] if index < len(curve) else None for curve in curves.values()]
        cells = [f"{p.median_ms:.1f}, {p.p99_ms:.0f}" if p else "saturated" for p in points]
        rows.append([f"{load * bench.capacity:.0f}/s ({load:.0%})", *cells])
    before, during = (median(pair[i].p99_ms for pair in pairs) for i in (0, 1))
    ratios = report.spread([beside.p99_ms / alone.p99_ms for alone, beside in pairs], "{:.2f}x")
    return (
        f"Median and p99, in ms:\n\n{report.table(rows)}\n"
        f"At half load, p99 is {before:.0f} ms, and {during:.0f} ms beside bulk requests: {ratios}"
    )
