"""Shows that a sparse product costs in proportion to the values, and not to the columns."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from ragtime_client import Client
from scipy import sparse

from bench import report
from bench.live import cpu_seconds
from examples.local_server import LocalServer

OUTPUTS = 64
STEPS = 16
WIDTHS = (10_000, 1_000_000)
VALUES = (160, 1_600, 16_000, 160_000)
MOST_GROWTH = 3  # For a hundred times the columns, whose weights no longer fit in the cache.


def save_model(path: Path, weights: Any) -> Path:
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", "t", len(weights)])
    node = helper.make_node("MatMul", ["x", "weights"], ["y"])
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph(
        [node], "m", [x], outputs, [numpy_helper.from_array(weights, "weights")]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def cost(
    server: LocalServer, client: Client, requests: list[Any], rounds: int
) -> tuple[float, int]:
    """Returns the server's CPU time for one, and how far they raise its peak memory."""
    resident = server.memory("VmRSS")
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # This resets the peak.
    times = []
    for _ in range(rounds):
        before = cpu_seconds(server)
        for each in requests:
            client.predict("m", [each])
        times.append((cpu_seconds(server) - before) / len(requests))
    return median(times), max(server.memory("VmHWM") - resident, 0)


def measure_width(folder: Path, width: int, rounds: int) -> list[tuple[float, int]]:
    random = np.random.default_rng(0)
    weights = random.standard_normal((width, OUTPUTS), np.float32)

    def draw(count: int) -> Any:
        places = random.integers(STEPS, size=count), random.integers(width, size=count)
        return sparse.csr_array((random.random(count, np.float32), places), (STEPS, width))

    path = save_model(folder / "sparse.onnx", weights)
    # With one thread, none spins while it waits to help.
    with LocalServer(f"m={path}", "--threads=1") as server, Client(server.grpc) as client:
        x = draw(1000)
        np.testing.assert_allclose(client.predict("m", [x])["y"].values[0], x @ weights, atol=1e-4)
        sets = [[draw(count) for _ in range(20)] for count in VALUES] + [[x.toarray()] * 5]
        return [cost(server, client, requests, rounds) for requests in sets]


def measure_sparse(folder: Path, rounds: int) -> str:
    narrow, wide = (measure_width(folder, width, rounds) for width in WIDTHS)
    rows = [["Values sent", *(f"{width:,} columns" for width in WIDTHS)]]
    for name, *costs in zip(
        [*(f"{count:,}" for count in VALUES), "all"], narrow, wide, strict=True
    ):
        rows.append([name, *(f"{time * 1e3:.2f} ms, {size / 1e6:.1f} MB" for time, size in costs)])
    table = report.table(rows)
    if any(a[0] > MOST_GROWTH * b[0] for a, b in zip(wide[:-1], narrow, strict=False)):
        raise SystemExit(f"{table}\nThe time grows with the columns.")
    return table
