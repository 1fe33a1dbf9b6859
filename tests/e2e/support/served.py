"""Many small graphs in one server, each called with its items together and alone."""

from contextlib import contextmanager

from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.company import ample_budgets, assert_same_bits_in_company


@contextmanager
def serving(folder, graphs, *flags):
    """Yields a function of a graph's name and its items, which returns each item's output."""
    for name, graph in graphs.items():
        graph.save(folder / f"{name}.onnx")
    # A file called model.onnx is named after its folder.
    names = {path.stem for path in [folder, *folder.glob("*")] if path.suffix == ".onnx"} - {
        "model"
    }
    with (
        LocalServer(folder, *ample_budgets(names), *flags) as server,
        Client(server.grpc) as client,
    ):

        def answer(name, items, output="y"):
            if len(items) == 1:
                return client.predict(name, items)[output].unpadded()
            alone = [[client.predict(name, [item])[output].values[0]] for item in items]
            together = assert_same_bits_in_company(client, name, items, alone, [output])
            return together[output].unpadded()

        yield answer


def open_shape(shape):
    return ["n", int(shape[0]), *[None] * (len(shape) - 1)]
