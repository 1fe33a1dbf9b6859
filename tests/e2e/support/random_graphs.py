"""Seeded random graphs over sequences [n, steps, width] and images [n, channels, height, width].

Layers are spelt as exporters spell them, and read any earlier value, so that the rewrites meet
their patterns whole, broken, and with readers in the middle. All are continuous and keep values
near 1, so that rounding stays small.
"""

from dataclasses import dataclass, replace

import numpy as np

from tests.e2e.support.graphs import Graph

WIDTHS = [1, 2, 3, 5, 8, 16, 17, 24, 32, 33, 48, 64, 70]
FUNCTIONS = (
    "Abs Atan Cos Elu Erf Gelu HardSigmoid HardSwish Identity LeakyRelu Mish Neg Relu Selu "
    "Sigmoid Sin Softplus Softsign Tanh"
).split()


@dataclass(frozen=True)
class Value:
    name: str
    is_image: bool
    width: int
    """The features of a step, or the channels of a pixel."""
    extent: str
    """Values that have the same one have the same open sizes."""

    @property
    def axis(self):
        """Of the width."""
        return 1 if self.is_image else 2

    @property
    def open_axes(self):
        return [2, 3] if self.is_image else [1]


class RandomGraph:
    def __init__(self, seed):
        self.random, self.g = np.random.default_rng(seed), Graph(seed=seed)
        is_image, width = self.coin(), self.pick(WIDTHS)
        shape = ["n", width, "h", "w"] if is_image else ["n", "t", width]
        self.values = [Value(self.g.input("x", "float32", shape), is_image, width, "x")]
        for _ in range(self.random.integers(2, 10)):
            x = self.values[-1] if self.random.random() < 0.8 else self.pick(self.values)
            layer = self.pick(ANY + (ON_IMAGES if x.is_image else ON_SEQUENCES))
            y = layer(self, x)
            self.values.append(replace(x, name=y) if isinstance(y, str) else y)
        self.g.output("y", self.values[-1].name)
        if self.coin():
            self.g.output("z", self.pick(self.values[1:]).name)

    def items(self):
        x = self.values[0]

        def item():
            longest = self.pick([3, 9, 20])
            height, width = self.random.integers(1, longest + 1, 2)
            shape = (x.width, height, width) if x.is_image else (2 * width - 1, x.width)
            return self.random.standard_normal(shape, np.float32)

        return [item() for _ in range(4)]

    def coin(self):
        return bool(self.random.integers(2))

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def weights(self, *shape, depth=1):
        return self.random.normal(0, depth**-0.5, shape).astype(np.float32)

    def constant_for(self, x):
        shapes = [(x.width, 1, 1), (1, x.width, 1, 1)] if x.is_image else [(x.width,), (1, x.width)]
        return self.weights(*self.pick([(), (1,), *shapes, *shapes]))

    def either_way(self, op, a, b):
        return self.g.node(op, *((a, b) if self.coin() else (b, a)))

    def function(self, x):
        return self.g.node(self.pick(FUNCTIONS), x.name)

    def spelt_function(self, x):
        g, y = self.g, x.name
        return self.pick(
            [
                lambda: g.Clip(y, self.pick([None, -0.5, 0.0]), self.pick([None, 0.7, 6.0])),
                lambda: g.PRelu(y, self.constant_for(x)),
                lambda: self.either_way("Mul", y, g.Sigmoid(g.Mul(y, self.pick([1.0, 1.702])))),
                lambda: g.Div(g.Mul(y, g.Clip(g.Add(y, 3.0), 0.0, 6.0)), self.pick([6.0, 5.0])),
                lambda: g.Mul(g.Mul(y, g.Add(g.Erf(g.Div(y, 2**0.5)), 1.0)), self.pick([0.5, 0.4])),
                lambda: g.Sqrt(g.Add(g.Pow(y, 2.0), 0.5)),
                lambda: g.Where(g.Greater(y, 0.0), y, g.Mul(y, 0.1)),
            ]
        )()

    def with_constant(self, x):
        constant = self.constant_for(x)
        if self.random.random() < 0.2:
            return self.g.Div(x.name, np.asarray(np.abs(constant) + np.float32(0.5)))
        return self.either_way(self.pick(["Add", "Add", "Mul", "Sub", "Max"]), x.name, constant)

    def with_value(self, x):
        alike = [y for y in self.values if replace(y, name=x.name) == x]
        other = self.pick(alike).name
        if self.random.random() < 0.3:
            other = self.g.node(self.pick(["ReduceMean", "ReduceMax"]), other, x.open_axes)
        op = self.pick(["Add", "Add", "Sub", "Mul", "Min"])
        return self.either_way(op, x.name, self.g.Tanh(other) if op == "Mul" else other)

    def softmax(self, x):
        return self.g.Softmax(x.name, axis=self.pick([x.axis, *x.open_axes]))

    def concat(self, x):
        other = self.pick([y for y in self.values if y.extent == x.extent])
        name = self.g.Concat(x.name, other.name, axis=x.axis)
        return replace(x, name=name, width=x.width + other.width)

    def resize(self, x):
        axis = self.pick(x.open_axes)
        mode = self.pick(["constant", "edge"])
        name = self.pick(
            [
                lambda: self.g.Slice(x.name, [0], [999], [axis], [2]),
                lambda: self.g.Slice(x.name, [-1], [-999], [axis], [-1]),
                lambda: self.g.Slice(x.name, *self.pick([([0], [1]), ([-1], [2**62])]), [axis]),
                lambda: self.g.Gather(x.name, [self.pick([0, -1, -1])], axis=axis),
                lambda: self.g.Pad(x.name, [1, 2], None, [axis], mode=mode),
                lambda: self.g.Concat(x.name, x.name, axis=axis),
                lambda: self.g.ReduceMean(x.name, [axis]),
            ]
        )()
        return replace(x, name=name, extent=name)

    def dense(self, x, width=None):
        width = width or self.pick(WIDTHS)
        name = self.g.MatMul(x.name, self.weights(x.width, width, depth=x.width))
        name = self.either_way("Add", name, self.weights(width)) if self.coin() else name
        return replace(x, name=name, width=width)

    def layer_norm(self, x):
        g, scale, shift = self.g, self.weights(x.width), self.weights(x.width)
        if self.coin():
            return g.LayerNormalization(x.name, scale, shift, epsilon=0.1)
        axes = [self.pick([-1, -1, 1])]
        centred = g.Sub(x.name, g.ReduceMean(x.name, axes))
        spread = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes), 0.1))
        return g.Add(g.Mul(g.Div(centred, spread), scale), shift)

    def attention(self, x):
        g, heads, features = self.g, self.pick([1, 2, 3]), self.pick([1, 4, 17])
        others = [y for y in self.values if not y.is_image]
        memory = self.pick(others) if self.coin() else x

        def split(source, order):
            flat = g.Tanh(self.dense(source, heads * features).name)
            return g.Transpose(g.Reshape(flat, [0, 0, heads, features]), perm=order)

        scores = g.MatMul(split(x, [0, 2, 1, 3]), split(memory, [0, 2, 3, 1]))
        scores = g.Div(scores, features**0.5)
        if self.coin():
            scores = g.Add(scores, g.Unsqueeze(g.ReduceMean(memory.name, [2], keepdims=0), [1, 2]))
        mixed = g.MatMul(g.Softmax(scores), split(memory, [0, 2, 1, 3]))
        name = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, heads * features])
        return replace(x, name=name, width=heads * features)

    def recurrent(self, x):
        op, gates = self.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
        direction, units = self.pick(["forward", "reverse", "bidirectional"]), self.pick(WIDTHS)
        ways = 1 + (direction == "bidirectional")
        states = self.g.node(
            op,
            self.g.Transpose(x.name, perm=[1, 0, 2]),
            self.weights(ways, gates * units, x.width, depth=x.width),
            self.weights(ways, gates * units, units, depth=9 * units),
            hidden_size=units,
            direction=direction,
        )
        name = self.g.Reshape(self.g.Transpose(states, perm=[2, 0, 1, 3]), [0, 0, ways * units])
        return replace(x, name=name, width=ways * units)

    def to_image(self, x):
        name = self.g.Unsqueeze(self.g.Transpose(x.name, perm=[0, 2, 1]), [self.pick([2, 3])])
        return Value(name, True, x.width, name)

    def to_sequence(self, x):
        name = self.g.Transpose(self.g.Reshape(x.name, [0, x.width, -1]), perm=[0, 2, 1])
        return Value(name, False, x.width, name)

    def window(self, x, op, *inputs, kernel, width, **attributes):
        strides = self.pick([[1, 1], [1, 1], [2, 2], [2, 1]])
        pads = [size // 2 for size in kernel] * 2
        name = self.g.node(
            op, x.name, *inputs, kernel_shape=kernel, strides=strides, pads=pads, **attributes
        )
        return Value(name, True, width, x.extent if strides == [1, 1] else name)

    def conv(self, x, groups=1, kernel=None):
        kernel = kernel or self.pick([[1, 1], [1, 1], [3, 3], [3, 3], [1, 5]])
        filters = self.pick(WIDTHS) if groups == 1 else groups * self.pick([1, 1, 1, 2])
        channels = x.width // groups
        weights = self.weights(filters, channels, *kernel, depth=channels * np.prod(kernel))
        bias = self.weights(filters) if self.coin() else None
        return self.window(x, "Conv", weights, bias, kernel=kernel, width=filters, group=groups)

    def depthwise(self, x):
        return self.conv(x, x.width, self.pick([[3, 3], [3, 3], [5, 5], [3, 1]]))

    def inverted_residual(self, x):
        for layer in (lambda y: self.conv(y, 1, [1, 1]), self.depthwise):
            self.values.append(x := layer(x))
            x = replace(x, name=self.function(x))
        return self.conv(x, 1, [1, 1])

    def pool(self, x):
        op = self.pick(["MaxPool", "AveragePool"])
        return self.window(x, op, kernel=self.pick([[1, 1], [3, 3], [1, 3]]), width=x.width)

    def batch_norm(self, x):
        scale, shift, mean, spread = (self.weights(x.width) for _ in range(4))
        return self.g.BatchNormalization(x.name, scale, shift, mean, np.abs(spread) + 1)


def layers(names):
    return [getattr(RandomGraph, name) for name in names.split()]


ANY = layers(
    "function spelt_function with_constant with_constant with_value with_value softmax concat "
    "resize"
)
ON_SEQUENCES = layers("dense dense dense layer_norm attention recurrent to_image")
ON_IMAGES = layers("conv conv conv depthwise inverted_residual pool batch_norm to_sequence")
