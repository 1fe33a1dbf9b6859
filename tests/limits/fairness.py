"""What one heavy client costs the others, and how soon its work stops once nobody wants it."""

import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import grpc
import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import heavy
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric, start_predict

MOST_SECONDS = 0.1

# Each of these would take several seconds.
STOPPED = [
    ("An attention of 196,608 steps", heavy.attention, 196_608),
    ("The same attention inside an If", heavy.attention_in_an_if, 196_608),
    ("An LSTM of 100,000 steps", heavy.lstm, 100_000),
    ("A Loop of 900,000 iterations", heavy.loop, 900_000),
    ("A matrix product of 16,384 x 4,096 x 4,096", heavy.product, 16_384),
    ("A convolution with a window of 31 x 31", heavy.convolution, 1500),
    ("A pool with a window of 127 x 127", heavy.pool, 600),
]
BESIDE = [
    ("two attentions of 8,192 steps", heavy.attention, 8192),
    ("two attentions of 196,608 steps", heavy.attention, 196_608),
    ("two LSTMs of 20,000 steps", heavy.lstm, 20_000),
    ("two Loops of 100,000 iterations", heavy.loop, 100_000),
]


def encoder(layers):
    """Twelve layers take about as long for each token as MiniLM does."""
    g = Graph()
    x = g.MatMul(g.Unsqueeze(g.input("x", "float32", ["batch", "steps"]), [2]), g.weights(1, 1024))
    weights = g.weights(1024, 1024)
    for _ in range(layers):
        x = g.Tanh(g.MatMul(x, weights))
    return g.output("y", g.ReduceMean(x, [2]))


@contextmanager
def serving(folder, *flags):
    with LocalServer(folder, *flags) as server, grpc.insecure_channel(server.grpc) as channel:
        yield server, channel


def worker_seconds(server):
    """The CPU time of the threads that run models."""
    nanoseconds = 0
    for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread may have ended.
            if (thread / "comm").read_text() == "ragtime-worker\n":
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9


def seconds_until_idle(server, start):
    """Returns for how long after `start` those threads kept running."""
    used, last_busy = worker_seconds(server), start
    while time.perf_counter() - last_busy < 0.3:
        time.sleep(0.002)
        if (now_used := worker_seconds(server)) > used:
            used, last_busy = now_used, max(time.perf_counter(), start)
    return last_busy - start


def in_milliseconds(name, seconds):
    return name, f"{seconds * 1e3:.0f} ms", bool(seconds < MOST_SECONDS)


def stop_at_deadline(server, channel, model, size):
    deadline = time.perf_counter() + 1
    call = start_predict(channel, model, [[size]], timeout=1)
    assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED, call.code()
    return seconds_until_idle(server, deadline)


def stop_after_drain(folder):
    with serving(folder / "attention.onnx", "--grace-seconds=0", "--drain-seconds=1") as running:
        server, channel = running
        call = start_predict(channel, "attention", [[196_608]])
        eventually(lambda: worker_seconds(server) > 0.5)
        end_of_drain = time.perf_counter() + 1
        server.process.send_signal(signal.SIGTERM)
        late = seconds_until_idle(server, end_of_drain)
        assert call.code() != grpc.StatusCode.OK
        return late


def light_p99(server, channel, model, size):
    """Two heavy requests are in flight throughout."""
    seconds = []
    calls = []
    with Client(server.grpc) as client:
        for _ in range(300):
            calls = [call for call in calls if not call.done() or not call.result()]
            if len(calls) < 2:
                calls.append(start_predict(channel, model, [[size]]))
            time.sleep(0.01)
            start = time.perf_counter()
            client.predict("light", [[1] * 8])
            seconds.append(time.perf_counter() - start)
    for call in calls:
        call.cancel()
    eventually(lambda: metric(server, "ragtime_queued_requests") == 0)
    return np.percentile(seconds, 99)


