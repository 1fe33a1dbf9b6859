"""The peers' side of a race on a GPU: one peer's quickest mode, printed as JSON.

    python -m bench.gpu_peers PEER WORKLOAD MODEL ANSWERS

A peer takes seconds to start on a GPU, so one process tries all the modes.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx

from bench.models.networks import Feed
from bench.peers import CUDA, Infer, Mode, load_onnx_runtime, load_openvino, measure
from bench.workloads import ON_A_DEVICE

Load = Callable[[str, Mode, bool], tuple[Infer, float]]

# Each mode has 64 requests in flight, as Ragtime does.
MODES = {
    "batches of 64": Mode(workers=1, batch=64),
    "2 workers, sorted batches of 32": Mode(workers=2, batch=32),
    "4 workers, sorted batches of 16": Mode(workers=4, batch=16),
}


def load_pytorch(
    model: str, mode: Mode, fixed_size: bool, tf32: bool, channels_last: bool = False
) -> tuple[Infer, float]:
    """Eager PyTorch, with a CUDA stream for each worker. By default, only cuDNN uses TF32."""
    import torch

    from bench import pytorch

    start = time.perf_counter()
    torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = fixed_size
    graph = onnx.load(model).graph
    if fixed_size:
        forward = pytorch.classifier(graph, "cuda", channels_last)
    else:
        forward = pytorch.bert(graph, "cuda")
    torch.cuda.synchronize()
    worker = threading.local()

    def infer(feed: Feed) -> Any:
        if not hasattr(worker, "stream"):
            worker.stream = torch.Stream("cuda")
        with torch.inference_mode(), worker.stream:
            inputs = {name: torch.from_numpy(array).cuda() for name, array in feed.items()}
            return forward(inputs).cpu().numpy()

    return infer, time.perf_counter() - start


PEERS: dict[str, Load] = {
    "PyTorch, FP32": partial(load_pytorch, tf32=False),
    "PyTorch, its default": partial(load_pytorch, tf32=True),
    "ONNX Runtime, FP32": partial(load_onnx_runtime, gpu=True),
    "OpenVINO, FP32": partial(load_openvino, gpu=True),
}
INEXACT_PEERS = {"PyTorch, its default"}  # TF32 keeps as many digits as FP16.


def usable_peers() -> list[str]:
    """The peers that are installed, and find a GPU."""
    usable = []
    if find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            usable += ["PyTorch, FP32", "PyTorch, its default"]
    if find_spec("onnxruntime"):
        import onnxruntime

        if CUDA in onnxruntime.get_available_providers():
            usable.append("ONNX Runtime, FP32")
    if find_spec("openvino"):
        import openvino

        if any(device.startswith("GPU") for device in openvino.Core().available_devices):
            usable.append("OpenVINO, FP32")
    return usable


def main(peer: str, workload_name: str, model: str, answers_file: str) -> None:
    workload = ON_A_DEVICE[workload_name]
    loads = {"": PEERS[peer]}
    if peer.startswith("PyTorch") and workload.network.fixed_size:
        loads[", channels last"] = partial(PEERS[peer], channels_last=True)  # type: ignore[call-arg]
    requests = workload.feeds()
    laps = []
    for layout, load in loads.items():
        for name, mode in MODES.items():
            lap, answers = measure(load, mode, workload, requests, model)
            laps.append((lap | {"mode": name + layout}, answers))
    lap, answers = min(laps, key=lambda each: each[0]["seconds"])
    Path(answers_file).write_bytes(answers)
    print(json.dumps(lap))


if __name__ == "__main__":
    main(*sys.argv[1:])
