"""What a gradient costs beside a forward pass, and beside PyTorch's autograd."""

import asyncio
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ragtime_client import AsyncClient, Gradient

from bench import report
from bench.models.networks import Feed
from bench.peers import CORES, Mode, form_batches
from bench.workloads import WORKLOADS, Workload
from examples.local_server import LocalServer

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = replace(WORKLOADS["distilbert"], requests=384)
# Where the output has steps, the gradient is that of the first step's highest value.
COSTS = [
    (TEXTS, Gradient()),
    (WORKLOADS["text-short"], Gradient(element=0)),
    (WORKLOADS["resnet"], Gradient()),
    (WORKLOADS["mobilenet"], Gradient()),
    (WORKLOADS["lstm"], Gradient(element=0)),
]
PYTORCH_MODES = [Mode(workers, batch) for workers in {1, CORES} for batch in (1, 8, 16, 32)]

Arrays = list[NDArray[np.float32]]


def served_lap(
    address: str, workload: Workload, feeds: list[Feed], gradient: Gradient | None
) -> tuple[float, Arrays]:
    """Returns the seconds, without the load generator's share of the cores, and the answers."""

    async def send_all() -> Arrays:
        room = asyncio.Semaphore(workload.in_flight)
        async with AsyncClient(address) as client:

            async def send(feed: Feed) -> NDArray[np.float32]:
                async with room:
                    prediction = await client.predict("m", [feed], gradient=gradient)
                return next(iter(prediction.values())).unpadded()[0]

            return await asyncio.gather(*map(send, feeds))

    loop = asyncio.new_event_loop()
    start, cpu_start = time.perf_counter(), time.process_time()
    answers = loop.run_until_complete(send_all())
    seconds = time.perf_counter() - start - (time.process_time() - cpu_start) / CORES
    loop.close()
    return seconds, answers


def measure_costs(folder: Path, rounds: int) -> str:
    rows = [["Workload", "Forward", "Gradient", "Cost in forward passes"]]
    for workload, gradient in COSTS:
        feeds = workload.feeds()
        with LocalServer(f"m={workload.network.file(folder)}") as server:
            laps = [
                [served_lap(server.grpc, workload, feeds, each)[0] for each in (None, gradient)]
                for _ in range(1 + rounds)
            ][1:]
        rates = (workload.steps() / median(seconds) for seconds in zip(*laps, strict=True))
        rows.append(
            [
                workload.name,
                *(f"{rate:,.0f} {workload.network.unit}/s" for rate in rates),
                report.spread([back / forth for forth, back in laps], "{:.2f}"),
            ]
        )
    return report.table(rows)


@cache
def _classifier(threads: int) -> Any:
    import torch
    from transformers import AutoModelForSequenceClassification

    torch.set_num_threads(threads)
    return AutoModelForSequenceClassification.from_pretrained(SST2).eval().requires_grad_(False)


def _autograd(threads: int, feed: Feed) -> NDArray[np.float32]:
    """Only the embeddings need a gradient, so none is computed for the weights."""
    import torch

    model = _classifier(threads)
    ids, mask = (torch.from_numpy(feed[name]) for name in ("input_ids", "attention_mask"))
    vectors = model.get_input_embeddings()(ids).requires_grad_()
    top = model(inputs_embeds=vectors, attention_mask=mask).logits.max(dim=1).values
    return np.asarray(torch.autograd.grad(top.sum(), vectors)[0])


def pytorch_lap(pool: ProcessPoolExecutor, mode: Mode, feeds: list[Feed]) -> tuple[float, Arrays]:
    lengths = [len(feed["input_ids"]) for feed in feeds]
    batches = form_batches(lengths, mode.batch)
    padded = [TEXTS.network.batch([feeds[index] for index in batch]) for batch in batches]
    start = time.perf_counter()
    results = list(pool.map(_autograd, [CORES // mode.workers] * len(padded), padded))
    seconds = time.perf_counter() - start
    answers = {
        index: row[: lengths[index]]
        for batch, result in zip(batches, results, strict=True)
        for index, row in zip(batch, result, strict=True)
    }
    return seconds, [answers[index] for index in range(len(feeds))]


def race_pytorch(folder: Path, rounds: int) -> str:
    feeds = TEXTS.feeds()
    with ExitStack() as stack:
        server = stack.enter_context(LocalServer(f"m={TEXTS.network.file(folder)}"))
        # Each worker is a process, which keeps Python's global lock out of the way.
        pools = {
            workers: stack.enter_context(ProcessPoolExecutor(workers, get_context("spawn")))
            for workers in {1, CORES}
        }

        def theirs(mode: Mode, count: int = len(feeds)) -> tuple[float, Arrays]:
            return pytorch_lap(pools[mode.workers], mode, feeds[:count])

        ours = served_lap(server.grpc, TEXTS, feeds, Gradient())[1]
        for workers in pools:
            pairs = zip(ours, theirs(Mode(workers, 1), 32)[1], strict=False)
            # A token that lies on a ReLU's kink may differ by more.
            if median(np.abs(a - b).max() / np.ptp(b) for a, b in pairs) > 1e-4:
                raise SystemExit("the gradients differ from PyTorch's")
        best = sorted(PYTORCH_MODES, key=lambda mode: theirs(mode, 128)[0])[:2]
        laps = [
            [served_lap(server.grpc, TEXTS, feeds, Gradient())[0], *(theirs(m)[0] for m in best)]
            for _ in range(rounds)
        ]
    seconds = [median(each) for each in zip(*laps, strict=True)]
    fastest = 1 + int(np.argmin(seconds[1:]))
    mode = best[fastest - 1]
    ratio = report.spread([lap[fastest] / lap[0] for lap in laps], "{:.2f}x")
    return (
        f"DistilBERT's gradients run at {TEXTS.steps() / seconds[0]:,.0f} tokens/s, "
        f"and PyTorch's at {TEXTS.steps() / seconds[fastest]:,.0f} with {mode.workers} workers and "
        f"batches of {mode.batch}: {ratio}."
    )


def measure_gradients(folder: Path, rounds: int) -> str:
    return f"{measure_costs(folder, rounds)}\n{race_pytorch(folder, rounds)}"