def neighbour_of_a_runaway(folder):
    """The two wait behind a request of higher priority, and so they start in one minibatch."""
    with serving(folder / "loop.onnx", "--threads=1") as (server, channel):
        blocker = start_predict(channel, "loop", [[900_000]], priority=1)
        eventually(lambda: worker_seconds(server) > 0.1)
        runaway = start_predict(channel, "loop", [[900_000]])
        neighbour = start_predict(channel, "loop", [[1]])
        eventually(lambda: metric(server, "ragtime_queue_items") == 2)
        start = time.perf_counter()
        blocker.cancel()
        neighbour.result()
        runaway.cancel()
        return time.perf_counter() - start


def successes_at_half_the_backlog(channel):
    def send_all(timeout):
        texts = [[1] * 32] * 32
        calls = [start_predict(channel, "deep", texts, timeout) for _ in range(30)]
        return sum(call.code() == grpc.StatusCode.OK for call in calls)

    start = time.perf_counter()
    assert send_all(None) == 30
    return send_all((time.perf_counter() - start) / 2)


@contextmanager
def backlog(channel, model, sequences, count):
    with ExitStack() as stack:
        for _ in range(count):
            stack.callback(start_predict(channel, model, sequences).cancel)
        yield


def minibatches(server, model):
    return metric(server, "ragtime_minibatch_items_count", model=model)


def share_of_the_quicker_model(server, channel):
    """Both models have a backlog, and a minibatch of one takes twelve times that of the other."""
    with (
        backlog(channel, "deep", [[1] * 64] * 600, 4),
        backlog(channel, "shallow", [[1] * 64] * 600, 40),
    ):
        time.sleep(0.5)
        before = minibatches(server, "deep"), minibatches(server, "shallow")
        time.sleep(3)
        deep = minibatches(server, "deep") - before[0]
        shallow = minibatches(server, "shallow") - before[1]
    return shallow / (shallow + 12 * deep)


def cost_of_each(server, channel, waiting):
    """The CPU time for an item that exceeds max_rows, while about this many wait behind it."""
    eventually(lambda: metric(server, "ragtime_queued_requests") == 0)
    blocker = start_predict(channel, "shallow", [[1] * 384] * 5000, priority=1)
    eventually(lambda: metric(server, "ragtime_queue_items") > 0)
    with backlog(channel, "shallow", [[1] * 400], waiting + 200):
        eventually(lambda: metric(server, "ragtime_queued_requests") == waiting + 201)
        blocker.cancel()
        seconds, count = worker_seconds(server), minibatches(server, "shallow")
        while minibatches(server, "shallow") < count + 150:
            time.sleep(0.05)
        return (worker_seconds(server) - seconds) / (minibatches(server, "shallow") - count)


def measure(folder):
    """Yields each case's name, its figure as text, and whether the figure is within its bound."""
    folder = heavy.save(folder / "fairness", *{work for _, work, _ in STOPPED})
    encoder(12).save(folder / "deep.onnx")
    encoder(1).save(folder / "shallow.onnx")

    with serving(folder, "--threads=2") as (server, channel):
        count = successes_at_half_the_backlog(channel)
        name = "30 requests of 32 sequences, with a deadline at half the backlog"
        yield name, f"{count} succeed", count >= 12

        for name, work, size in STOPPED:
            seconds = stop_at_deadline(server, channel, work.__name__, size)
            yield in_milliseconds(f"{name}: work after the deadline", seconds)
        for name, work, size in BESIDE:
            seconds = light_p99(server, channel, work.__name__, size)
            yield in_milliseconds(f"A light model's p99 beside {name}", seconds)

        share = share_of_the_quicker_model(server, channel)
        name = "The share of the arithmetic that goes to the quicker of two busy models"
        yield name, f"{share:.0%}", 0.35 < share < 0.65

        growth = cost_of_each(server, channel, 2000) / cost_of_each(server, channel, 0)
        name = "CPU time for an item past max_rows, with 2,000 more waiting"
        yield name, f"{growth:.2f}x", growth < 1.25

    yield in_milliseconds(
        "An attention of 196,608 steps: work after the drain", stop_after_drain(folder)
    )
    yield in_milliseconds("The neighbour of a runaway Loop", neighbour_of_a_runaway(folder))
