"""Values at which an operator, or the fusion of several, easily goes wrong."""

from itertools import product

import numpy as np
import pytest

from tests.e2e.support.calls import complaint, planned_operators
from tests.e2e.support.graphs import Graph
from tests.e2e.support.one_node import inferring, one_node

MOST = 2**31 - 1


def pool_and_unpool():
    g = Graph()
    x = g.input("x", "float32", ["n", "c", "h", "w"])
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.output("y", g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window))
    images = np.arange(50, dtype="f").reshape(1, 2, 5, 5)
    expected = np.zeros_like(images)
    expected[..., 1:4:2, 1:4:2] = images[..., 1:4:2, 1:4:2]
    return (g, {"x": images}), expected


def quantized_product(op, depth, code, weight, bias, to_bytes, filters=16):
    """All inputs are `code`, all weights are `weight`, and the scales are 1."""
    x_shape, weights_shape, attributes = {
        "Gemm": ((2, depth), (depth, filters), {}),
        "Conv": ((1, depth, 1, 2), (filters, depth, 1, 1), {}),
        "depthwise": ((1, filters, 3, 9), (filters, 1, 3, 3), {"group": filters}),
    }[op]
    g = Graph()
    operands = [
        g.input("x", "uint8", x_shape),
        np.full(weights_shape, weight, np.int8),
        np.full(filters, bias, np.int32),
    ]
    floats = [g.DequantizeLinear(each, 1.0) for each in operands]
    y = g.node("Gemm" if op == "Gemm" else "Conv", *floats, **attributes)
    exact = depth * code * weight + bias
    if to_bytes:
        y, exact = g.QuantizeLinear(y, 2.0**25, np.int8(0)), round(exact / 2**25)
    return (g.output("y", y), {"x": np.full(x_shape, code, np.uint8)}), exact


def quantized_products():
    for to_bytes, sign in product([False, True], [1, -1]):
        for op, depth in [("Gemm", 1), ("Conv", 1), ("depthwise", 9)]:
            yield quantized_product(op, depth, 1, sign, sign * MOST, to_bytes)
            yield quantized_product(op, depth, 255, sign * 127, sign * (MOST - 999), to_bytes)
        for op in ("Gemm", "Conv"):
            # The products overflow by themselves, and then only with the bias.
            yield quantized_product(op, 70_000, 255, sign * 127, 0, to_bytes, filters=2)
            yield quantized_product(op, 60_000, 255, sign * 127, sign * 2**29, to_bytes, filters=2)


def one_hot(opset):
    return one_node("OneHot", [-1, 0], 2, np.float32([0, 1]), opset=opset, constants=[1, 2])


def hamming(opset):
    return one_node("HammingWindow", np.int64(2), opset=opset)


# Each with its right output.
CASES = {
    "unpool": pool_and_unpool(),
    "one_hot_9": (one_hot(9), [[0, 0], [1, 0]]),
    "one_hot_11": (one_hot(11), [[0, 1], [1, 0]]),
    "hamming_28": (hamming(28), [4 / 46, 1]),
    "hamming_29": (hamming(29), [0.08, 1]),
    **{f"product{index}": case for index, case in enumerate(quantized_products())},
}


@pytest.fixture(scope="module", params=[[], ["--no-rewrites"]], ids=["fused", "as_written"])
def infer(request, tmp_path_factory):
    cases = {name: case for name, (case, _) in CASES.items()}
    with inferring(tmp_path_factory.mktemp("edges"), cases, *request.param) as function:
        yield function


@pytest.mark.parametrize("name", CASES)
def test_gives_the_right_value(infer, name):
    np.testing.assert_allclose(*infer(name), CASES[name][1], rtol=2e-3)


def test_only_the_outputs_that_follow_a_half_are_halves(tmp_path):
    half, single = np.ones((1, 1, 1, 1), "e"), np.ones((1, 1, 1, 1), "f")
    linear = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}
    cases = {
        "one_hot": one_node("OneHot", np.float16([1]), 2, np.float32([0, 1])),
        "random": one_node("RandomUniformLike", half, dtype=1),
        "state": one_node("LinearAttention", *[half[0]] * 3, single, opset=29, outputs=2, **linear),
        "cache": one_node("Attention", half, half, single, None, half, single, opset=23, outputs=3),
    }
    with inferring(tmp_path, cases) as infer:
        types = {name: "".join(y.dtype.char for y in infer(name)) for name in cases}
    assert types == {"one_hot": "f", "random": "f", "state": "ef", "cache": "eef"}


def test_a_deep_product_that_cannot_overflow_still_reads_bytes(tmp_path):
    (g, _), _ = quantized_product("Gemm", 70_000, 255, 100, MOST, to_bytes=False, filters=2)
    assert planned_operators(g.save(tmp_path / "m.onnx")) == {"ragtime.IntegerLinear": 1}


@pytest.mark.parametrize("epilogue", ["none", "residual and Relu", "PRelu"])
def test_a_nan_or_an_infinity_reaches_only_the_windows_that_hold_it(tmp_path, epilogue):
    g = Graph()
    x = g.input("x", "float32", ["n", 32, "h", "w"])
    y = g.Conv(x, g.weights(32, 32, 3, 3), g.weights(32), pads=[1] * 4)
    if epilogue != "none":
        y = g.PRelu(y, g.weights(32, 1, 1)) if epilogue == "PRelu" else g.Relu(g.Add(y, x))
    images = g.random.normal(0, 1, (2, 32, 10, 13)).astype("f")
    images[0, 3, 5, 5], images[1, 31, 0, 12], images[1, 0, 9, 1] = np.nan, np.inf, -np.inf
    cases = {name: (g, {"x": images}) for name in ("fused", "as_written")}
    g.output("y", y)
    with inferring(tmp_path, cases, "--set=as_written.rewrite=false") as infer:
        np.testing.assert_allclose(*infer("fused"), *infer("as_written"), atol=1e-3)
    assert planned_operators(tmp_path / "fused.onnx")["ragtime.WinogradConv"] == 1


def test_a_nan_or_an_infinity_reaches_only_its_windows_in_a_long_sequence(tmp_path):
    g = Graph()
    x = g.input("x", "float32", ["n", 32, "steps"])
    g.output("y", g.Conv(x, g.weights(32, 32, 5), g.weights(32), pads=[2, 2]))
    finite = g.random.normal(0, 1, (2, 32, 900)).astype("f")
    broken = finite.copy()
    broken[0, 3, 5], broken[1, 31, 501], broken[1, 0, 899] = np.nan, np.inf, -np.inf
    for sequences in (finite, broken):
        cases = {name: (g, {"x": sequences}) for name in ("fused", "as_written")}
        with inferring(tmp_path, cases, "--set=as_written.rewrite=false") as infer:
            np.testing.assert_allclose(*infer("fused"), *infer("as_written"), atol=1e-3)
    assert planned_operators(tmp_path / "fused.onnx")["ragtime.WinogradConv"] == 1


def test_one_hot_along_an_axis_that_it_lacks_is_refused(tmp_path):
    g = Graph()
    g.output("y", g.OneHot(g.input("x", "int64", ["n"]), 2, np.float32([0, 1]), axis=4))
    assert "OneHot node" in complaint(g.save(tmp_path / "m.onnx"))
