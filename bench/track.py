"""Runs one contender at a time on one workload, and checks its answers."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads import Workload
from examples.local_server import BIN

TOLERANCE = 1e-4  # Of the output's range.


@dataclass(frozen=True)
class Lap:
    seconds: float
    median_latency: float
    cpu_seconds: float = 0
    load_seconds: float = 0
    weight_bytes: int = 0


def _output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, timeout=600)


def measure_peak() -> dict[str, Any]:
    """The "flops" of a register-only loop on all "threads", and its "isa"."""
    peak: dict[str, Any] = json.loads(_output_of(BIN / "ragtime-bench", "peak"))
    return peak


class Track:
    def __init__(self, workload: Workload, model: Path, folder: Path, settings: list[str]) -> None:
        self.workload = workload
        self.worst_error = 0.0
        """The largest difference from the first contender's answers, as a share of their range."""
        self._model = model
        self._settings = settings
        self._sequences = folder / "sequences"
        self._answers = folder / "answers"
        self._first_answers: NDArray[np.float32] | None = None
        lines = (" ".join(map(str, ids)) + "\n" for ids in workload.sequences())
        self._sequences.write_text("".join(lines))

    def engine(self) -> Lap:
        return self._lap(self._drive("engine", self._model, *self._settings))

    def server(self, address: str, name: str) -> Lap:
        return self._lap(self._drive("server", f"{address}/{name}"))

    def peer(self, peer: str, mode: str) -> Lap:
        files = (self._model, self._sequences, self._answers)
        return self._lap(_output_of(sys.executable, "-m", "bench.peers", peer, mode, *files))

    def profile(self) -> str:
        return self._drive("profile", self._model, *self._settings).partition("\n")[2]

    def _drive(self, command: str, target: str | Path, *settings: str) -> str:
        load = (self._sequences, str(self.workload.in_flight), self._answers)
        return _output_of(BIN / "ragtime-bench", command, target, *load, *settings)

    def _lap(self, report: str) -> Lap:
        answers = np.fromfile(self._answers, np.float32)
        self._answers.unlink()
        if self._first_answers is None:
            self._first_answers = answers
        error = float(np.abs(answers - self._first_answers).max() / np.ptp(self._first_answers))
        if not error <= TOLERANCE:
            raise SystemExit(f"{self.workload.name}: answers differ by {error:.1e} of their range")
        self.worst_error = max(self.worst_error, error)
        return Lap(**json.loads(report))
