"""Products of bytes against plain integers. ONNX Runtime is no oracle: on AVX2 it saturates."""

from itertools import product

import numpy as np
import pytest

from tests.e2e.support.calls import complaint, planned_operators
from tests.e2e.support.graphs import Graph
from tests.e2e.support.naive_conv import convolve, random_convolution
from tests.e2e.support.served import open_shape, serving


class Problem:
    """Half of the problems have only the ends of the ranges."""

    def __init__(self, op, seed):
        self.op, self.random, self.extreme = op, np.random.default_rng(seed), seed % 2
        x_type, w_type, y_type = self.random.choice(["uint8", "int8"], 3)
        if "Conv" in op:
            self.window, shape, inputs = random_convolution(self.random, 12)
            filters, self.column = shape[0], (-1, *[1] * (len(shape) - 2))
            declared = open_shape(inputs[0])
        else:
            self.window, shape = {}, tuple(self.random.integers(1, 80, 2))
            filters, self.column = shape[1], (-1,)
            inputs, declared = [(n, shape[0]) for n in (1, 13, 110)], ["n", None, int(shape[0])]
        each = (filters,) if self.random.random() < 0.5 else ()
        self.items = [self.draw(x_type, size) for size in inputs]
        self.weights, self.x_zero = self.draw(w_type, shape), self.draw(x_type, ())
        self.w_zero, self.y_zero = self.draw(w_type, each) * (seed % 3 > 0), self.draw(y_type, ())
        self.bias = self.random.integers(-999, 999, filters, np.int32)
        # Powers of two make ties, and the largest a factor above 1.
        self.w_scale = np.float32(2.0 ** self.random.choice([-11, -9, -7, 1], each))

        g = self.graph = Graph()
        x = g.input("x", x_type, declared)
        if op.endswith("Integer"):
            y = g.node(op, x, self.weights, self.x_zero, self.w_zero, **self.window)
        else:
            operands = (x, 0.75, self.x_zero, self.weights, self.w_scale, self.w_zero)
            bias = [self.bias] if op == "QLinearConv" else []
            y = g.node(op, *operands, 0.75, self.y_zero, *bias, **self.window)
        g.output("y", y)

    def draw(self, dtype, shape):
        least = np.iinfo(dtype).min
        values = (
            self.random.integers(0, 2, shape) * 255
            if self.extreme
            else self.random.integers(0, 256, shape)
        )
        return np.asarray(values + least, dtype)

    def expected(self, item):
        x = item.astype(int) - self.x_zero
        if self.window:
            weights = self.weights.astype(int) - np.reshape(self.w_zero, (*self.column, 1))
            sums = convolve(x[None], weights, **self.window)[0]
        else:
            sums = x @ (self.weights.astype(int) - self.w_zero)
        if self.op.endswith("Integer"):
            return sums.astype(np.int32)
        sums += self.bias.reshape(self.column) if self.window else 0
        steps = np.rint(sums * np.reshape(self.w_scale, self.column).astype(float)) + self.y_zero
        limits = np.iinfo(self.y_zero.dtype)
        return steps.clip(limits.min, limits.max).astype(self.y_zero.dtype)


COUNTS = {"ConvInteger": 40, "QLinearConv": 40, "MatMulInteger": 10, "QLinearMatMul": 10}
PROBLEMS = {
    f"{op}-{seed}": Problem(op, seed) for op, count in COUNTS.items() for seed in range(count)
}


@pytest.mark.parametrize("flags", [[], ["--no-rewrites"]], ids=["fused", "as_written"])
def test_results_are_exact(tmp_path, flags):
    with serving(tmp_path, {name: each.graph for name, each in PROBLEMS.items()}, *flags) as answer:
        for name, problem in PROBLEMS.items():
            for item, ours in zip(problem.items, answer(name, problem.items), strict=True):
                np.testing.assert_array_equal(ours, problem.expected(item), name, strict=True)


def test_requantisation_is_fused(tmp_path):
    conv, matrix = (
        planned_operators(PROBLEMS[f"QLinear{op}-0"].graph.save(tmp_path / "m.onnx"))
        for op in ("Conv", "MatMul")
    )
    assert conv == {"Transpose": 2, "ragtime.IntegerConv": 1}
    assert matrix == {"ragtime.IntegerLinear": 1}


def test_both_factors_may_come_with_the_request(tmp_path):
    random, graphs = np.random.default_rng(0), {}
    zeros = {"scalar": (), "lines": (3,), "each": (2, 3, 1)}
    for (name, shape), dtype in product(zeros.items(), ["uint8", "int8"]):
        g = Graph()
        x = g.input("x", dtype, ["n", 2, 3, None])
        zero = random.integers(0, 128, shape).astype(dtype)
        across = zero.swapaxes(1, 2) if name == "each" else zero
        graphs[f"{name}-{dtype}"] = g.output(
            "y", g.MatMulInteger(x, g.Transpose(x, perm=[0, 1, 3, 2]), zero, across)
        )
        graphs[f"{name}-{dtype}"].zero = zero[:, None] if name == "lines" else zero
    with serving(tmp_path, graphs) as answer:
        for name, g in graphs.items():
            items = [
                random.integers(0, 256, (2, 3, depth)).astype(g.zero.dtype) for depth in (0, 5, 64)
            ]
            for item, ours in zip(items, answer(name, items), strict=True):
                centred = item.astype(int) - g.zero
                np.testing.assert_array_equal(ours, centred @ centred.swapaxes(1, 2), name)


BYTES = np.zeros((4, 2, 3), np.int8)
ZERO = np.uint8(0)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("ConvInteger", [BYTES, np.int8(0)], {}, 'is UINT8, but "constant1" is INT8'),
        (
            "ConvInteger",
            [BYTES, ZERO, np.int8([0] * 3)],
            {},
            "zero point has shape [3], but it has 4",
        ),
        ("ConvInteger", [BYTES, np.uint8([0, 0])], {}, "its input's zero point"),
        ("ConvInteger", [BYTES], {"transposed": 0}, 'attribute "transposed" is not supported'),
        ("ConvInteger", [BYTES[0]], {}, "cannot convolve"),
        ("QLinearConv", [1.0, ZERO, BYTES], {}, "input 4 is missing"),
        ("MatMulInteger", [BYTES[0].T, ZERO, np.int8([0] * 3)], {}, "a zero point"),
        (
            "DequantizeLinear",
            [np.float32([1, 2, 3])],
            {},
            "a scale of shape [3] does not fit axis 1",
        ),
    ],
)
def test_a_wrong_node_is_refused_at_load(tmp_path, op, inputs, attributes, message):
    g = Graph()
    g.output("y", g.node(op, g.input("x", "uint8", ["n", 2, None]), *inputs, **attributes))
    said = complaint(g.save(tmp_path / "m.onnx"))
    assert f'{op} node "{op}0"' in said
    assert message in said
