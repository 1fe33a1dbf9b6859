"""Small models with state, and the flags that serve them."""

import numpy as np

from tests.e2e.support.graphs import Graph


def running_total(factor=1.0):
    """y is factor times the sum of all steps so far. Any order of chunks gives another `trace`."""
    g = Graph()
    x = g.input("x", "float32", ["batch", "steps"])
    before = g.input("before", "float32", ["batch", 2])
    added = g.ReduceSum(x, [1])
    after = g.Add(g.Mul(before, np.float32([1, 0.5])), added)
    total, trace = g.Split(after, axis=1, num_outputs=2, outputs=2)
    return g.output("y", g.Mul(total, factor)).output("trace", trace).output("after", after)


def history():
    """Its state grows by each chunk, and is its only output."""
    g = Graph()
    x = g.input("x", "float32", ["batch", "steps"])
    return g.output("all", g.Concat(g.input("past", "float32", ["batch", "earlier"]), x, axis=1))


def lookup():
    """Sums rows of a table, and so fails while it runs if an id is outside that."""
    g = Graph()
    rows = g.Gather(np.float32([1, 10, 100]), g.input("ids", "int64", ["batch", "steps"]))
    return g.output("y", g.CumSum(rows, np.int64(1)))


def tagger():
    """A convolution that looks two steps ahead, and an LSTM. It exports no state."""
    g = Graph()
    x = g.Transpose(g.input("x", "float32", ["batch", "steps", 4]), perm=[0, 2, 1])
    x = g.Transpose(g.Relu(g.Conv(x, g.weights(8, 4, 5), pads=[2, 2])), perm=[2, 0, 1])
    y = g.LSTM(x, g.weights(1, 32, 8), g.weights(1, 32, 8), hidden_size=8)
    return g.output("y", g.Transpose(g.Squeeze(y, [1]), perm=[1, 0, 2]))


def arguments(folder):
    """Saves the models, and returns the server's arguments for them."""
    models = {"total": running_total(), "history": history(), "lookup": lookup()}
    for name, graph in (models | {"tagger": tagger(), "plain": tagger()}).items():
        graph.save(folder / f"{name}.onnx")
    settings = "total.state:before=after,history.state:past=all,lookup.stream=1,tagger.stream=1"
    return folder, f"--set={settings}"


def recording(steps, seed=0):
    """An input for `tagger`."""
    return np.random.default_rng(seed).standard_normal((steps, 4), np.float32)


def total(prediction):
    return prediction["y"].values.item()
