"""Random networks that need only the steps so far, and a few ahead."""

from dataclasses import dataclass, replace

import numpy as np

from tests.e2e.support.graphs import Graph


@dataclass(frozen=True)
class Value:
    """Its shape is [1, channels, T], or has a height before or after T."""

    name: str
    channels: int
    height: int
    length: int
    """For a sequence of the length that the network is made for."""
    clock: int = 0
    """Values of one clock are equally long in the end, though some look further ahead."""


class RandomStream:
    LENGTH = 90

    def __init__(self, seed):
        self.g = Graph(seed=seed)
        self.random = self.g.random
        self.rank = self.pick(1, 1, 2)
        self.time = self.pick(0, 1) if self.rank == 2 else 0  # Among the spatial axes.
        self.is_wide = seed % 5 == 0  # Winograd's method would suit its convolutions.
        self.is_exact = True
        channels = 64 if self.is_wide else self.pick(1, 3, 8)
        self.first = Value("x", channels, self.pick(4, 7) if self.rank == 2 else 1, self.LENGTH)
        self.g.input("x", "float32", ["batch", channels, *self.spatial("time", self.first.height)])
        self.values = [self.first]
        if self.is_wide:
            self.values.append(self.same_conv(self.first, 3, 64))
        layers = [self.same_conv, self.conv, self.pool, self.conv_transpose, self.pad, self.slice]
        layers += [self.causal_conv, self.join, self.join, self.recurrent, self.running_sum]
        layers += [self.across_channels, self.quantized_conv, self.residual_block, self.upsample]
        for _ in range(self.pick(2, 4, 7)):
            self.values.append(self.pick(*layers)(self.values[-1]))
        self.g.output("y", self.values[-1].name).output("inner", self.pick(*self.values).name)

    def sequence(self, length):
        shape = [self.first.channels, *self.spatial(length, self.first.height)]
        return self.random.standard_normal(shape, np.float32)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def spatial(self, along_time, across):
        """Returns a list with an entry for each spatial axis."""
        return [along_time if axis == self.time else across for axis in range(self.rank)]

    def pads(self, begin, end, across=0):
        return self.spatial(begin, across) + self.spatial(end, across)

    def weights(self, *shape):
        scale = 1 / np.sqrt(np.prod(shape[1:]))
        return self.g.constant(self.random.normal(0, scale, shape).astype(np.float32))

    def resized(self, x, name, length, **changes):
        return replace(x, name=name, length=length, clock=len(self.g.proto.node), **changes)

    def convolve(self, x, kernel, filters=None, **attributes):
        """Returns the name and the channels of a convolution that keeps the height."""
        is_depthwise = filters is None and self.pick(False, False, True)
        filters = x.channels if is_depthwise else filters or self.pick(2, 5, 16)
        across = 3 if self.is_wide else self.pick(1, 3)
        if "pads" in attributes:
            attributes["pads"] = self.pads(*attributes["pads"], across // 2)
        depth = 1 if is_depthwise else x.channels
        weights = self.weights(filters, depth, *self.spatial(kernel, across))
        group = x.channels if is_depthwise else 1
        bias = self.g.weights(filters)
        return self.g.Conv(x.name, weights, bias, group=group, **attributes), filters

    def same_conv(self, x, kernel=None, filters=None):
        dilation = 1 if kernel else self.pick(1, 2, 5)
        kernel = kernel or self.between(1, 5)
        reach = (kernel - 1) * dilation
        ahead = self.between(0, reach)
        name, channels = self.convolve(
            x, kernel, filters, pads=(reach - ahead, ahead), dilations=self.spatial(dilation, 1)
        )
        return replace(x, name=self.pick(self.g.Relu, self.g.Identity)(name), channels=channels)

    def residual_block(self, x):
        kernel = self.pick(None, 1)  # A 1x1 convolution fuses with a depthwise one before it.
        y = self.same_conv(self.same_conv(x), kernel, filters=x.channels)
        total = self.g.Add(y.name, x.name)
        if x.channels % 2 == 0:
            statistics = [self.g.weights(x.channels) for _ in range(3)]
            total = self.g.BatchNormalization(total, *statistics, np.ones(x.channels, np.float32))
        return replace(x, name=self.g.Relu(total))

    def conv(self, x):
        kernel, stride, dilation = self.between(1, 5), self.between(1, 3), self.pick(1, 1, 2)
        if x.length < 24:
            return self.conv_transpose(x)
        strides = self.spatial(stride, 1)
        if self.pick(True, False, False) and (stride == 1 or kernel <= 2):
            name, channels = self.convolve(x, kernel, strides=strides, auto_pad="SAME_UPPER")
            return self.resized(x, name, -(-x.length // stride), channels=channels)
        pads = self.between(0, 4), self.between(0, 4)
        dilations = self.spatial(dilation, 1)
        name, channels = self.convolve(x, kernel, strides=strides, pads=pads, dilations=dilations)
        length = (x.length + sum(pads) - (kernel - 1) * dilation - 1) // stride + 1
        return self.resized(x, name, length, channels=channels)

    def causal_conv(self, x):
        """As in a temporal convolutional network: padded at both ends, and then cut."""
        dilation = self.pick(1, 2, 4)
        reach = 2 * dilation
        dilations = self.spatial(dilation, 1)
        name, channels = self.convolve(x, 3, pads=(reach, reach), dilations=dilations)
        return replace(
            x, name=self.g.Slice(name, [0], [-reach], [2 + self.time]), channels=channels
        )

    def pool(self, x):
        if x.length < 24:
            return self.same_conv(x)
        op = self.pick("MaxPool", "AveragePool", "AveragePool", "LpPool")
        kernel, stride = self.between(2, 5), self.between(1, 3)
        begin, end = self.between(0, kernel - 1), self.between(0, kernel - 1)
        attributes = {"ceil_mode": self.pick(0, 1)}
        if op == "AveragePool":
            attributes["count_include_pad"] = self.pick(0, 1)
        across = self.pick(1, 3)
        name = self.g.node(
            op,
            x.name,
            kernel_shape=self.spatial(kernel, across),
            strides=self.spatial(stride, 1),
            pads=self.pads(begin, end, across // 2),
            **attributes,
        )
        return self.resized(x, name, (x.length + begin + end - kernel) // stride + 1)

    def conv_transpose(self, x):
        kernel, dilation = self.between(1, 6), self.pick(1, 1, 2)
        stride = self.between(1, 3) if x.length < 200 else 1
        begin, end, extra = self.between(0, 3), self.between(0, 3), self.between(0, stride - 1)
        name = self.g.ConvTranspose(
            x.name,
            self.weights(x.channels, x.channels, *self.spatial(kernel, 1)),
            self.g.weights(x.channels),
            strides=self.spatial(stride, 1),
            dilations=self.spatial(dilation, 1),
            pads=self.pads(begin, end),
            output_padding=self.spatial(extra, 0),
        )
        added = (kernel - 1) * dilation + 1 + extra - begin - end - stride
        if stride == 1 and added > -3 and self.pick(True, False):  # It absorbs this residual.
            longer = self.g.Pad(x.name, [0, added], None, [2 + self.time])
            name = self.g.Tanh(self.g.Add(name, longer))
        return self.resized(x, name, x.length * stride + added)

    def upsample(self, x):
        factor = self.between(2, 3) if x.length < 200 else 1
        modes = self.pick(
            {}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        )
        name = self.g.Resize(x.name, None, np.float32([1, 1, *self.spatial(factor, 1)]), **modes)
        return self.resized(x, name, x.length * factor)

    def pad(self, x):
        mode = self.pick("constant", "reflect", "edge", "zeros")
        least = -2 if mode == "constant" and x.length > 24 else 0
        begin, end = self.between(least, 4), self.between(least, 4)
        if mode == "zeros":
            zeros = np.zeros([1, x.channels, *self.spatial(begin + 1, x.height)], np.float32)
            name = self.g.Concat(zeros, x.name, axis=2 + self.time)
            return self.resized(x, name, x.length + begin + 1)
        across = self.between(0, self.rank - 1)
        pads = [0, 0, *self.spatial(begin, across), 0, 0, *self.spatial(end, 0)]
        name = self.g.Pad(x.name, pads, 0.5 if mode == "constant" else None, mode=mode)
        return self.resized(x, name, x.length + begin + end, height=x.height + across)

    def slice(self, x):
        if x.length < 24:
            return self.pad(x)
        begin, dropped, stride = self.between(0, 3), self.between(0, 3), self.between(1, 2)
        name = self.g.Slice(x.name, [begin], [-dropped or 2**62], [2 + self.time], [stride])
        return self.resized(x, name, (x.length - begin - dropped - 1) // stride + 1)

    def join(self, x):
        """Joins branches that look ahead by different numbers of steps."""
        alike = [each for each in self.values if (each.clock, each.height) == (x.clock, x.height)]
        other = self.same_conv(self.pick(*alike), filters=x.channels)
        if self.pick(True, False):
            return replace(
                x, name=self.pick(self.g.Add, self.g.Mul, self.g.Max)(x.name, other.name)
            )
        third = self.same_conv(x)
        name = self.g.Concat(x.name, other.name, third.name, axis=1)
        return replace(x, name=name, channels=2 * x.channels + third.channels)

    def recurrent(self, x):
        """A 2-D value has a cell for each line of its height."""
        g, units = self.g, self.pick(3, 16)
        op, gates = self.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
        order = [2, 0, 1] if self.rank == 1 else [2 + self.time, 0, 3 - self.time, 1]
        steps = g.Transpose(x.name, perm=order)
        length = g.Shape(steps, end=1)
        steps = g.Reshape(steps, g.Concat(length, [-1, x.channels], axis=0))
        weights = [g.weights(1, gates * units, depth) for depth in (x.channels, units)]
        initial = self.pick(None, g.weights(1, x.height, units))
        y = g.node(
            op, steps, *weights, g.weights(1, 2 * gates * units), None, initial, hidden_size=units
        )
        y = g.Reshape(y, g.Concat(length, [-1, *[x.height] * (self.rank - 1), units], axis=0))
        return replace(x, name=g.Transpose(y, perm=np.argsort(order).tolist()), channels=units)

    def running_sum(self, x):
        total = self.g.CumSum(x.name, np.int64(2 + self.time), exclusive=self.pick(0, 1))
        return replace(x, name=self.g.Mul(total, 0.1))

    def across_channels(self, x):
        g, kind = self.g, self.between(0, 2)
        if kind == 0:
            return replace(x, name=g.Softmax(x.name, axis=1))
        if kind == 1:
            return replace(x, name=g.Sub(x.name, g.Mul(g.ReduceMean(x.name, [1]), 0.5)))
        ones = np.ones(x.channels, np.float32)
        shifts = [g.weights(x.channels) for _ in range(2)]
        return replace(x, name=g.BatchNormalization(x.name, ones, *shifts, 2 * ones))

    def quantized_conv(self, x):
        """Its input's zero point is the padding."""
        g, zero = self.g, np.uint8(self.between(100, 150))
        self.is_exact = False
        narrow = g.DequantizeLinear(g.QuantizeLinear(x.name, 0.05, zero), 0.05, zero)
        weights = self.random.integers(-60, 60, [4, x.channels, *self.spatial(3, 1)], np.int8)
        weights = g.DequantizeLinear(weights, 0.02 / x.channels**0.5, np.int8(0))
        return replace(x, name=g.Conv(narrow, weights, pads=self.pads(1, 1)), channels=4)
