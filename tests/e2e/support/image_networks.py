"""Convolutions, what may be fused with them, and what may stand between two."""

import numpy as np

from tests.e2e.support.graphs import Graph

C = 20
SAME = {"pads": [1, 1, 1, 1]}
KINDS = {
    "Conv": lambda g, x: g.Conv(x, g.weights(C, C, 3, 3), g.weights(C), **SAME),
    "Conv-depthwise": lambda g, x: g.Conv(x, g.weights(C, 1, 3, 3), group=C, **SAME),
    "Conv-grouped": lambda g, x: g.Conv(x, g.weights(C, C // 2, 3, 3), group=2, **SAME),
    "Linear": lambda g, x: g.Conv(x, g.weights(C, C, 1, 1)),
    "ConvTranspose": lambda g, x: g.ConvTranspose(
        x, g.weights(C, C // 2, 3, 3), g.weights(C), group=2, **SAME
    ),
}


def batch_norm(g, y):
    return g.BatchNormalization(y, g.weights(C), g.weights(C), g.weights(C), np.full(C, 2, "f"))


# Of a convolution's result y, and its input x. All of each is fused.
ENDINGS = {
    "relu": lambda g, y, x: g.Relu(g.Add(batch_norm(g, y), x)),
    "clip": lambda g, y, x: g.Clip(g.Add(y, g.weights(1, C, 1, 1)), 0.0, 1.5),
    "leaky": lambda g, y, x: g.LeakyRelu(g.Add(g.Mul(2.0, y), 0.5), alpha=0.2),
    "prelu": lambda g, y, x: g.PRelu(g.Add(x, y), g.weights(C, 1, 1)),
    "sigmoid": lambda g, y, x: g.Sigmoid(g.Div(g.Sub(y, g.weights(C, 1, 1)), 3.0)),
    "tanh": lambda g, y, x: g.Tanh(g.Add(y, g.input("bias", "float32", ["n", C, 1, 1]))),
    "hard_sigmoid": lambda g, y, x: g.HardSigmoid(y, alpha=0.3),
    "hard_swish": lambda g, y, x: g.Div(g.Mul(y, g.Clip(g.Add(y, 3.0), 0.0, 6.0)), 6.0),
    "hard_swish_gated": lambda g, y, x: g.Mul(y, g.HardSigmoid(y, alpha=1 / 6)),
    "swish": lambda g, y, x: g.Mul(g.Sigmoid(y), y),
}

# Between two convolutions. None makes the channels move.
MIDDLES = {
    "excite": lambda g, y: g.Mul(y, g.Sigmoid(KINDS["Linear"](g, g.GlobalAveragePool(y)))),
    "split": lambda g, y: g.Concat(*g.Split(y, [5, 15], axis=1, outputs=2)[::-1], axis=-3),
    "slice": lambda g, y: g.Slice(y, [1], [99], [-1]),
    "pad": lambda g, y: g.Pad(y, [0, 0, 1, 0, 0, 0, 2, 1], mode="edge"),
    "resize": lambda g, y: g.Resize(y, None, np.float32([1, 1, 2, 1.5]), mode="linear"),
    "resize_back": lambda g, y: g.Resize(
        g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]), None, None, g.Shape(y)
    ),
    "norm": lambda g, y: g.InstanceNormalization(
        batch_norm(g, g.Abs(y)), g.weights(C), g.weights(C)
    ),
    "softmax": lambda g, y: g.Softmax(g.Sub(y, g.ReduceMax(y, [3])), axis=1),
    "round_trip": lambda g, y: g.Transpose(
        g.LayerNormalization(g.Transpose(y, perm=[0, 2, 3, 1]), g.weights(C)), perm=[0, 3, 1, 2]
    ),
    "idle_pool": lambda g, y: g.MaxPool(y, kernel_shape=[1, 1]),
}


def image_graph(build):
    g = Graph()
    return g.output("y", build(g, g.input("x", "float32", ["n", C, "height", "width"])))


def all_networks():
    networks = {
        f"{kind}-{name}": image_graph(lambda g, x, c=convolve, e=end: e(g, c(g, x), x))
        for kind, convolve in KINDS.items()
        for name, end in ENDINGS.items()
    }
    for name, middle in MIDDLES.items():
        networks[name] = image_graph(lambda g, x, c=KINDS["Conv"], m=middle: c(g, m(g, c(g, x))))
    return networks


def ragged_inputs(session):
    random = np.random.default_rng(0)
    sizes = [(2, 2), (5, 9), (3, 4), (2, 31)]
    inputs = {"x": [random.normal(size=(C, *size)).astype("f") for size in sizes]}
    if len(session.get_inputs()) > 1:
        inputs["bias"] = random.normal(size=(4, C, 1, 1)).astype("f")
    return inputs
