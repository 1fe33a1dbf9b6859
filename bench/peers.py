"""The peers' side of a benchmark: one measurement in a process of its own, printed as JSON.

    python -m bench.peers PEER MODE WORKLOAD MODEL ANSWERS

ANSWERS is as for bench/native/driver.cc.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models.networks import Feed
from bench.workloads import WORKLOADS, Workload

Infer = Callable[[Feed], NDArray[np.float32]]

CORES = len(os.sched_getaffinity(0))
IN_FLIGHT = 64
KEPT_ANSWERS = 32
CUDA = "CUDAExecutionProvider"

os.environ["CI"] = "true"  # Turns OpenVINO's telemetry off.


@dataclass(frozen=True)
class Mode:
    workers: int  # They divide the cores among them.
    batch: int


MODES = {
    "one at a time": Mode(workers=1, batch=1),
    "a worker per core": Mode(workers=CORES, batch=1),
    "sorted batches": Mode(workers=1, batch=8),
    "sorted batches per core": Mode(workers=CORES, batch=8),
}


def load_onnx_runtime(
    model: str, mode: Mode, fixed_size: bool, gpu: bool = False
) -> tuple[Infer, float]:
    import onnxruntime

    start = time.perf_counter()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // mode.workers
    if fixed_size:
        options.add_free_dimension_override_by_name("batch", mode.batch)
    provider = (CUDA, {"use_tf32": 0}) if gpu else ("CPUExecutionProvider", {})
    session = onnxruntime.InferenceSession(model, options, providers=[provider])
    if session.get_providers()[0] != provider[0]:
        raise SystemExit(f"ONNX Runtime could not start its {provider[0]}")
    return lambda feed: session.run(None, feed)[0], time.perf_counter() - start


def load_openvino(
    model: str, mode: Mode, fixed_size: bool, gpu: bool = False
) -> tuple[Infer, float]:
    import openvino

    start = time.perf_counter()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": mode.workers}
    if not gpu:
        settings |= {"INFERENCE_NUM_THREADS": CORES, "ENABLE_HYPER_THREADING": True}
    core = openvino.Core()
    graph = core.read_model(model)
    if fixed_size:
        graph.reshape([mode.batch, *list(graph.input().partial_shape)[1:]])
    compiled = core.compile_model(graph, "GPU" if gpu else "CPU", settings)
    idle: SimpleQueue[Any] = SimpleQueue()
    for _ in range(mode.workers):
        idle.put(compiled.create_infer_request())

    def infer(feed: Feed) -> Any:
        request = idle.get()
        output = request.infer(feed, share_inputs=True)[0]
        idle.put(request)
        return output

    return infer, time.perf_counter() - start


PEERS = {"ONNX Runtime": load_onnx_runtime, "OpenVINO": load_openvino}


def rivals() -> list[str]:
    """The peers that a ratio is to. ONNX Runtime has no switch that holds it to an older CPU."""
    return ["OpenVINO"] if "ONEDNN_MAX_CPU_ISA" in os.environ else list(PEERS)


def form_batches(lengths: list[int], size: int) -> list[list[int]]:
    """Indices of sequences, sorted by length among those in flight together."""
    if size == 1:
        return [[index] for index in range(len(lengths))]
    batches = []
    for first in range(0, len(lengths), IN_FLIGHT):
        window = range(first, min(first + IN_FLIGHT, len(lengths)))
        order = sorted(window, key=lambda index: -lengths[index])
        batches += [order[at : at + size] for at in range(0, len(order), size)]
    return batches


def measure(
    load: Callable[[str, Mode, bool], tuple[Infer, float]],
    mode: Mode,
    workload: Workload,
    requests: list[Feed],
    model: str,
) -> tuple[dict[str, Any], bytes]:
    """The fields of a track.Lap, and the first answers."""
    lengths = workload.lengths()
    batches = form_batches(lengths, mode.batch)
    # Padding happens before the clock starts, in the peer's favour.
    feeds = [workload.network.batch([requests[index] for index in batch]) for batch in batches]
    batches *= workload.passes
    feeds *= workload.passes
    infer, load_seconds = load(model, mode, workload.network.fixed_size)
    answers = {}

    def run(batch: list[int], feed: Feed) -> float:
        start = time.perf_counter()
        output = infer(feed)
        latency = time.perf_counter() - start
        for index, steps in zip(batch, output, strict=True):
            if index < KEPT_ANSWERS:
                answers[index] = workload.network.answer(steps, lengths[index]).tobytes()
        return latency

    with ThreadPoolExecutor(mode.workers) as workers:
        list(workers.map(run, batches[: len(batches) // 4], feeds))  # To warm up.
        start = time.perf_counter()
        latencies = list(workers.map(run, batches, feeds))
        seconds = time.perf_counter() - start

    latency = statistics.median(latencies)
    lap = {"seconds": seconds, "median_latency": latency, "load_seconds": load_seconds}
    return lap, b"".join(answers[index] for index in sorted(answers))


def main(peer: str, mode_name: str, workload_name: str, model: str, answers_file: str) -> None:
    workload = WORKLOADS[workload_name]
    lap, answers = measure(PEERS[peer], MODES[mode_name], workload, workload.feeds(), model)
    Path(answers_file).write_bytes(answers)
    print(json.dumps(lap))


if __name__ == "__main__":
    main(*sys.argv[1:])
