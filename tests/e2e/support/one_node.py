"""Graphs whose inputs are given by example, many to a server."""

from contextlib import contextmanager

import numpy as np
import tritonclient.grpc as triton

from examples.local_server import LocalServer
from tests.e2e.support.calls import model_infer
from tests.e2e.support.graphs import Graph


def one_node(op, *inputs, opset=21, outputs=1, constants=(), **attributes):
    """Returns a graph and its feed. The inputs at the places `constants` are weights."""
    g, feed, names = Graph(opset), {}, []
    for place, x in enumerate(inputs):
        if x is None or place in constants:
            names.append(x)
            continue
        feed[f"x{place}"] = x = np.asarray(x)
        # Only the last size is fixed, which is what splitting heads needs.
        names.append(g.input(f"x{place}", x.dtype, [None] * (x.ndim - 1) + [*x.shape[-1:]]))
    for index, y in enumerate(np.atleast_1d(g.node(op, *names, outputs=outputs, **attributes))):
        g.output(f"y{index}", str(y))
    return g, feed


@contextmanager
def inferring(folder, cases, *flags):
    """Serves graphs with their feeds, by name. Yields a function from a name to its outputs."""
    for name, (graph, _) in cases.items():
        graph.save(folder / f"{name}.onnx")
    with LocalServer(folder, *flags) as server, triton.InferenceServerClient(server.grpc) as client:
        yield lambda name, **changes: model_infer(client, name, cases[name][1] | changes)
