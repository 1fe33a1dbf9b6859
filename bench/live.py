"""How many live streams of Silero VAD a server holds, and what idle sequences cost."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from ragtime_client import Client

from bench import report, thin_vad
from bench.peers import CORES
from bench.track import read_metric
from examples import vad
from examples.local_server import BIN, LocalServer

MOST_P99_MS = 32  # A later answer would delay the stream's next chunk.
CHUNKS = 125  # Of each stream in a trial, which thus takes four seconds.
IDLE_SEQUENCES = 10_000
IDLE_SECONDS = 20
STATE_BYTES = 2 * 128 * 4


@dataclass(frozen=True)
class Contender:
    addresses: list[str]
    holder: str
    """Who holds the state: "server" or "client"."""
    recording: Path

    def trial(self, streams: int) -> dict[str, Any]:
        load = [self.recording, str(streams), str(CHUNKS), self.holder]
        command = [BIN / "ragtime-bench", "live", ",".join(self.addresses), *load]
        result: dict[str, Any] = json.loads(subprocess.check_output(list(map(str, command))))
        return result

    def holds(self, streams: int) -> bool:
        return bool(self.trial(streams)["p99_ms"] < MOST_P99_MS)

    def most_streams(self) -> int:
        """Doubles the streams until they are too many, and then bisects to within 5%."""
        held, too_many = 0, 64
        while self.holds(too_many):
            held, too_many = too_many, 2 * too_many
        while too_many - held > max(held // 20, 1):
            middle = (held + too_many) // 2
            held, too_many = (middle, too_many) if self.holds(middle) else (held, middle)
        return held


def start_thin_server(stack: ExitStack) -> str:
    command = [sys.executable, "-m", "bench.thin_vad"]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(process.kill)
    return next(iter(process.stdout or ())).strip()


def streams_without_a_server() -> float:
    """What ONNX Runtime could hold, chunk by chunk, if serving and sending cost nothing."""
    session, calls = thin_vad.load(), 5000
    feed = {
        "input": np.zeros((1, vad.CONTEXT + vad.CHUNK), np.float32),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(vad.RATE),
    }
    start = time.perf_counter()
    for _ in range(calls):
        session.run(None, feed)
    return CORES * vad.SECONDS_PER_CHUNK * calls / (time.perf_counter() - start)


def race_streams(folder: Path, rounds: int) -> str:
    recording = folder / "recording"
    vad.make_recording().tofile(recording)
    with ExitStack() as stack:
        server = stack.enter_context(LocalServer(*vad.server_arguments()))
        ours = Contender([server.grpc], "server", recording)
        # A process for each core keeps Python's global lock out of the way.
        theirs = Contender([start_thin_server(stack) for _ in range(CORES)], "client", recording)
        np.testing.assert_allclose(
            ours.trial(4)["probabilities"], theirs.trial(4)["probabilities"], atol=1e-4
        )
        pairs = [(ours.most_streams(), theirs.most_streams()) for _ in range(rounds)]
    ceiling = median(streams_without_a_server() for _ in range(rounds))
    rows = [
        ["Contender", f"Live streams with p99 under {MOST_P99_MS} ms"],
        ["Ragtime", report.spread([pair[0] for pair in pairs], "{:.0f}")],
        ["ONNX Runtime behind thin servers", report.spread([pair[1] for pair in pairs], "{:.0f}")],
        ["Ratio", report.spread([a / b for a, b in pairs], "{:.1f}x")],
        ["ONNX Runtime's computing alone would allow", f"{ceiling:.0f}"],
    ]
    return report.table(rows)


def cpu_seconds(server: LocalServer) -> float:
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in tasks) / 1e9


def rest(server: LocalServer) -> tuple[float, int]:
    """Returns the CPU time that an idle server takes in IDLE_SECONDS, and its resident bytes."""
    time.sleep(12)  # It drops the state that it kept for retries, and then trims its heap.
    before = cpu_seconds(server)
    time.sleep(IDLE_SECONDS)
    return cpu_seconds(server) - before, server.memory("VmRSS")


def measure_idle() -> str:
    chunk: dict[str, Any] = {"input": np.ones(vad.CONTEXT + vad.CHUNK, np.float32), "sr": vad.RATE}
    arguments = *vad.server_arguments(), "--set=vad.idle_seconds=3600"
    with LocalServer(*arguments) as server, Client(server.grpc) as client:
        with client.sequence("vad") as warming:
            for _ in range(100):
                warming.send(chunk)
        empty_cpu, empty_bytes = rest(server)
        sequences = [client.sequence("vad") for _ in range(IDLE_SEQUENCES)]
        for sequence in sequences * 2:
            sequence.send(chunk)
        cpu, resident = rest(server)
        if read_metric(server, "ragtime_open_sequences") != IDLE_SEQUENCES:
            raise SystemExit("some sequences are no longer open")
        charged = read_metric(server, "ragtime_state_bytes")
    return (
        f"With {IDLE_SEQUENCES:,} idle sequences, the server takes {cpu * 1e3:.1f} ms of CPU time "
        f"in {IDLE_SECONDS} s, and {empty_cpu * 1e3:.1f} ms with none. Each has {STATE_BYTES} "
        f"bytes of state, adds {(resident - empty_bytes) / IDLE_SEQUENCES:.0f} resident bytes, "
        f"and is charged {charged / IDLE_SEQUENCES:.0f}."
    )


def measure_live(folder: Path, rounds: int) -> str:
    return f"{race_streams(folder, rounds)}\n{measure_idle()}"
