"""Two rewrites of how convolutions are computed: Winograd's, and inverted residuals."""

import numpy as np
import pytest

from tests.e2e.support.calls import planned_operators
from tests.e2e.support.company import assert_right_in_company
from tests.e2e.support.graphs import Graph

C, WIDE = 32, 160
SAME = {"pads": [1] * 4}


def pointwise(g, x, inputs, outputs):
    return g.Conv(x, g.weights(outputs, inputs, 1, 1), g.weights(outputs))


def block(g, x, kernel=3, expands=True, projects=True, **attributes):
    wide = WIDE if expands else C
    y = g.HardSwish(pointwise(g, x, C, wide)) if expands else x
    y = g.Relu(g.Conv(y, g.weights(wide, 1, kernel, kernel), group=wide, **attributes))
    return pointwise(g, y, wide, C) if projects else y


def dense(g, x, filters, channels=C, **attributes):
    return g.Conv(x, g.weights(filters, channels, 3, 3), g.weights(filters), **attributes)


BLOCK, WINOGRAD = "ragtime.InvertedResidual", "ragtime.WinogradConv"
NETWORKS = {
    "residual": (lambda g, x: g.Add(x, block(g, x, **SAME)), [BLOCK]),
    "strided": (lambda g, x: block(g, x, 5, strides=[2, 2], auto_pad="SAME_UPPER"), [BLOCK]),
    "skips_lines": (lambda g, x: block(g, x, 2, strides=[3, 1]), [BLOCK]),
    "wide_pads": (lambda g, x: block(g, x, dilations=[2, 1], pads=[9, 1, 40, 0]), [BLOCK]),
    "no_expansion": (lambda g, x: block(g, x, expands=False, **SAME), [BLOCK]),
    "no_projection": (lambda g, x: block(g, x, projects=False), [BLOCK]),
    "broadcast": (
        lambda g, x: g.Add(block(g, x, **SAME), g.GlobalAveragePool(x)),
        [BLOCK, "GlobalAveragePool", "Transpose", "ragtime.Linear"],
    ),
    "winograd": (lambda g, x: g.Relu(g.Add(x, dense(g, x, C, **SAME))), [WINOGRAD]),
    "winograd_valid": (lambda g, x: g.PRelu(dense(g, x, 35), g.weights(35, 1, 1)), [WINOGRAD]),
    "winograd_broadcast": (
        lambda g, x: g.Add(dense(g, x, C, pads=[0, 2, 1, 0]), g.GlobalMaxPool(x)),
        [WINOGRAD, "GlobalMaxPool", "Transpose"],
    ),
    "winograd_narrow": (
        lambda g, x: dense(g, pointwise(g, x, C, 64), 16, 64),
        ["ragtime.Linear", WINOGRAD],
    ),
    "too_narrow": (lambda g, x: dense(g, x, 31), ["ragtime.Conv"]),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_agrees_with_onnx_runtime_and_keeps_its_bits(tmp_path, name):
    build, operators = NETWORKS[name]
    g = Graph()
    g.output("y", build(g, g.input("x", "float32", ["n", C, "height", "width"])))
    path = g.save(tmp_path / "m.onnx")
    assert sorted(planned_operators(path).elements()) == sorted([*operators, *["Transpose"] * 2])
    random = np.random.default_rng(0)
    sizes = [(3, 3), (70, 61), (4, 17), (9, 350)]
    images = [random.standard_normal((C, *size), np.float32) for size in sizes]
    assert_right_in_company(path, images)


def line(g, x, kernel, filters=C, **attributes):
    return g.Conv(x, g.weights(filters, C, kernel), g.weights(filters), **attributes)


LINES = {
    "residual": (lambda g, x: g.Add(x, line(g, x, 7, dilations=[3], pads=[9, 9])), [WINOGRAD]),
    "causal": (lambda g, x: g.LeakyRelu(line(g, x, 11, 35, pads=[10, 0])), [WINOGRAD]),
    "valid": (lambda g, x: g.PRelu(line(g, x, 3, 40), g.weights(40, 1)), [WINOGRAD]),
    "broadcast": (
        lambda g, x: g.Add(line(g, x, 4, auto_pad="SAME_UPPER"), g.GlobalMaxPool(x)),
        [WINOGRAD, "GlobalMaxPool", "Transpose"],
    ),
    "strided": (lambda g, x: line(g, x, 3, strides=[2]), ["ragtime.Conv"]),
    "two_taps": (lambda g, x: line(g, x, 2), ["ragtime.Conv"]),
}


@pytest.mark.parametrize("name", LINES)
def test_long_and_short_sequences_agree_with_onnx_runtime_and_keep_their_bits(tmp_path, name):
    build, operators = LINES[name]
    g = Graph()
    g.output("y", build(g, g.input("x", "float32", ["n", C, "steps"])))
    path = g.save(tmp_path / "m.onnx")
    assert sorted(planned_operators(path).elements()) == sorted([*operators, *["Transpose"] * 2])
    random = np.random.default_rng(0)
    lengths = [3, 40, 5000, 199, 17, 66]
    assert_right_in_company(path, [random.standard_normal((C, n), np.float32) for n in lengths])
