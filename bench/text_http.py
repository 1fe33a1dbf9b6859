"""Races texts over HTTP against Infinity, and against Ragtime's own token ids over gRPC."""

import asyncio
import base64
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from bench.peers import CORES
from bench.track import Track
from bench.workloads import WORKLOADS
from examples.local_server import LocalServer
from examples.minilm import REPOSITORY

WORKLOAD = replace(WORKLOADS["text-short"], passes=2)
# With these, Infinity runs the same file, and gives the same vectors.
INFINITY_FLAGS = [
    "--engine=optimum",
    "--device=cpu",
    "--pooling-method=mean",
    "--onnx-do-not-prefer-quantized",
    "--served-model-name=minilm",
    "--log-level=error",
]


def make_texts() -> list[str]:
    """Random words of the vocabulary. The texts have as many tokens as the workload's sequences."""
    vocabulary = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).get_vocab()
    words = sorted(word for word in vocabulary if re.fullmatch("[a-z]{2,}", word))
    random = np.random.default_rng(1)
    return [
        " ".join(words[i] for i in random.integers(len(words), size=length - 2))
        for length in WORKLOAD.lengths()
    ]


async def _send_all(address: str, texts: list[str]) -> list[bytes]:
    """Each connection sends the next text as soon as it has its last reply."""
    host, port = address.split(":")
    replies = [b""] * len(texts)
    unsent = iter(enumerate(texts))

    async def converse() -> None:
        reader, writer = await asyncio.open_connection(host, int(port))
        for index, text in unsent:
            body = json.dumps({"model": "minilm", "input": text, "encoding_format": "base64"})
            fields = (
                f"Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            )
            writer.write(f"POST /embeddings HTTP/1.1\r\n{fields}\r\n\r\n{body}".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            replies[index] = await reader.readexactly(
                int(re.findall(rb"(?i)content-length: (\d+)", head)[0])
            )
            if not head.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"{address} answers {replies[index]!r}")
        writer.close()

    await asyncio.gather(*(converse() for _ in range(WORKLOAD.in_flight)))
    return replies


def http_lap(address: str, texts: list[str]) -> tuple[float, NDArray[np.float32]]:
    """Returns the seconds, without the load generator's share of the cores, and the vectors."""
    start, cpu_start = time.perf_counter(), time.process_time()
    replies = asyncio.run(_send_all(address, texts * WORKLOAD.passes))
    seconds = time.perf_counter() - start - (time.process_time() - cpu_start) / CORES
    vectors = (json.loads(reply)["data"][0]["embedding"] for reply in replies)
    return seconds, np.stack(
        [np.frombuffer(base64.b64decode(each), np.float32) for each in vectors]
    )


@contextmanager
def infinity(folder: Path, batch_size: int) -> Iterator[str]:
    """Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-c",
        "from infinity_emb.cli import cli; cli()",
        "v2",
        *INFINITY_FLAGS,
    ]
    command += [
        f"--model-id={REPOSITORY}",
        f"--batch-size={batch_size}",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    env = os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "infinity"), "DO_NOT_TRACK": "1"}
    log = folder / f"infinity-{batch_size}.log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.5)
            else:
                raise SystemExit(f"Infinity did not start:\n{log.read_text()}")
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def _ratio(theirs: list[float], ours: list[float]) -> str:
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def race_text_http(folder: Path, rounds: int) -> str:
    texts, track = make_texts(), Track(WORKLOAD, folder, [])
    laps: dict[str, list[float]] = {}
    worst_error = 0.0
    # Infinity pads its batches, so a smaller one than its default of 32 may be faster.
    with (
        LocalServer(f"minilm=hf://{REPOSITORY}") as ours,
        track.start_server() as for_ids,
        infinity(folder, 32) as large_batches,
        infinity(folder, 8) as small_batches,
    ):
        addresses = {
            "Ragtime, texts over HTTP": ours.http,
            "Infinity, batches of 32": large_batches,
            "Infinity, batches of 8": small_batches,
        }
        _, expected = http_lap(ours.http, texts)
        for number in range(rounds):
            print(f"text-http: round {number + 1} of {rounds}", file=sys.stderr)
            lap = track.server(for_ids)
            laps.setdefault("Ragtime, ids over gRPC", []).append(
                lap.seconds - lap.cpu_seconds / CORES
            )
            for name, address in addresses.items():
                seconds, vectors = http_lap(address, texts)
                laps.setdefault(name, []).append(seconds)
                worst_error = max(worst_error, float(np.abs(vectors - expected).max()))
    if not worst_error <= 1e-4:
        raise SystemExit(f"text-http: the vectors differ by {worst_error:.1e}")

    rows = [
        "| Contender | Tokens/s | Speed of Ragtime's texts over HTTP, relative to it |",
        "|---|---|---|",
    ]
    for name, times in laps.items():
        rate = WORKLOAD.steps() * WORKLOAD.passes / median(times)
        rows.append(f"| {name} | {rate:,.0f} | {_ratio(times, laps['Ragtime, texts over HTTP'])} |")
    return "\n".join([*rows, "", f"The vectors differ by at most {worst_error:.0e}."])
