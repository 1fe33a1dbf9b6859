"""BinaryConvolve against plain integers, and the binary layers in ordinary graphs."""

import numpy as np
import pytest

from tests.e2e.support.calls import assert_near, complaint, planned_operators, reference, run
from tests.e2e.support.graphs import Graph
from tests.e2e.support.naive_conv import convolve, random_convolution
from tests.e2e.support.served import open_shape, serving


class Problem:
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.window, shape, inputs = random_convolution(random, 80)
        dtype = "float64" if seed % 5 == 0 else "float32"
        tiny = np.finfo(dtype).tiny
        self.items = [(random.integers(-2, 3, size) * tiny).astype(dtype) for size in inputs]
        self.weights = random.integers(-2, 3, shape).astype(dtype)
        self.bias = random.integers(-9, 9, shape[0]).astype(dtype) * (seed % 2)
        self.zero_sign, self.pad_value = int(random.choice([-1, 1])), int(random.integers(-1, 2))
        self.scale = "mean_abs" if seed % 3 == 0 else "none"

        g = self.graph = Graph()
        x = g.input("x", dtype, open_shape(inputs[0]))
        options = {"zero_sign": self.zero_sign, "pad_value": self.pad_value, "scale": self.scale}
        g.output(
            "y",
            g.BinaryConvolve(
                x, self.weights, self.bias if seed % 2 else None, **options, **self.window
            ),
        )

    def expected(self, item):
        x, weights = (
            np.where(each == 0, self.zero_sign, np.sign(each)).astype(int)
            for each in (item, self.weights)
        )
        sums = convolve(x[None], weights, self.pad_value, **self.window)[0]
        scales = (
            np.abs(self.weights).reshape(len(weights), -1).mean(1) if self.scale != "none" else 1
        )
        return (sums.T * scales + self.bias).T.astype(item.dtype)


@pytest.mark.parametrize("flags", [[], ["--no-rewrites"]], ids=["fused", "as_written"])
def test_binary_convolve_is_exact(tmp_path, flags):
    problems = {f"m{seed}": Problem(seed) for seed in range(50)}
    with serving(tmp_path, {name: each.graph for name, each in problems.items()}, *flags) as answer:
        for name, problem in problems.items():
            slack = 0 if problem.scale == "none" else 1e-4
            for item, ours in zip(problem.items, answer(name, problem.items), strict=True):
                np.testing.assert_allclose(
                    ours, problem.expected(item), 0, slack, err_msg=name, strict=True
                )


C = 37
BORDER = [0, 0, 1, 1, 0, 0, 1, 1]


