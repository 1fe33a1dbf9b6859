"""Small models with seeded weights."""

import math

import numpy as np
from onnx import TensorProto

from tests.e2e.support.graphs import Graph

VOCABULARY, POSITIONS, WIDTH, HEADS = 100, 40, 24, 3
TOKENS = ["batch", "steps"]


def dense(g, x, inputs, outputs):
    return g.Add(g.weights(outputs), g.MatMul(x, g.weights(inputs, outputs)))


def layer_norm(g, x):
    if g.opset >= 17:
        return g.LayerNormalization(x, g.weights(WIDTH), g.weights(WIDTH), epsilon=1e-12)
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-12))
    return g.Add(g.Mul(g.Div(centred, deviation), g.weights(WIDTH)), g.weights(WIDTH))


def gelu(g, x):
    if g.opset >= 20:
        return g.Gelu(x)
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5)


def self_attention(g, x, mask):
    def reshape(value, *last):
        leading = g.Slice(g.Shape(value), [0], [2])
        return g.Reshape(value, g.Concat(leading, list(last), axis=0))

    def heads(order):
        return g.Transpose(reshape(dense(g, x, WIDTH, WIDTH), HEADS, WIDTH // HEADS), perm=order)

    q, k, v = heads([0, 2, 1, 3]), heads([0, 2, 3, 1]), heads([0, 2, 1, 3])
    root = math.sqrt(WIDTH // HEADS)
    if g.opset < 17:
        weights = g.Softmax(g.Add(g.Div(g.MatMul(q, k), root), mask), axis=3)
    else:
        weights = g.Softmax(g.Add(g.MatMul(g.Mul(q, root**-0.5), g.Mul(k, root**-0.5)), mask))
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    mixed = reshape(g.Transpose(g.MatMul(weights, v), perm=[0, 2, 1, 3]), WIDTH)
    return dense(g, mixed, WIDTH, WIDTH)


def bert(opset=11, layers=2):
    """Spelled as exporters spell them at this opset."""
    g = Graph(opset)
    ids, mask, types = (
        g.input(name, "int64", TOKENS) for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    positions = g.Slice(np.arange(POSITIONS)[None], [0], g.Gather(g.Shape(ids), [1]), [1])
    x = g.Gather(g.weights(VOCABULARY, WIDTH, name="word_embeddings"), ids)
    x = g.Add(x, g.Gather(g.weights(2, WIDTH), types))
    x = layer_norm(g, g.Add(x, g.Gather(g.weights(POSITIONS, WIDTH), positions)))
    if opset < 17:
        mask = g.Cast(g.Unsqueeze(mask, axes=[1, 2]), to=TensorProto.FLOAT)
        mask = g.Mul(g.Sub(1.0, mask), float(np.finfo(np.float32).min))
    else:
        mask = g.Where(g.Cast(g.Unsqueeze(mask, [1, 2]), to=TensorProto.BOOL), 0.0, -math.inf)
    for _ in range(layers):
        x = layer_norm(g, g.Add(self_attention(g, x, mask), x))
        hidden = gelu(g, dense(g, x, WIDTH, 2 * WIDTH))
        x = layer_norm(g, g.Add(dense(g, hidden, 2 * WIDTH, WIDTH), x))
    pooled = g.Tanh(g.Gemm(g.Gather(x, 0, axis=1), g.weights(5, WIDTH), g.weights(5), transB=1))
    return g.output("hidden", x).output("pooled", pooled)


def double(dtype="float32", batch="batch"):
    g = Graph()
    x = g.input("x", dtype, [batch, "steps"])
    return g.output("y", g.Add(x, x))


def reshaper():
    """Outputs whose axes are not the input's."""
    g = Graph()
    x = g.input("x", "float32", [*TOKENS, 2])
    g.output("time_first", g.Transpose(x, perm=[1, 0, 2]))
    g.output("time_last", g.Transpose(x, perm=[0, 2, 1]))
    g.output("strided", g.Slice(x, [0], [2**62], [1], [2]))
    g.output("square", g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])))
    return g.output("mean", g.ReduceMean(x, [1], keepdims=0))


def lstm(time_first=False):
    """Returns [steps, batch, 8] and a state [2, batch, 4]. It may take them like that, too."""
    g = Graph()
    if time_first:
        x, state = (
            g.input("x", "float32", ["steps", "batch", 5]),
            g.input("h0", "float32", [2, "batch", 4]),
        )
    else:
        x, state = g.Transpose(g.input("x", "float32", [*TOKENS, 5]), perm=[1, 0, 2]), None
    inputs = (x, g.weights(2, 16, 5), g.weights(2, 16, 4), None, None, state)
    y, h = g.LSTM(*inputs, outputs=2, direction="bidirectional", hidden_size=4)
    return g.output("y", g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, 8])).output("h", h)


def nonzero():
    g = Graph()
    places = g.Gather(g.NonZero(g.input("x", "int64", TOKENS)), [1])
    return g.output("places", g.Mul(places, 10))


def scaler():
    """One input of rank 1, and one of rank 0."""
    g = Graph()
    x = g.input("x", "float32", TOKENS)
    each = g.Unsqueeze(g.input("each", "float32", ["batch"]), [1])
    return g.output("y", g.Add(g.Mul(x, each), g.input("all", "float32", [])))


def late_lookup():
    """Looks up its ids only after a long computation, and so fails in the middle of a run."""
    g = Graph()
    ids = g.input("ids", "int64", TOKENS)
    x = g.Gather(g.weights(8, 256), g.Min(g.Abs(ids), 7))
    for _ in range(8):
        x = g.Tanh(g.MatMul(x, g.weights(256, 256)))
    return g.output("y", g.Add(x, g.Gather(g.weights(50, 256, name="table"), ids)))


def bags():
    """It multiplies steps of 80 columns by weights, so those can stay sparse."""
    g = Graph()
    return g.output(
        "y", g.Tanh(g.MatMul(g.input("x", "float32", ["batch", "t", 80]), g.weights(80, 8)))
    )


def expander():
    g = Graph()
    return g.output("y", g.Expand(1.0, g.Reshape(g.input("shape", "int64", TOKENS), [-1])))


def doubler():
    """A file of two kilobytes, whose constants would come to 16 GB."""
    g = Graph()
    c = g.constant(np.ones(1, np.float64))
    for _ in range(30):
        c = g.Concat(c, c, axis=0)
    return g.output("y", g.Add(g.input("x", "float64", TOKENS), g.ReduceSum(c)))


def slow():
    """Takes about 0.1 ms of a core for each step."""
    g = Graph()
    x = g.Mul(g.Unsqueeze(g.input("x", "float32", TOKENS), [2]), g.weights(512))
    weights = g.weights(512, 512)
    for _ in range(16):
        x = g.Tanh(g.MatMul(x, weights))
    return g.output("y", g.ReduceMean(x, [2], keepdims=0))


SERVED = {
    "bert": bert,
    "new_bert": lambda: bert(20),
    "double": double,
    "double_bytes": lambda: double("uint8"),
    "double_one": lambda: double(batch=1),
    "expander": expander,
    "late_lookup": late_lookup,
    "lstm": lstm,
    "nonzero": nonzero,
    "reshaper": reshaper,
    "scaler": scaler,
    "slow": slow,
    "time_first_lstm": lambda: lstm(time_first=True),
}
