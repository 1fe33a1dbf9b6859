"""Races Ragtime against ONNX Runtime and OpenVINO. Nothing else should run meanwhile."""

import argparse
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench import report
from bench.accuracy import measure_accuracy
from bench.device import measure_device
from bench.forest import measure_forest
from bench.generate.race import WEIGHTS, race_generation
from bench.gradients import measure_gradients
from bench.latency import measure_latency
from bench.live import measure_live
from bench.lone import race_lone, summarise_lone
from bench.models.lone import LONE_MODELS
from bench.overload import measure_overload
from bench.race import run_race
from bench.scaling import measure_cores, measure_sizes
from bench.sparse import measure_sparse
from bench.text_http import race_text_http
from bench.threads import measure_threads
from bench.track import Track, measure_peak
from bench.workloads import ON_A_DEVICE, OPTIONAL, WORKLOADS, Workload
from examples.local_server import BIN
from examples.minilm import fetch_model

# The names that choose all the models of the `lone` workload, or one of them.
LONE = {"lone": list(LONE_MODELS.values())} | {
    f"lone:{name}": [model] for name, model in LONE_MODELS.items()
}
GENERATE = {"generate": WEIGHTS} | {f"generate:{weights}": (weights,) for weights in WEIGHTS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    known = [*WORKLOADS, "text-http", *GENERATE, *LONE]
    names = ", ".join(known)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=names)
    parser.add_argument("--rounds", type=int, default=5, help="paired runs (default: 5)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the results")
    parser.add_argument("--avx2", action="store_true", help="hold the contenders to AVX2")
    parser.add_argument("--no-amx", action="store_true", help="hold them to AVX-512")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--latency", action="store_true", help="only show latency against load")
    what.add_argument("--live", action="store_true", help="only count live streams of speech")
    what.add_argument("--gradients", action="store_true", help="only time gradients")
    what.add_argument("--sparse", action="store_true", help="only time sparse inputs")
    what.add_argument("--forest", action="store_true", help="only race a forest of 500 trees")
    what.add_argument("--profile", action="store_true", help="only show Ragtime's time by node")
    what.add_argument("--scaling", action="store_true", help="only vary rows, requests and cores")
    what.add_argument("--threads", action="store_true", help="only count wake-ups and locks")
    what.add_argument("--overload", action="store_true", help="only offer 10x the capacity")
    what.add_argument("--accuracy", action="store_true", help="only compare int8 with FP32")
    what.add_argument("--device", metavar="opencl[:N]", help="only race on this device")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(known):
        parser.error(f"there is no workload {unknown.pop()!r}; try {names}")
    arguments.lone = [model for name in arguments.workloads for model in LONE.get(name, [])]
    arguments.generate = [each for name in arguments.workloads for each in GENERATE.get(name, ())]
    arguments.text_http = "text-http" in arguments.workloads
    arguments.workloads = [name for name in arguments.workloads if name in WORKLOADS]
    special = "latency live gradients sparse forest profile scaling overload accuracy device chart"
    if (arguments.lone or arguments.text_http or arguments.generate) and (
        flags := [name for name in special.split() if getattr(arguments, name)]
    ):
        parser.error(f"--{flags[0]} does not apply to lone, text-http or generate")
    if arguments.device and not set(arguments.workloads) <= ON_A_DEVICE.keys():
        parser.error(f"--device takes the workloads {', '.join(ON_A_DEVICE)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def restart_as_on(cpu: str) -> None:
    """ONNX Runtime has no switch for its kernels, so every process is told of an older CPU."""
    library = str(BIN / "ragtime-older-cpu.so")
    environment = os.environ | {"LD_PRELOAD": library, "RAGTIME_BENCH_CPU": cpu}
    if environment != os.environ:
        os.execve(sys.executable, sys.orig_argv, environment)


def main(arguments: argparse.Namespace, folder: Path) -> None:
    machine = measure_peak()
    possible = [
        name for name, each in WORKLOADS.items() if machine["bf16"] or each.precision != "bf16"
    ]
    if lacking := set(arguments.workloads) - set(possible):
        raise SystemExit(f"{lacking.pop()} needs BF16 instructions, which this CPU lacks")
    if arguments.lone:
        lone = [race_lone(model, arguments.set, arguments.rounds) for model in arguments.lone]
        print(
            f"{machine['threads']} threads, {machine['isa']}; "
            f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}; "
            f"medians of {arguments.rounds} rounds\n\n{summarise_lone(lone)}"
        )
    if arguments.text_http:
        print(race_text_http(folder, arguments.rounds))
    if arguments.generate:
        print(race_generation(arguments.generate, folder, arguments.rounds))
    if (arguments.lone or arguments.text_http or arguments.generate) and not arguments.workloads:
        return
    usual = [name for name in possible if name not in OPTIONAL]
    workloads = [WORKLOADS[name] for name in arguments.workloads or usual]

    def track_for(workload: Workload) -> Track:
        return Track(workload, folder, arguments.set)

    if arguments.accuracy:
        print(measure_accuracy())
        return
    if arguments.overload:
        print(measure_overload(fetch_model(), folder))
        return
    if arguments.scaling:
        print(measure_sizes(track_for, arguments.rounds))
        print(measure_cores(track_for, arguments.rounds))
        return
    if arguments.threads:
        print(measure_threads(track_for, arguments.rounds))
        return
    if arguments.live:
        print(measure_live(folder, arguments.rounds))
        return
    if arguments.gradients:
        print(measure_gradients(folder, arguments.rounds))
        return
    if arguments.forest:
        print(measure_forest(folder, arguments.rounds))
        return
    if arguments.sparse:
        print(measure_sparse(folder, arguments.rounds))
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

    races = [run_race(track_for(workload), arguments.rounds) for workload in workloads]
    peak = median(peak for race in races for peak in race.peaks)
    print(
        f"{machine['threads']} threads, {machine['isa']}, peak {peak / 1e9:.0f} GFLOP/s; "
        f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}; "
        f"medians of {arguments.rounds} rounds\n\n{report.summarise(races)}"
    )
    if arguments.chart:
        report.draw(races, arguments.chart)


if __name__ == "__main__":
    parsed = parse_arguments()
    if parsed.avx2 and "cpuid_fault" not in Path("/proc/cpuinfo").read_text().split():
        print("On this CPU, ONNX Runtime cannot be held to AVX2, so the ratios are to OpenVINO.")
        os.environ.update(RAGTIME_ISA="avx2", RAGTIME_NO_AVX_VNNI="1", ONEDNN_MAX_CPU_ISA="AVX2")
    elif parsed.avx2 or parsed.no_amx:
        restart_as_on("avx2" if parsed.avx2 else "avx512")
    with tempfile.TemporaryDirectory() as scratch:
        main(parsed, Path(scratch))
