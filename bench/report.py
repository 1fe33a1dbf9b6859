"""Races as Markdown tables, and as a chart."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from bench.peers import PEERS
from bench.race import Race
from bench.track import Lap

COLUMNS = 4
COLOURS = ("#1f6feb", "#afb8c1", "#57606a")  # Ours, and two peers.


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)


def spread(values: list[float], form: str) -> str:
    return f"{form} ({form} to {form})".format(median(values), min(values), max(values))


def _speed(race: Race, laps: list[Lap]) -> str:
    cost = race.median_cost(laps)
    if race.workload.is_latency:
        return f"{cost * 1e3:.2f} ms"
    workload = race.workload
    return f"{workload.steps() / workload.requests / cost:,.0f} {workload.network.unit}/s"


def _best_speed(peer: str) -> Callable[[Race], str]:
    return lambda race: _speed(race, race.peers[race.best(peer)])


def _ratio(race: Race) -> str:
    return spread(race.ratios(), "{:.2f}x") + (" over our own FP32" if race.server_in_fp32 else "")


def _added(race: Race) -> str:
    microseconds = spread([seconds * 1e6 for seconds in race.added_by_server()], "{:.0f}")
    return f"{microseconds} us " + ("by the clock" if race.workload.is_latency else "of CPU time")


def _peak_shares(race: Race) -> str:
    return f"{race.peak_share(race.server):.0%}, {race.peak_share(race.peers[race.best()]):.0%}"


def _load_times(race: Race) -> str:
    def typical(laps: list[Lap]) -> float:
        return median(lap.load_seconds for lap in laps)

    return f"{typical(race.engine):.2f} s, {min(map(typical, race.peers.values())):.2f} s"


def _resident(race: Race) -> str:
    return f"{race.resident_bytes[0] / 1e6:.0f} MB, {race.resident_bytes[-1] / 1e6:.0f} MB"


def _bound(race: Race) -> str:
    return f"{1.3 * race.engine[0].weight_bytes / 1e6 + 150:.0f} MB"


ROWS: dict[str, Callable[[Race], str]] = {
    "Ragtime, over gRPC": lambda race: _speed(race, race.server),
    **{f"{peer}, at its best": _best_speed(peer) for peer in PEERS},
    "Ratio to the faster peer": _ratio,
    "That peer's mode": lambda race: race.best()[1],
    "Share of FP32 peak: ours, the peer's": _peak_shares,
    "Ragtime's engine, in process": lambda race: _speed(race, race.engine),
    "Share of that which remains over gRPC": lambda race: spread(race.server_shares(), "{:.0%}"),
    "The server adds to each call": _added,
    "Answers differ by, of their range": lambda race: f"{race.worst_error:.0e}",
    "Padding changes the answers of": lambda race: ", ".join(race.changed_by_padding) or "neither",
    "Load time: ours, the quickest peer's": _load_times,
    "Server's memory: first round, last": _resident,
    "Bound: 1.3x the weights + 150 MB": _bound,
}


def summarise(races: list[Race]) -> str:
    if len(races) > COLUMNS:
        return summarise(races[:COLUMNS]) + "\n" + summarise(races[COLUMNS:])
    header = ["", *(race.workload.name for race in races)]
    return table([header, *([label, *map(cell, races)] for label, cell in ROWS.items())])


def subplots(rows: int, columns: int, **options: Any) -> tuple[Any, Any]:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ragtime", "font.size": 9})
    figure, panels = pyplot.subplots(rows, columns, layout="constrained", **options)
    return figure, panels


def save(figure: Any, path: Path) -> None:
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw(races: list[Race], path: Path) -> None:
    figure, panels = subplots(len(races), 1, figsize=(7, 1.25 * len(races)), squeeze=False)
    for race, (panel,) in zip(races, panels, strict=True):
        laps = {"Ragtime, over gRPC": race.server}
        laps |= {f"{peer}, in process": race.peers[race.best(peer)] for peer in PEERS}
        costs = [race.median_cost(each) for each in laps.values()]
        lower_is_better = race.workload.is_latency
        lengths = costs if lower_is_better else [1 / cost for cost in costs]
        bars = panel.barh(list(laps), lengths, color=COLOURS)
        panel.bar_label(bars, [_speed(race, each) for each in laps.values()], padding=4)
        better = "shorter" if lower_is_better else "longer"
        rival = "Ragtime in FP32" if race.server_in_fp32 else "the faster peer"
        ratio = f"{median(race.ratios()):.2f}x {rival}"
        panel.set_title(f"{race.workload.name}: {ratio} ({better} is better)", loc="left")
        panel.set(xticks=[], xlim=(0, 1.25 * max(lengths)), frame_on=False)
        panel.tick_params(length=0)
        panel.invert_yaxis()
    save(figure, path)