def conv(g, x, sizes=(1,), pads=(1, 1, 1, 1), group=1):
    weights = g.random.choice([-1, 1], (C, C // group, 3, 3)) * g.random.choice(sizes, (C, 1, 1, 1))
    return g.Conv(x, weights.astype("f"), pads=pads, group=group)


def norm(g, x):
    """Scales of either sign or none, and whole means, so that some results are exactly 0."""
    scale, mean = g.random.integers(-2, 3, C), g.random.integers(-3, 4, C)
    return g.BatchNormalization(
        x, *np.float32([scale, np.zeros(C), mean, np.full(C, 4)]), epsilon=0.0
    )


def bipolar(g, x):
    return g.Where(g.GreaterOrEqual(x, 0.0), 1.0, -1.0)


# Each is a layer, the number of binary convolutions in three, and how many of those stay packed.
LAYERS = {
    "sign": (lambda g, x: norm(g, conv(g, g.Sign(x))), 3, 2),
    "where": (lambda g, x: norm(g, conv(g, bipolar(g, x), sizes=(0.5, 2, 0))), 3, 2),
    "greater": (
        lambda g, x: g.Clip(conv(g, g.Where(g.Greater(x, 0.0), 1.0, -1.0)), -1.0, 1.0),
        3,
        2,
    ),
    "less": (lambda g, x: conv(g, g.Where(g.Less(x, 1.0), -1.0, 1.0)), 3, 2),
    "scaled": (lambda g, x: norm(g, conv(g, g.Mul(g.Sign(x), -0.5))), 3, 2),
    "pad": (lambda g, x: norm(g, conv(g, g.Pad(bipolar(g, x), BORDER, -1.0), pads=[0] * 4)), 3, 2),
    "two_pads": (lambda g, x: conv(g, g.Pad(g.Sign(x), BORDER, 1.0)), 3, 0),
    "edge_pad": (lambda g, x: conv(g, g.Pad(g.Sign(x), BORDER, mode="edge")), 3, 0),
    "residual": (lambda g, x: g.Add(x, norm(g, conv(g, g.Sign(x)))), 3, 0),
    "pool": (lambda g, x: norm(g, g.MaxPool(conv(g, g.Sign(x)), kernel_shape=[1, 2])), 3, 0),
    "out_of_order": (lambda g, x: g.Sub(g.Abs(conv(g, g.Sign(x))), 9.0), 3, 0),
    "pad_of_two": (lambda g, x: conv(g, g.Pad(g.Sign(x), BORDER, 2.0)), 0, 0),
    "not_signs": (lambda g, x: conv(g, g.Where(g.Greater(x, 0.0), 2.0, -1.0)), 0, 0),
    "not_binary": (
        lambda g, x: g.Conv(g.Sign(x), g.random.integers(1, 3, (C, C, 1, 1)).astype("f")),
        0,
        0,
    ),
    "depthwise": (lambda g, x: conv(g, g.Sign(x), group=C), 0, 0),
}


def three_of(layer):
    g = Graph()
    x = g.input("x", "float32", ["n", C, "height", "width"])
    return g.output("y", layer(g, layer(g, layer(g, x))))


ITEMS = [
    np.random.default_rng(0).integers(-2, 3, (C, *size)).astype("f")
    for size in [(1, 4), (6, 7), (3, 40)]
]


@pytest.mark.parametrize("name", LAYERS)
def test_a_rewrite_never_changes_a_result(tmp_path, name):
    layer, binary, packed = LAYERS[name]
    with serving(tmp_path, {"m": three_of(layer)}) as answer:
        session = reference(path := tmp_path / "m.onnx")
        for item, ours in zip(ITEMS, answer("m", ITEMS), strict=True):
            np.testing.assert_array_equal(ours, session.run(None, {"x": item[None]})[0][0])
    plan = run("ragtime-server", "--check", path).stdout
    assert (plan.count("kernel binary ("), plan.count("UINT64 [")) == (binary, packed)


def test_bipolar_quant(tmp_path):
    def layer(g, x, quant):
        return g.Conv(quant(g, x, 0.5), quant(g, g.weights(C, C, 3, 3), 0.25), pads=[1] * 4)

    ours = three_of(lambda g, x: layer(g, x, lambda g, x, scale: g.BipolarQuant(x, scale)))
    plain = three_of(lambda g, x: layer(g, x, lambda g, x, scale: g.Mul(bipolar(g, x), scale)))
    session = reference(plain.model().SerializeToString())
    with serving(tmp_path, {"m": ours}) as answer:
        assert_near(answer("m", ITEMS)[1], session.run(None, {"x": ITEMS[1][None]})[0][0], 0)
    assert planned_operators(tmp_path / "m.onnx") == {"Transpose": 2, "ragtime.BinaryConv": 3}


def test_a_stack_of_binary_convolves_stays_packed(tmp_path):
    g = three_of(
        lambda g, x: norm(
            g,
            g.BinaryConvolve(
                x, g.weights(C, C, 1, 3), g.weights(C), scale="mean_abs", auto_pad="SAME_UPPER"
            ),
        )
    )
    with serving(tmp_path, {"m": g}) as fused, serving(tmp_path, {}, "--no-rewrites") as plain:
        assert_near(fused("m", ITEMS)[2], plain("m", ITEMS)[2], 1e-6)
    assert run("ragtime-server", "--check", tmp_path).stdout.count("UINT64 [") == 2


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"zero_sign": 0}, "zero_sign is 0, but must be -1 or 1"),
        ({"pad_value": 2}, "pad_value is 2"),
        ({"scale": "max"}, '"max"'),
        ({"group": 2}, "in 2 groups"),
        ({"activation": 0}, 'attribute "activation" is not supported'),
    ],
)
def test_a_wrong_node_is_refused_at_load(tmp_path, attributes, message):
    g = three_of(lambda g, x: g.BinaryConvolve(x, g.weights(C, C, 1, 1), **attributes))
    said = complaint(g.save(tmp_path / "m.onnx"))
    assert 'BinaryConvolve node "BinaryConvolve0"' in said
    assert message in said
