"""Clumsy clients that hold on to a part of the server, and the models that they call."""

import resource
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from tritonclient.grpc import service_pb2

from examples.local_server import BIN, LocalServer
from tests.e2e.support.graphs import Graph
from tests.e2e.support.models import TOKENS
from tests.e2e.support.raw_grpc import STREAM_INFER, RawConnection, framed


def head(words=32_000):
    """A language model's head. Each id of a request becomes 4 * `words` bytes of its reply."""
    g = Graph()
    x = g.Gather(g.weights(100, 16), g.input("ids", "int64", TOKENS))
    return g.output("logits", g.MatMul(x, g.weights(16, words)))


def ids(sequences, steps=128):
    return list(np.arange(sequences * steps).reshape(sequences, steps) % 100)


@contextmanager
def unread_stream(server, requests, steps=128):
    """Writes requests for "head" on one stream, as far as the server listens, and reads nothing."""
    request = service_pb2.ModelInferRequest(
        model_name="head",
        inputs=[{"name": "ids", "datatype": "INT64", "shape": [1, steps]}],
        raw_input_contents=[ids(1, steps)[0].tobytes()],
    )
    with RawConnection(server.grpc, deaf=True) as connection:
        call = connection.start(STREAM_INFER)
        data = framed(request.SerializeToString()) * requests
        while data and (room := connection.room(call)) > 0:
            connection.send(call, data[:room])
            data = data[room:]
            connection.ping()
        connection.wait_until(lambda: call.received or call.code)
        yield connection, call


@contextmanager
def late_calls(server, message, count):
    """Starts calls, of which every other one sends a few bytes, and the rest only their headers.

    Yields a function that sends what is missing, and returns the ended calls.
    """
    data = framed(message)
    with RawConnection(server.grpc) as connection:
        calls = [(connection.start(), 8 * (index % 2)) for index in range(count)]
        for call, sent in calls:
            connection.send(call, data[:sent])
        connection.ping()
        yield lambda: [connection.finish(call, data[sent:]) for call, sent in calls]


@contextmanager
def idle_connections(server, count):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        yield [stack.enter_context(RawConnection(server.grpc)) for _ in range(count)]


def server_with_descriptors(count, *arguments):
    """The server cannot raise this limit."""
    return LocalServer(
        f"--nofile={count}", BIN / "ragtime-server", *arguments, program=Path("prlimit")
    )
