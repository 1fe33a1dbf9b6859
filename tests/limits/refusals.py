"""Goes past each stated limit, at its default, and times the refusal.

A case gets a server of its own, with --max-memory=2GiB. It does whatever leads up to the limit, and
yields the call that must then be refused.
"""

import threading
import time
from contextlib import ExitStack, contextmanager

import grpc
import numpy as np
from ragtime_client import Client
from ragtime_client import _messages as pb
from tritonclient.grpc import service_pb2, service_pb2_grpc

from examples.local_server import LocalServer
from tests.e2e.api.test_streams import raw_request
from tests.e2e.operators.test_control_flow import endless, save_with_functions, with_input
from tests.e2e.support import models
from tests.e2e.support.blocking import blockable_model, blocked, sleep_plugin
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric
from tests.e2e.support.outcomes import encoded, send

MAX_MEMORY = 2 << 30
MOST_SECONDS = 10
MIB = 1 << 20
REFUSALS = ("RESOURCE_EXHAUSTED", "INVALID_ARGUMENT", "FAILED_PRECONDITION")


def lone(make_message):
    @contextmanager
    def case(_server, channel, _folder):
        message = make_message()
        yield lambda: send(channel, message)

    return case


def crowd(make_message, count, is_full):
    """Fills the queue with `count` requests, and then sends another."""

    @contextmanager
    def case(server, channel, _folder):
        message = make_message()
        with blocked(server):
            calls = [send(channel, message) for _ in range(count)]
            eventually(lambda: is_full(lambda name: metric(server, f"ragtime_{name}")))
            yield lambda: send(channel, message)
            for call in calls:
                call.cancel()

    return case


