"""Runs one contender at a time on one workload, and checks its answers."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np
from numpy.typing import NDArray
from ragtime_client._requests import encode_request

from bench.peers import MODES
from bench.workloads import Workload
from examples.local_server import BIN, LocalServer

# How far a narrower precision may move an answer, as a share of the output's range.
TOLERANCES = {"bf16": 0.05, "fp16": 0.05, "int8": 0.1}
PEER_SECONDS = (40, 40, 180)  # For each try.


@dataclass(frozen=True)
class Lap:
    seconds: float
    median_latency: float
    cpu_seconds: float = 0
    """Of the process that made the requests."""
    load_seconds: float = 0
    weight_bytes: int = 0
    mode: str = ""


def _output_of(*command: str | Path, seconds: float = 900) -> str:
    return subprocess.check_output(command, text=True, timeout=seconds)


def measure_peak() -> dict[str, Any]:
    """The "flops" of a register-only loop on all "threads", its "isa", and if that has "bf16"."""
    peak: dict[str, Any] = json.loads(_output_of(BIN / "ragtime-bench", "peak"))
    return peak


def read_metric(server: LocalServer, name: str) -> float:
    """The sum over all labels."""
    with build_opener(ProxyHandler({})).open(f"http://{server.metrics}/metrics") as page:
        text = page.read().decode()
    return sum(map(float, re.findall(rf"^{name}\b.* (\S+)$", text, re.MULTILINE)))


class Track:
    def __init__(self, workload: Workload, folder: Path, settings: list[str]) -> None:
        self.workload = workload
        self.worst_error = 0.0
        """The largest difference from the first contender's answers, as a share of their range."""
        self.changed_by_padding: set[str] = set()
        """The peers whose padded batches give other answers. Their times count all the same."""
        self.model = workload.network.file(folder)
        self._fp32_settings = [*workload.network.settings, *settings]
        narrowing = [] if workload.precision == "fp32" else [f"precision={workload.precision}"]
        self.settings = [*self._fp32_settings, *narrowing]
        self._tolerance = TOLERANCES.get(workload.precision, workload.network.tolerance)
        self._sequences = folder / "sequences"
        self._answers = folder / "answers"
        self._first_answers: NDArray[np.float32] | None = None
        feeds = workload.feeds()
        inputs = {name: [feed[name] for feed in feeds] for name in feeds[0]}
        self._sequences.write_bytes(encode_request("", "", 0, inputs, []).SerializeToString())

    def engine(self) -> Lap:
        return self._lap(self._drive("engine", self.model, *self.settings))

    def engine_on(self, device: str, precision: str) -> Lap:
        settings = *self._fp32_settings, f"device={device}", f"precision={precision}"
        return self._lap(self._drive("engine", self.model, *settings), TOLERANCES.get(precision))

    def start_server(
        self, *flags: str, in_fp32: bool = False, env: dict[str, str] | None = None
    ) -> LocalServer:
        name = self.workload.network.name
        settings = self._fp32_settings if in_fp32 else self.settings
        return LocalServer(
            f"{name}={self.model}", *(f"--set={name}.{each}" for each in settings), *flags, env=env
        )

    def server(self, server: LocalServer) -> Lap:
        return self._lap(self._drive("server", f"{server.grpc}/{self.workload.network.name}"))

    def peer(self, peer: str, mode: str) -> Lap:
        task = (peer, mode, self.workload.name, self.model, self._answers)
        command = (sys.executable, "-m", "bench.peers", *task)
        for seconds in PEER_SECONDS:
            with suppress(subprocess.TimeoutExpired):  # OpenVINO hangs now and then.
                report = _output_of(*command, seconds=seconds)
                break
        else:
            raise SystemExit(f"{peer} ({mode}) does not finish")
        if (error := self._error()) <= self._tolerance:
            if MODES[mode].batch == 1:
                self.worst_error = max(self.worst_error, error)
        elif MODES[mode].batch > 1:
            self.changed_by_padding.add(peer)
        else:  # As OpenVINO's two streams sometimes are on ViT. The time counts all the same.
            print(f"{peer} ({mode}) is off by {error:.1e} of the range", file=sys.stderr)
        return Lap(**json.loads(report))

    def gpu_peer(self, peer: str, exact: bool) -> Lap:
        task = (peer, self.workload.name, self.model, self._answers)
        report = _output_of(sys.executable, "-m", "bench.gpu_peers", *task)
        return self._lap(report, None if exact else TOLERANCES["fp16"])

    def profile(self) -> str:
        return self._drive("profile", self.model, *self.settings).partition("\n")[2]

    def _drive(self, command: str, target: str | Path, *settings: str) -> str:
        workload = self.workload
        load = (self._sequences, str(workload.passes), str(workload.in_flight), self._answers)
        return _output_of(BIN / "ragtime-bench", command, target, *load, *settings)

    def _error(self) -> float:
        answers = np.fromfile(self._answers, np.float32)
        self._answers.unlink()
        if self._first_answers is None:
            self._first_answers = answers
        return float(np.abs(answers - self._first_answers).max() / np.ptp(self._first_answers))

    def _lap(self, report: str, tolerance: float | None = None) -> Lap:
        error = self._error()
        if not error <= (tolerance or self._tolerance):
            raise SystemExit(f"{self.workload.name}: answers differ by {error:.1e} of their range")
        self.worst_error = max(self.worst_error, error)
        return Lap(**json.loads(report))
