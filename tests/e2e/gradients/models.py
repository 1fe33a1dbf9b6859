"""Models to ask for gradients. Each can be built in FP64 too, for finite differences."""

import numpy as np

from tests.e2e.gradients.cases import TypedGraph

VOCABULARY, WIDTH, CLASSES = 30, 20, 3


def table():
    return np.random.default_rng(7).standard_normal((VOCABULARY, WIDTH), np.float32)


def encoder(dtype="float32", takes_ids=True):
    """Masked attention, with the outputs "logits" for a text and "tags" for each token."""
    g = TypedGraph(dtype)
    if takes_ids:
        x = g.Gather(table(), g.input("input_ids", "int64", ["n", "t"]))
    else:
        x = g.input("vectors", dtype, ["n", "t", WIDTH])
    real = g.CastLike(g.input("attention_mask", "int64", ["n", "t"]), x)
    query, key, value = (g.MatMul(x, g.weights(WIDTH, WIDTH)) for _ in range(3))
    scores = g.Mul(g.MatMul(query, g.Transpose(key, perm=[0, 2, 1])), 0.2)
    weights = g.Softmax(g.Add(scores, g.Mul(g.Sub(1.0, g.Unsqueeze(real, [1])), -1e9)))
    hidden = g.Add(x, g.Gelu(g.MatMul(weights, value)))
    hidden = g.LayerNormalization(hidden, g.weights(WIDTH), g.weights(WIDTH), epsilon=1.0)
    pooled = g.ReduceSum(g.Mul(hidden, g.Unsqueeze(real, [2])), [1], keepdims=0)
    g.output("logits", g.MatMul(pooled, g.weights(WIDTH, CLASSES)))
    return g.output("tags", g.MatMul(hidden, g.weights(WIDTH, CLASSES)))


def time_major(dtype="float32", takes_ids=True):
    """An LSTM that transposes its ids before it looks them up."""
    g = TypedGraph(dtype)
    if takes_ids:
        ids = g.Cast(g.input("ids", "int32", ["n", "t"]), to=7)
        x = g.Gather(table(), g.Transpose(g.Reshape(ids, [0, -1]), perm=[1, 0]))
    else:
        x = g.Transpose(g.input("vectors", dtype, ["n", "t", WIDTH]), perm=[1, 0, 2])
    _, last = g.LSTM(x, g.weights(1, 32, WIDTH), g.weights(1, 32, 8), hidden_size=8, outputs=2)
    return g.output("y", g.MatMul(g.Squeeze(last, [0]), g.weights(8, CLASSES)))


def image(dtype="float32", pixels=None):
    g = TypedGraph(dtype)
    x = g.CastLike(g.input("image", pixels or dtype, ["n", 2, 6, 5]), g.constant(0.0))
    hidden = g.Tanh(g.Conv(g.Mul(x, 0.3), g.weights(16, 2, 3, 3), pads=[1] * 4))
    pooled = g.Flatten(g.GlobalAveragePool(g.AveragePool(hidden, kernel_shape=[2, 2])))
    return g.output("y", g.MatMul(pooled, g.weights(16, CLASSES)))


def awkward():
    g = TypedGraph("float32")
    a, b = g.input("a", "float32", ["n", 4]), g.input("b", "float32", ["n", 4])
    g.input("count", "int64", ["n", 1])
    g.output("floor", g.Floor(a)).output("product", g.Mul(a, b)).output("best", g.ArgMax(a, axis=1))
    return g.output("step", g.Where(g.Greater(a, 0.0), b, 0.0))


def save_all(folder):
    graphs = {
        "encoder": encoder(),
        "encoder64": encoder("float64", takes_ids=False),
        "time_major": time_major(),
        "time_major64": time_major("float64", takes_ids=False),
        "image": image(),
        "image64": image("float64"),
        "bytes": image(pixels="uint8"),
        "half": image("float16"),
        "awkward": awkward(),
    }
    for name, g in graphs.items():
        g.save(folder / f"{name}.onnx")
    return list(graphs)
