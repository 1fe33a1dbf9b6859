"""Time and memory at a usual size, and at ten times that. Each job's own needs grow tenfold."""

import time

import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.graphs import Graph

TRIES = 3
MOST_GROWTH = 15  # Ten, and room for a noisy machine and for caches.


def dense(layers):
    g = Graph()
    x = g.input("x", "float32", [*models.TOKENS, 1024])
    for _ in range(layers):
        x = g.Tanh(g.MatMul(x, g.weights(1024, 1024)))
    return g.output("y", x)


def convolutions(layers):
    g = Graph()
    x = g.input("x", "float32", ["batch", 16, 8, "width"])
    for _ in range(layers):
        x = g.Add(x, g.Relu(g.Conv(x, g.weights(16, 16, 3, 3), g.weights(16), pads=[1] * 4)))
    return g.output("y", x)


def loading(build):
    def job(path, scale):
        build(scale).save(path)
        began = time.monotonic()
        with LocalServer(path) as server:
            return time.monotonic() - began, server.memory("VmHWM")

    return job


def request(build, sequences):
    def job(path, scale):
        with LocalServer(f"m={build().save(path)}") as server, Client(server.grpc) as client:
            inputs = sequences(scale)
            began = time.monotonic()
            client.predict("m", inputs)
            return time.monotonic() - began, server.memory("VmHWM")

    return job


def ones(*shape):
    return np.ones(shape, np.float32)


JOBS = {
    "Loading 24 layers of attention": loading(lambda scale: models.bert(layers=24 * scale)),
    "Loading 200 convolutions": loading(lambda scale: convolutions(200 * scale)),
    "Loading 100 MB of weights": loading(lambda scale: dense(24 * scale)),
    "6,000 sequences, to a transformer": request(models.bert, lambda s: [[1] * 20] * 6000 * s),
    "6,000 sequences, to an LSTM": request(models.lstm, lambda s: [ones(20, 5)] * 6000 * s),
    "100,000 steps, to an LSTM": request(models.lstm, lambda s: [ones(100_000 * s, 5)]),
    "2,000 steps, to dense layers": request(models.slow, lambda s: [ones(2000 * s)]),
    "10,000 columns, to convolutions": request(
        lambda: convolutions(8), lambda s: [ones(16, 8, 10_000 * s)]
    ),
}


def measure(folder):
    """Each figure is the least of several runs."""
    for name, job in JOBS.items():
        runs = [[job(folder / "m.onnx", scale) for scale in (1, 10)] for _ in range(TRIES)]
        usual, large = np.min(runs, axis=0)
        slower, larger = large / usual
        cost = f"{usual[0] * 1e3:,.0f} ms, {usual[1] / 1e6:,.0f} MB"
        growth = f"at ten times the size, {slower:.1f}x the time and {larger:.1f}x the memory"
        yield name, f"{cost}; {growth}", max(slower, larger) <= MOST_GROWTH
