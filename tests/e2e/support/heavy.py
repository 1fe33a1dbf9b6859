"""Models that do a great deal of work for a small request.

Each takes one sequence of one number, which sets the size of the work, and returns one number.
"""

import numpy as np

from tests.e2e.support.graphs import Graph

LOOP_INPUTS = {"iteration": ("int64", []), "going": ("bool", []), "state": ("float32", [1, 1])}


def sized(work):
    """`work` takes the graph, the input and the input as a list of one integer."""
    g = Graph()
    x = g.input("x", "float32", [1, 1])
    size = g.Cast(g.Reshape(x, [1]), to=7)
    return g.output("y", g.Reshape(g.ReduceMean(work(g, x, size)), [1, 1]))


def filled(g, x, *sizes):
    """A tensor of this shape, whose sizes are numbers or lists of one integer."""
    shape = g.Concat(*(each if isinstance(each, str) else [each] for each in sizes), axis=0)
    return g.Expand(g.Sin(x), shape)


def attention(g, x, steps):
    tokens = g.MatMul(filled(g, x, 1, steps, 1), g.weights(1, 64))
    scores = g.MatMul(tokens, g.Transpose(tokens, perm=[0, 2, 1]))
    return g.MatMul(g.Softmax(scores), tokens)


def lstm(g, x, steps):
    weights = g.weights(1, 2048, 8), g.weights(1, 2048, 512)
    return g.LSTM(filled(g, x, steps, 1, 8), *weights, hidden_size=512)


def loop(g, x, iterations):
    def body(s, iteration, going, state):
        return [s.Identity(going), s.ReduceMean(s.Sin(s.Expand(state, [2000, 1])), [0])]

    return g.Loop(g.Squeeze(iterations), True, x, body=g.subgraph(LOOP_INPUTS, body))


def product(g, x, rows):
    return g.MatMul(filled(g, x, rows, 4096), g.weights(4096, 4096))


def convolution(g, x, side):
    return g.Conv(filled(g, x, 1, 16, side, side), g.weights(16, 16, 31, 31))


def pool(g, x, side):
    return g.AveragePool(filled(g, x, 1, 16, side, side), kernel_shape=[127, 127])


def attention_in_an_if(g, x, steps):
    return g.If(
        g.Greater(g.ReduceSum(x, keepdims=0), 0.0),
        then_branch=g.subgraph({}, lambda s: [s.ReduceMean(attention(s, x, steps), keepdims=0)]),
        else_branch=g.subgraph({}, lambda s: [s.ReduceMean(x, keepdims=0)]),
    )


def save(folder, *works):
    """Saves a model for each of `works`, under the function's name, and a Relu as "light"."""
    for work in works:
        sized(work).save(folder / f"{work.__name__}.onnx")
    g = Graph()
    g.output("y", g.Relu(g.input("x", np.float32, ["batch", "steps"]))).save(folder / "light.onnx")
    return folder