@contextmanager
def many_bytes(server, channel, _folder):
    """Large requests would wait for room instead."""
    message = encoded("blockable", [np.zeros(MIB // 4, np.float32)])
    calls = []

    def all_have_arrived():
        return metric(server, "ragtime_queued_requests") > len(calls) or is_full()

    def is_full():
        return any(call.done() for call in calls)

    with blocked(server), ExitStack() as stack:
        while len(calls) < MAX_MEMORY // MIB and not is_full():
            calls.append(send(channel, message))
            stack.callback(calls[-1].cancel)
            eventually(all_have_arrived)
        yield lambda: send(channel, message)


@contextmanager
def many_streams(_server, channel, _folder):
    done = threading.Event()

    def start():
        def requests():
            yield raw_request("double", 1)
            done.wait()

        return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer(requests())

    with ExitStack() as streams:
        streams.callback(done.set)
        for call in [start() for _ in range(1024)]:
            streams.callback(call.cancel)
            next(call)
        yield start


def empty_sequences(count):
    """Messages that lie side by side are read as one."""
    each = pb.Input(sequences=[pb.Sequence()]).SerializeToString() * count
    return pb.PredictRequest(model="double", inputs=[pb.Input.FromString(each)]).SerializeToString()


def loading(save):
    @contextmanager
    def case(_server, channel, folder):
        save(folder / "refused.onnx")
        load = service_pb2_grpc.GRPCInferenceServiceStub(channel).RepositoryModelLoad
        yield lambda: load.future(service_pb2.RepositoryModelLoadRequest(model_name="refused"))
        (folder / "refused.onnx").unlink()

    return case


def nested_calls(path, leaf, depth):
    """A function that runs `leaf` 2 ** depth times."""
    twice = "F{0} (a) => (c) {{ b = own.F{1} (a) c = own.F{1} (b) }}"
    functions = [twice.format(i, i + 1) for i in range(depth)]
    save_with_functions(path, "y = own.F0 (x)", [*functions, f"F{depth} (a) => (b) {{ {leaf} }}"])


def huge_weight(path):
    g = Graph()
    g.output("y", g.weights(1))
    g.proto.initializer[0].dims[:] = [2**16, 2**15]
    g.save(path)


WEIGHTY = "b = Constant <value_floats = [" + "0.0, " * 99_999 + "0.0]> ()"

# The words of the refusal, the case, and its --max-memory if that is not the usual one.
CASES = {
    "A message of 513 MiB": (
        "larger than max",
        lone(lambda: encoded("double_bytes", [np.zeros(513 * MIB, np.uint8)])),
    ),
    "A reply of 576 MB": (
        "the reply would take",
        lone(lambda: encoded("reshaper", [np.zeros((12_000, 2), np.float32)])),
    ),
    "65,537 sequences": ("65537 sequences", lone(lambda: empty_sequences(65_537))),
    "20 MB that would decode to 1.3 GB": ("decoding", lone(lambda: empty_sequences(10**7))),
    "A tensor of 1.6 GB": ("past its limit", lone(lambda: encoded("expander", [[20_000] * 2]))),
    "A tensor of 2³¹ elements": ("overflows", lone(lambda: encoded("expander", [[2**16, 2**15]]))),
    "A tensor of 33 axes": ("33 axes", lone(lambda: encoded("expander", [[1] * 33]))),
    "A million steps, where 40 fit": ("steps", lone(lambda: encoded("bert", [[1] * 10**6]))),
    "A Loop's 1,000,001st iteration": (
        "iterations",
        lone(lambda: encoded("endless", [[[1.0] * 4]])),
    ),
    "The 4,097th request": (
        "4096 requests",
        crowd(
            lambda: encoded("blockable", [[1]]), 4095, lambda now: now("queued_requests") == 4096
        ),
    ),
    "Small requests that hold a quarter of the memory": ("requests hold", many_bytes),
    "262,145 sequences that wait": (
        "the queue holds",
        crowd(
            lambda: encoded("blockable", [[1]] * 65_536),
            3,
            lambda now: now("queue_items") > 3 << 16,
        ),
    ),
    "The 1,025th stream": ("1024 streams", many_streams),
    "Functions of 8 million nodes": (
        "1048576 nodes",
        loading(lambda path: nested_calls(path, "b = Neg (a)", 23)),
    ),
    "Functions of 8 GB": ("too large", loading(lambda path: nested_calls(path, WEIGHTY, 14))),
    "Functions of 8 GB, where --max-memory is 64 GiB": (
        "1073741824 bytes",
        loading(lambda path: nested_calls(path, WEIGHTY, 14)),
        64 << 30,
    ),
    "Subgraphs 25 deep": ("24 deep", loading(with_input(lambda g, x: endless(g, x, 25)).save)),
    "A weight of 2³¹ elements": ("overflows", loading(huge_weight)),
}


def refuse(folder, words, case, max_memory=MAX_MEMORY):
    with (
        LocalServer(folder, sleep_plugin(), "--allow-load", f"--max-memory={max_memory}") as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        with case(server, channel, folder) as start:
            began = time.monotonic()
            call = start()
            code, details = call.code().name, call.details()
            seconds = time.monotonic() - began
        with Client(server.grpc) as client:
            assert client.predict("double", [[1]])["y"].values.item() == 2
        peak = server.memory("VmHWM")
    if code not in REFUSALS or words not in details:
        return f"{code}: {details}", False
    figure = f"refused after {seconds * 1e3:,.0f} ms, {peak / 1e6:,.0f} MB"
    return figure, seconds <= MOST_SECONDS and peak <= MAX_MEMORY


def measure(folder):
    """Yields each case's name, its time and peak resident size, and whether both are in bounds."""
    for name in ("bert", "double", "double_bytes", "expander", "reshaper"):
        models.SERVED[name]().save(folder / f"{name}.onnx")
    blockable_model().save(folder / "blockable.onnx")
    with_input(lambda g, x: endless(g, x, 1)).save(folder / "endless.onnx")
    for name, arguments in CASES.items():
        yield name, *refuse(folder, *arguments)
