"""Races generation against llama.cpp, OpenVINO GenAI, ONNX Runtime GenAI and CTranslate2."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import median

import numpy as np

from bench import report
from bench.generate import files, traces
from bench.generate.traces import PROMPT, USERS, Times, Trace
from examples.chat import MODEL, export
from examples.export import export_with_genai
from examples.local_server import BIN, LocalServer

Play = Callable[[Trace], Times]
Figures = dict[str, float]
WEIGHTS = ("fp32", "int8", "int4")


def _entrants(weights: str) -> tuple[list[str], dict[str, Path]]:
    """Returns Ragtime's arguments, and each peer's file."""
    if weights == "int4":
        folder = export_with_genai(MODEL, "int4")
        return [f"m={folder}"], {"llama.cpp": files.gguf("q4_0"), "ONNX Runtime GenAI": folder}
    gguf = files.gguf("f16" if weights == "fp32" else "q8_0")
    peers = {"llama.cpp": gguf, "OpenVINO GenAI": gguf}
    if weights == "fp32":
        return [f"m={export()}"], peers | {"ONNX Runtime GenAI": export_with_genai(MODEL, "fp32")}
    return [f"m={export()}", "--set=m.precision=int8"], peers | {"CTranslate2": files.ctranslate2()}


@contextmanager
def ragtime(arguments: list[str]) -> Iterator[Play]:
    def play(trace: Trace) -> Times:
        lines = (" ".join(map(str, [each.arrival, each.tokens, *each.prompt])) for each in trace)
        command = [BIN / "ragtime-bench", "generate", server.grpc, "m"]
        times: Times = json.loads(
            subprocess.check_output(command, input="\n".join(lines), text=True)
        )
        return times

    with LocalServer(*arguments) as server:
        yield play


@contextmanager
def peer(name: str, path: Path, log: Path) -> Iterator[Play]:
    def play(trace: Trace) -> Times:
        print(json.dumps([asdict(each) for each in trace]), file=process.stdin, flush=True)
        if not (line := next(iter(process.stdout or ()), "")):
            raise SystemExit(f"{name} failed:\n{log.read_text()[-3000:]}")
        times: Times = json.loads(line)
        return times

    command = [sys.executable, "-m", "bench.generate.peers", name, str(path)]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=files.PEERS_ENV,
            text=True,
        ) as process,
    ):
        yield play


def _rate(times: Times) -> float:
    """Tokens a second, from when the last answer has begun until the first one ends."""
    begin, end = max(each[0] for each in times), min(each[-1] for each in times)
    return sum(begin < moment <= end for each in times for moment in each) / (end - begin)


def measure_rates(play: Play, seed: int) -> Figures:
    prompts = play(traces.at_once(seed, USERS, tokens=1))
    return {
        f"Prompt, {USERS} users": USERS * PROMPT / max(each[0] for each in prompts),
        "Generated, 1 user": median(_rate(play(traces.at_once(3 * seed + i, 1))) for i in range(3)),
        f"Generated, {USERS} users": _rate(play(traces.at_once(seed, USERS))),
    }


def measure_waits(play: Play, seed: int) -> Figures:
    """In milliseconds."""
    times = play(trace := traces.at_random(seed))
    firsts = [each[0] - request.arrival for each, request in zip(times, trace, strict=True)]
    gaps = np.concatenate([np.diff(each) for each in times])
    long = play(traces.at_once(seed, 1, prompt=2000, tokens=32))
    first, rest = traces.after_a_system_prompt(seed)
    play(first)
    seconds = {
        "Random arrivals: first token, median": median(firsts),
        "p95": float(np.percentile(firsts, 95)),
        "between tokens, median": float(np.median(gaps)),
        "p99": float(np.percentile(gaps, 99)),
        "Context of 2,000: first token": long[0][0],
        "between tokens": 1 / _rate(long),
        "System prompt: first token, median": median(each[0] for each in play(rest)),
    }
    return {name: 1e3 * value for name, value in seconds.items()}


def _rows(weights: str, results: dict[str, list[Figures]]) -> list[list[str]]:
    return [
        [weights, name, *(f"{median(each[key] for each in rounds):,.0f}" for key in rounds[0])]
        for name, rounds in results.items()
    ]


def _ratios(rates: dict[str, list[Figures]]) -> Iterator[str]:
    """Each is to the peer that is best at that, round by round."""
    ours, *peers = rates.values()
    for key in ours[0]:
        best = max(peers, key=lambda rounds: median(each[key] for each in rounds))
        yield report.spread([a[key] / b[key] for a, b in zip(ours, best, strict=True)], "{:.2f}x")


def race_generation(chosen: list[str], folder: Path, rounds: int) -> str:
    rate_rows, wait_rows = [], []
    for weights in chosen:
        arguments, peers = _entrants(weights)
        with ExitStack() as stack:
            plays = {"Ragtime": stack.enter_context(ragtime(arguments))}
            for name, path in peers.items():
                plays[name] = stack.enter_context(peer(name, path, folder / f"{name}.log"))
            for play in plays.values():
                play(traces.at_once(0, USERS, prompt=16, tokens=4))
            rates: dict[str, list[Figures]] = {name: [] for name in plays}
            for seed in range(1, rounds + 1):
                print(f"generate:{weights}: round {seed} of {rounds}", file=sys.stderr)
                for name, play in plays.items():
                    rates[name].append(measure_rates(play, seed))
            waits = {name: [measure_waits(play, 0)] for name, play in plays.items()}
        rate_rows += [*_rows(weights, rates), [weights, "Ratio to the best peer", *_ratios(rates)]]
        wait_rows += _rows(weights, waits)
    return "\n".join(
        report.table([["Weights", title, *figures["Ragtime"][0]], *rows])
        for title, figures, rows in [
            ("Tokens a second", rates, rate_rows),
            ("Milliseconds", waits, wait_rows),
        ]
    )
