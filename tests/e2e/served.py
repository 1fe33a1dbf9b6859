"""Many small graphs in one server, each called with its items together and alone."""

from contextlib import contextmanager

from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.calls import assert_same_bits


@contextmanager
def serving(folder, graphs, *flags):
    """Yields a function of a graph's name and its items, which returns each item's output."""
    for name, graph in graphs.items():
        graph.save(folder / f"{name}.onnx")
    with LocalServer(folder, *flags) as server, Client(server.grpc) as client:

        def answer(name, items, output="y"):
            together = client.predict(name, items)[output].unpadded()
            for item, ours in zip(items, together, strict=True):
                assert_same_bits(ours, client.predict(name, [item])[output].values[0])
            return together

        yield answer


def open_shape(shape):
    return ["n", int(shape[0]), *[None] * (len(shape) - 1)]
