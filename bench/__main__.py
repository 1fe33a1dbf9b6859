"""Races Ragtime against ONNX Runtime and OpenVINO. Nothing else should run meanwhile."""

import argparse
import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench import report
from bench.device import measure_device
from bench.latency import measure_latency
from bench.overload import measure_overload
from bench.race import run_race
from bench.scaling import measure_cores, measure_sizes
from bench.track import Track, measure_peak
from bench.workloads import ON_A_DEVICE, OPTIONAL, WORKLOADS, Workload
from examples.local_server import LocalServer
from examples.minilm import fetch_model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5, help="paired runs (default: 5)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the results")
    parser.add_argument("--avx2", action="store_true", help="hold Ragtime and OpenVINO to AVX2")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--latency", action="store_true", help="only show latency against load")
    what.add_argument("--profile", action="store_true", help="only show Ragtime's time by node")
    what.add_argument("--scaling", action="store_true", help="only vary rows, requests and cores")
    what.add_argument("--overload", action="store_true", help="only offer 10x the capacity")
    what.add_argument("--device", metavar="opencl[:N]", help="only race on this device")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {unknown.pop()!r}; try {', '.join(WORKLOADS)}")
    if arguments.device and not set(arguments.workloads) <= ON_A_DEVICE.keys():
        parser.error(f"--device takes the workloads {', '.join(ON_A_DEVICE)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main(arguments: argparse.Namespace, folder: Path) -> None:
    if arguments.avx2:  # ONNX Runtime has no such switch.
        os.environ.update(RAGTIME_ISA="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    machine = measure_peak()
    possible = [name for name, each in WORKLOADS.items() if machine["bf16"] or not each.bfloats]
    if lacking := set(arguments.workloads) - set(possible):
        raise SystemExit(f"{lacking.pop()} needs BF16 instructions, which this CPU lacks")
    usual = [name for name in possible if name not in OPTIONAL]
    workloads = [WORKLOADS[name] for name in arguments.workloads or usual]

    def track_for(workload: Workload) -> Track:
        return Track(workload, folder, arguments.set)

    if arguments.overload:
        print(measure_overload(fetch_model(), folder))
        return
    if arguments.scaling:
        print(measure_sizes(track_for, arguments.rounds))
        print(measure_cores(track_for, arguments.rounds))
        return
    if arguments.latency:
        print(measure_latency(folder, arguments.rounds, arguments.chart))
        return
    if arguments.device:
        for name in arguments.workloads or ("text-short", "mobilenet", "resnet"):
            print(measure_device(track_for(ON_A_DEVICE[name]), arguments.device, arguments.rounds))
        return
    if arguments.profile:
        for workload in workloads:
            print(f"{workload.name}\n{track_for(workload).profile()}")
        return

    races = []
    for track in map(track_for, workloads):
        name = track.workload.network.name
        settings = [f"--set={name}.{setting}" for setting in track.settings]
        with LocalServer(f"{name}={track.model}", *settings) as server:
            races.append(run_race(track, server, arguments.rounds))
    peak = median(peak for race in races for peak in race.peaks)
    print(
        f"{machine['threads']} threads, {machine['isa']}, peak {peak / 1e9:.0f} GFLOP/s; "
        f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}; "
        f"medians of {arguments.rounds} rounds\n\n{report.summarise(races)}"
    )
    if arguments.chart:
        report.draw(races, arguments.chart)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(parse_arguments(), Path(scratch))
