"""Races a forest of 500 trees over gRPC against ONNX Runtime in process."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tritonclient.grpc as triton
from ragtime_client._requests import encode_request
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

from bench import report
from bench.peers import CORES, IN_FLIGHT
from examples.local_server import BIN, LocalServer

ROWS = 10_000
FEATURES = 28


def save_forest(path: Path) -> Any:
    """Returns rows that the forest has not seen."""
    x = np.random.default_rng(0).standard_normal((2 * ROWS, FEATURES), np.float32)
    y = np.sin(x[:ROWS]).sum(axis=1) + x[:ROWS, 0] * x[:ROWS, 1]
    forest = RandomForestRegressor(
        500, max_depth=10, max_features="sqrt", n_jobs=-1, random_state=0
    )
    onnx.save(to_onnx(forest.fit(x[:ROWS], y), x[:1]), path)
    return x[ROWS:]


def peer_seconds(path: Path, batches: list[Any]) -> float:
    """Returns the time of the better of two modes: one worker on all cores, or a worker on each."""
    times = []
    for workers in (1, CORES):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES // workers
        session = onnxruntime.InferenceSession(path, options)

        def run(share: list[Any], session: Any = session) -> None:
            for batch in share:
                session.run(None, {"X": batch})

        run(batches[:100])
        with ThreadPoolExecutor(workers) as pool:
            start = time.perf_counter()
            list(pool.map(run, [batches[index::workers] for index in range(workers)]))
            times.append(time.perf_counter() - start)
    return min(times)


def single_rows_seconds(server: LocalServer, folder: Path) -> float:
    """As in the other races, the load generator's share of the cores is taken out."""
    passes = 3
    command = [
        BIN / "ragtime-bench",
        "server",
        f"{server.grpc}/m",
        folder / "rows",
        passes,
        IN_FLIGHT,
        folder / "answers",
    ]
    lap = json.loads(subprocess.check_output(list(map(str, command))))
    return float(lap["seconds"] - lap["cpu_seconds"] / CORES) / passes


def measure_forest(folder: Path, rounds: int) -> str:
    x = save_forest(path := folder / "forest.onnx")
    (folder / "rows").write_bytes(encode_request("m", "", 0, {"X": x}, []).SerializeToString())
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"X": x})
    whole = triton.InferInput("X", x.shape, "FP32").set_data_from_numpy(x)
    with LocalServer(f"m={path}") as server, triton.InferenceServerClient(server.grpc) as client:

        def whole_seconds() -> float:
            start = time.perf_counter()
            result = client.infer("m", [whole])
            seconds = time.perf_counter() - start
            np.testing.assert_allclose(result.as_numpy("variable"), expected, atol=1e-4)
            return seconds

        whole_seconds()
        laps = {
            f"Single rows, {IN_FLIGHT} in flight": [
                (single_rows_seconds(server, folder), peer_seconds(path, list(x[:, None])))
                for _ in range(rounds)
            ],
            f"One request of {ROWS:,} rows": [
                (whole_seconds(), peer_seconds(path, [x])) for _ in range(rounds)
            ],
        }
    rows = [["", "Ragtime", "ONNX Runtime", "Ratio"]]
    for name, pairs in laps.items():
        speeds = [f"{ROWS / median(times):,.0f} rows/s" for times in zip(*pairs, strict=True)]
        rows.append(
            [name, *speeds, report.spread([theirs / ours for ours, theirs in pairs], "{:.2f}x")]
        )
    return report.table(rows)
