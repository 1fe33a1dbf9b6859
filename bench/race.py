"""Alternates the contenders on one workload, and pairs their times."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from bench.peers import CORES, MODES, PEERS, rivals
from bench.track import Lap, Track, measure_peak, read_metric
from bench.workloads import Workload
from examples.local_server import LocalServer

Entry = tuple[str, str]  # A peer, and its mode.

# After the first round, a mode that took this much longer than its peer's best stops running.
HOPELESS = 1.25


@dataclass
class Race:
    """Each list has an element for each round."""

    workload: Workload
    engine: list[Lap] = field(default_factory=list)
    server: list[Lap] = field(default_factory=list)
    """The load generator's share of the cores has been taken out of their seconds."""
    server_in_fp32: list[Lap] = field(default_factory=list)
    """The same, where the workload has a narrower precision."""
    server_cpu: list[float] = field(default_factory=list)
    """The server's CPU seconds for each request, on all its threads."""
    peers: dict[Entry, list[Lap]] = field(default_factory=dict)
    peaks: list[float] = field(default_factory=list)
    resident_bytes: list[int] = field(default_factory=list)
    """The server's highest during each round."""
    worst_error: float = 0
    changed_by_padding: list[str] = field(default_factory=list)

    def cost(self, lap: Lap) -> float:
        """Seconds for a request, of which less is better."""
        if self.workload.is_latency:
            return lap.median_latency
        return lap.seconds / self.workload.requests

    def median_cost(self, laps: list[Lap]) -> float:
        return median(map(self.cost, laps))

    def best(self, peer: str | None = None) -> Entry:
        """The fastest mode of one peer, or of all rivals."""
        finishers = [entry for entry, laps in self.peers.items() if len(laps) == len(self.engine)]
        entries = [entry for entry in finishers if entry[0] in ([peer] if peer else rivals())]
        return min(entries, key=lambda entry: self.median_cost(self.peers[entry]))

    def ratios(self) -> list[float]:
        """Of the server's speed to the faster peer's, or to its own in FP32."""
        pairs = zip(self.server_in_fp32 or self.peers[self.best()], self.server, strict=True)
        return [self.cost(theirs) / self.cost(ours) for theirs, ours in pairs]

    def server_shares(self) -> list[float]:
        """Of the engine's speed."""
        pairs = zip(self.engine, self.server, strict=True)
        return [self.cost(alone) / self.cost(served) for alone, served in pairs]

    def added_by_server(self) -> list[float]:
        """Seconds for each request, beyond the engine's: of CPU time, or of a latency."""
        if self.workload.is_latency:
            pairs = zip(self.engine, self.server, strict=True)
            return [served.median_latency - alone.median_latency for alone, served in pairs]
        costs = zip(self.engine, self.server_cpu, strict=True)
        return [cpu - alone.cpu_seconds / self.workload.requests for alone, cpu in costs]

    def peak_share(self, laps: list[Lap]) -> float:
        operations = self.workload.operations() / self.workload.requests
        pairs = zip(laps, self.peaks, strict=True)
        return median(operations / self.cost(lap) / peak for lap, peak in pairs)


def _take_high_water_mark(server: LocalServer) -> int:
    highest = server.memory("VmHWM")
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # Resets the mark.
    return highest


def _cpu_seconds_and_requests(server: LocalServer) -> tuple[float, float]:
    cpu_seconds = read_metric(server, "process_cpu_seconds_total")
    return cpu_seconds, read_metric(server, "ragtime_request_seconds_count")


def _served_lap(track: Track, server: LocalServer) -> Lap:
    """Real clients have cores of their own. Latencies stay as the clock gave them."""
    lap = track.server(server)
    return replace(lap, seconds=lap.seconds - lap.cpu_seconds / CORES)


def run_race(track: Track, rounds: int) -> Race:
    is_narrowed = track.workload.precision != "fp32"
    with (
        track.start_server() as server,
        track.start_server(in_fp32=True) if is_narrowed else nullcontext() as in_fp32,
    ):
        return _alternate(track, server, in_fp32, rounds)


def _alternate(track: Track, server: LocalServer, in_fp32: LocalServer | None, rounds: int) -> Race:
    race = Race(track.workload)
    modes = ["one at a time"] if track.workload.is_latency else list(MODES)
    entries = [(peer, mode) for peer in PEERS for mode in modes]

    def run_ours() -> None:
        race.peaks.append(measure_peak()["flops"])
        race.engine.append(track.engine())
        _take_high_water_mark(server)
        cpu_before, requests_before = _cpu_seconds_and_requests(server)
        race.server.append(_served_lap(track, server))
        cpu, requests = _cpu_seconds_and_requests(server)
        race.server_cpu.append((cpu - cpu_before) / (requests - requests_before))
        race.resident_bytes.append(_take_high_water_mark(server))

    def run_peers() -> None:
        for entry in entries:
            race.peers.setdefault(entry, []).append(track.peer(*entry))
        if in_fp32:
            race.server_in_fp32.append(_served_lap(track, in_fp32))

    def has_a_chance(entry: Entry) -> bool:
        best = race.peers[race.best(entry[0])]
        return race.cost(race.peers[entry][0]) < HOPELESS * race.cost(best[0])

    for number in range(rounds):
        print(f"{track.workload.name}: round {number + 1} of {rounds}", file=sys.stderr)
        for run in (run_ours, run_peers) if number % 2 else (run_peers, run_ours):
            run()
        if number == 0:
            entries = list(filter(has_a_chance, entries))
    race.worst_error = track.worst_error
    race.changed_by_padding = sorted(track.changed_by_padding)
    return race
