"""Ragtime on an OpenCL device, beside its own CPU path and the peers that can use a GPU."""

from collections.abc import Callable
from functools import partial
from statistics import median, mode

from bench import report
from bench.gpu_peers import INEXACT_PEERS, usable_peers
from bench.track import Lap, Track


def measure_device(track: Track, device: str, rounds: int) -> str:
    ours = f"Ragtime on {device}, FP32"
    contenders: dict[str, Callable[[], Lap]] = {
        "Ragtime on the CPU": track.engine,
        ours: partial(track.engine_on, device, "fp32"),
        f"Ragtime on {device}, FP16": partial(track.engine_on, device, "fp16"),
    }
    for peer in usable_peers():
        contenders[peer] = partial(track.gpu_peer, peer, exact=peer not in INEXACT_PEERS)
    laps: dict[str, list[Lap]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            laps[name].append(run())

    workload = track.workload
    rows = [[workload.name, f"{workload.network.unit}/s", "Our FP32 over this", "Quickest mode"]]
    for name, theirs in laps.items():
        rate = workload.passes * workload.steps() / median(lap.seconds for lap in theirs)
        ratios = [
            their.seconds / our.seconds for their, our in zip(theirs, laps[ours], strict=True)
        ]
        quickest = mode(lap.mode for lap in theirs)
        rows.append([name, f"{rate:,.0f}", report.spread(ratios, "{:.2f}x"), quickest])
    return report.table(rows)
