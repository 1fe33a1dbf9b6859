"""Offers the server ten times what it can take, and watches its throughput, memory and probes."""

import json
import os
import subprocess
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from ragtime_client import Client

from bench.peers import CORES
from bench.report import table
from examples.local_server import BIN, LocalServer

SECONDS = 30
WIDTH = 1024
DEADLINE_SECONDS = 1


def save_wide_model(path: Path) -> Path:
    """Six dense layers and a mean, so that a request of 32 MiB has a small answer."""
    weights = numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32), "weights")
    nodes = [helper.make_node("MatMul", [f"x{i}", "weights"], [f"x{i + 1}"]) for i in range(6)]
    nodes.append(helper.make_node("ReduceMean", ["x6"], ["mean"]))
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["batch", "steps", WIDTH])
    mean = helper.make_empty_tensor_value_info("mean")
    save(helper.make_model(helper.make_graph(nodes, "wide", [x], [mean], [weights])), path)
    return path


def offer(address: str, *flags: str) -> dict[str, Any]:
    command = [str(BIN / "ragtime"), "bench", "model", "--json", "--server", address, *flags]
    before = sum(os.times()[:4])
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    # The load generator and the watcher run on the server's cores. Their time is set aside.
    ours = sum(os.times()[:4]) - before
    result["net_per_second"] = result["succeeded"] / (result["seconds"] - ours / CORES)
    return result


class Watcher(threading.Thread):
    """Probes over gRPC and HTTP in turn, and samples the server's memory."""

    def __init__(self, server: LocalServer) -> None:
        super().__init__()
        self.done = threading.Event()
        self.probe_seconds: list[float] = []
        self.resident_bytes: list[int] = []
        self._server = server

    def run(self) -> None:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{self._server.http}/v2/health/ready"
        with Client(self._server.grpc) as client:
            while not self.done.wait(0.05):
                for probe in (client.ready, lambda: opener.open(url).read()):
                    start = time.perf_counter()
                    probe()
                    self.probe_seconds.append(time.perf_counter() - start)
                self.resident_bytes.append(self._server.memory("VmRSS"))


def rates(capacity: float, flooded: dict[str, Any]) -> list[str]:
    return [
        f"{capacity:.1f}/s",
        f"{(flooded['succeeded'] + sum(flooded['failed'].values())) / SECONDS:.0f}/s",
        f"{flooded['per_second']:.1f}/s",
        f"{flooded['net_per_second']:.1f}/s ({flooded['net_per_second'] / capacity:.0%})",
        ", ".join(flooded["failed"]),
    ]


def flood(model: Path, length: int) -> list[str]:
    with LocalServer(f"model={model}") as server:
        closed = (
            f"--length={length}",
            "--seconds=10",
            f"--concurrency={64 if length < 999 else 4}",
        )
        before = offer(server.grpc, *closed)["net_per_second"]
        watcher = Watcher(server)
        watcher.start()
        flooded = offer(
            server.grpc, f"--length={length}", f"--seconds={SECONDS}", f"--rate={10 * before}"
        )
        watcher.done.set()
        watcher.join()
        capacity = (before + offer(server.grpc, *closed)["net_per_second"]) / 2
    during = watcher.resident_bytes[
        : int(len(watcher.resident_bytes) * SECONDS / flooded["seconds"])
    ]
    return [
        *rates(capacity, flooded),
        ", ".join(f"{third.max() / 1e6:.0f}" for third in np.array_split(during, 3)) + " MB",
        f"{max(watcher.probe_seconds) * 1e3:.0f} ms",
    ]


def flood_with_deadlines(model: Path, sequences: int) -> list[str]:
    """A call fails if its reply misses the deadline, so every success arrived in time."""
    request = ("--length=16", f"--sequences={sequences}", "--reduce=mean")
    closed = (*request, "--seconds=10", f"--concurrency={max(64 // sequences, 4)}")
    with LocalServer(f"model={model}") as server:
        before = offer(server.grpc, *closed)["net_per_second"]
        flooded = offer(
            server.grpc,
            *request,
            f"--seconds={SECONDS}",
            f"--rate={10 * before}",
            f"--timeout={DEADLINE_SECONDS}",
        )
        capacity = (before + offer(server.grpc, *closed)["net_per_second"]) / 2
    return rates(capacity, flooded)


def measure_goodput(minilm: Path) -> str:
    labels = [
        "Capacity",
        "Offered",
        "In time",
        "With the client's CPU time set aside",
        "The rest got",
    ]
    columns = (flood_with_deadlines(minilm, 32), flood_with_deadlines(minilm, 1))
    rows = [[label, *cells] for label, *cells in zip(labels, *columns, strict=True)]
    heading = [f"MiniLM, deadline of {DEADLINE_SECONDS} s", "32 sequences to a request", "One"]
    return table([heading, *rows])


def measure_overload(minilm: Path, folder: Path) -> str:
    labels = [
        "Capacity",
        "Offered",
        "Answered",
        "With the client's CPU time set aside",
        "The rest got",
        "Memory, by thirds",
        "Slowest probe",
    ]
    columns = (flood(minilm, 16), flood(save_wide_model(folder / "wide.onnx"), 8192))
    rows = [[label, *cells] for label, *cells in zip(labels, *columns, strict=True)]
    heading = ["", "MiniLM, 16 tokens", "32 MiB requests"]
    return f"{table([heading, *rows])}\n\n{measure_goodput(minilm)}"
