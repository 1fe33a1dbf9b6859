"""Ragtime on an OpenCL device, beside its own CPU path and the peers that can use a GPU."""

from collections.abc import Callable
from functools import partial
from statistics import median

from bench import report
from bench.peers import MODES, usable_gpu_peers
from bench.track import Lap, Track


def measure_device(track: Track, device: str, rounds: int) -> str:
    contenders: dict[str, Callable[[], Lap]] = {
        "Ragtime on the CPU": track.engine,
        f"Ragtime on {device}, FP32": partial(track.engine_on, device, "fp32"),
        f"Ragtime on {device}, FP16": partial(track.engine_on, device, "fp16"),
    }
    for peer in usable_gpu_peers():
        contenders |= {f"{peer}, FP32, {mode}": partial(track.peer, peer, mode) for mode in MODES}
    laps = [[run().seconds for run in contenders.values()] for _ in range(rounds)]

    workload = track.workload
    rows = [[workload.name, f"{workload.network.unit}/s", "Over our CPU path"]]
    for index, name in enumerate(contenders):
        rate = workload.steps() / median(lap[index] for lap in laps)
        rows.append(
            [name, f"{rate:,.0f}", report.spread([lap[0] / lap[index] for lap in laps], "{:.2f}x")]
        )
    return report.table(rows)
