"""Whole models, in each form that ONNX Runtime's quantiser writes."""

from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

from bench.models.quantized import QuantizedMiniLM, QuantizedMobileNetV2, quantize
from bench.models.vision import MobileNetV2
from examples import minilm
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    bert_feed,
    planned_operators,
    reference,
    run,
)
from tests.e2e.support.graphs import Graph
from tests.e2e.support.served import serving

RANDOM = np.random.default_rng(0)
IMAGES = [RANDOM.standard_normal((3, *size), np.float32) for size in [(16, 16), (9, 30), (21, 8)]]
FLOAT_PRODUCTS = {"ragtime.Conv", "ragtime.Linear", "MatMul", "Gemm", "MatMulInteger"}
BLOCK = "ragtime.IntegerInvertedResidual"


def network():
    """Has each operator for which the quantiser writes one of its own."""
    g = Graph(17)
    x = g.input("x", "float32", ["n", 3, "height", "width"])
    x = g.Relu(g.Conv(x, g.weights(16, 3, 3, 3), g.weights(16), pads=[1] * 4))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = g.Clip(g.Conv(x, g.weights(32, 1, 3, 3), g.weights(32), group=16, pads=[1] * 4), 0.0, 6.0)
    x = g.LeakyRelu(g.Add(x, g.Conv(y, g.weights(16, 32, 1, 1))), alpha=0.1)
    x = g.Mul(x, g.Sigmoid(g.Conv(g.GlobalAveragePool(x), g.weights(16, 16, 1, 1))))
    x = g.AveragePool(g.Concat(x, y, axis=1), kernel_shape=[2, 2])
    x = g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.weights(20, 48), g.weights(20), transB=1)
    return g.output("y", g.Softmax(g.Mul(g.MatMul(x, g.weights(20, 10)), 0.1)))


def save_typed(g, path):
    """The quantiser needs the output's type."""
    g.proto.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return g.save(path)


def answers_of(session, items):
    return [session.run(None, {session.get_inputs()[0].name: item[None]})[0][0] for item in items]


def our_answers(path, items, *flags, output="y"):
    with serving(path, {}, *flags) as answer:
        return answer(path.stem, items, output)


def distance(answers, expected):
    return np.linalg.norm(np.concatenate(answers, None) - np.concatenate(expected, None))


SIGNS = [QuantType.QUInt8, QuantType.QInt8]


@pytest.mark.parametrize(
    ("form", "kind", "per_channel"), list(product(QuantFormat, SIGNS, [False, True]))
)
def test_static_forms(tmp_path, form, kind, per_channel):
    options = {
        "quant_format": form,
        "activation_type": kind,
        "weight_type": kind,
        "per_channel": per_channel,
    }
    source = save_typed(network(), tmp_path / "float.onnx")
    path = quantize(source, tmp_path / "m.onnx", [{"x": x[None]} for x in IMAGES], **options)
    steps = planned_operators(path)
    assert (steps["ragtime.IntegerConv"], steps["ragtime.IntegerLinear"]) == (4, 2)
    assert steps["ragtime.ByteArithmetic"] == 2
    assert not steps.keys() & {*FLOAT_PRODUCTS, "LeakyRelu", "Sigmoid", "Clip", "Relu"}
    assert steps["Transpose"] == 2
    expected = answers_of(reference(path), IMAGES)
    for flags in ([], ["--no-rewrites"]):
        np.testing.assert_allclose(our_answers(path, IMAGES, *flags), expected, atol=3 / 256)


def quantized_conv(g, random, x, shape, kind, weight_kind, spread, **attributes):
    """Returns a QLinearConv's output and zero point. `x` is such a pair."""
    middle, weight_middle = (0 if each == np.int8 else 128 for each in (kind, weight_kind))
    weights = np.clip(random.normal(0, spread, shape), -128, 127) + weight_middle
    weight_zero = weight_kind(0 if weight_kind == np.int8 else 125)
    zero = kind(middle + random.integers(-30, 30))
    scale = np.float32(spread * np.sqrt(np.prod(shape[1:])))
    bias = random.integers(-999, 999, shape[0], np.int32)
    one = np.float32(1)
    inputs = x[0], one, x[1], weights.astype(weight_kind), one, weight_zero, scale, zero, bias
    return g.QLinearConv(*inputs, **attributes), zero


BLOCKS = {
    "usual": (24, 96, 16, 3, {"pads": [1] * 4}),
    "strided": (16, 48, 24, 3, {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    "odd_channels": (5, 37, 19, 5, {"pads": [2] * 4}),
    "wide_pads": (8, 160, 8, 3, {"dilations": [2, 1], "pads": [9, 1, 40, 0]}),
    "no_expansion": (32, None, 16, 3, {"pads": [1] * 4}),
    "no_projection": (12, 64, None, 2, {"strides": [3, 1]}),
}


@pytest.mark.parametrize(
    ("kind", "weight_kind", "spread"),
    [(np.uint8, np.int8, 60), (np.int8, np.int8, 20), (np.uint8, np.uint8, 20)],
)
@pytest.mark.parametrize("name", BLOCKS)
def test_inverted_residual_has_the_bits_of_its_nodes(tmp_path, name, kind, weight_kind, spread):
    inputs, wide, outputs, side, attributes = BLOCKS[name]

    def build(is_fused):
        g, random = Graph(17), np.random.default_rng(0)

        def conv(x, *shape, **attributes):
            y = quantized_conv(g, random, x, shape, kind, weight_kind, spread, **attributes)
            if not is_fused:  # A value that the graph returns is never inside a block.
                g.output(f"y{len(g.proto.output)}", y[0])
            return y

        x = g.input("x", np.dtype(kind).name, ["n", inputs, "height", "width"]), kind(7)
        x = conv(x, wide, inputs, 1, 1) if wide else x
        x = conv(x, wide or inputs, 1, side, side, group=wide or inputs, **attributes)
        x = conv(x, outputs, wide or inputs, 1, 1) if outputs else x
        return g.output("y", g.Identity(x[0]))

    sizes = [(3, 3), (90, 61), (4, 17), (9, 350)]
    images = [RANDOM.integers(0, 256, (inputs, *size)).astype(kind) for size in sizes]
    with serving(tmp_path, {"fused": build(True), "apart": build(False)}) as answer:
        for fused, apart in zip(answer("fused", images), answer("apart", images), strict=True):
            assert_same_bits(fused, apart)
            assert len(np.unique(fused)) > 5
    assert planned_operators(tmp_path / "fused.onnx")[BLOCK] == 1
    assert planned_operators(tmp_path / "apart.onnx")[BLOCK] == 0


@pytest.mark.parametrize("spread", [3, 24, 500])
def test_sums_are_exact_for_small_and_large_weights(tmp_path, spread):
    weights = np.clip(RANDOM.normal(0, spread, (203, 50)), -128, 127).astype(np.int8)
    weights[8:16, :9], weights[16:24, 9:20] = 127, -128
    g = Graph(17)
    g.output("y", g.MatMulInteger(g.input("x", "uint8", ["n", "t", 203]), weights, np.uint8(3)))
    items = [np.full((5, 203), 255, np.uint8), RANDOM.integers(0, 256, (130, 203), np.uint8)]
    with serving(tmp_path, {"m": g}) as answer:
        for sums, x in zip(answer("m", items), items, strict=True):
            np.testing.assert_array_equal(sums, (x.astype(int) - 3) @ weights)
    plan = run("ragtime-server", "--check", tmp_path / "m.onnx").stdout
    if "int8 (avx2" in plan:
        assert ("widened" in plan) == (spread == 500)


def test_dynamic_form_takes_each_items_own_scale(tmp_path):
    source = save_typed(network(), tmp_path / "float.onnx")
    path = quantize(source, tmp_path / "m.onnx", weight_type=QuantType.QUInt8)
    steps = planned_operators(path)
    assert (steps["ragtime.IntegerConv"], steps["ragtime.IntegerLinear"]) == (4, 2)
    assert not steps.keys() & {*FLOAT_PRODUCTS, "Cast", "Add", "LeakyRelu", "Sigmoid", "Relu"}
    images = [image * scale for image, scale in zip(IMAGES, [1, 0.01, 3], strict=True)]
    for ours, theirs in zip(
        our_answers(path, images), answers_of(reference(path), images), strict=True
    ):
        assert_near(ours, theirs, 0.01)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_lstm(tmp_path, per_channel):
    g = Graph(17)
    x = g.Transpose(g.input("x", "float32", ["n", "t", 6]), perm=[1, 0, 2])
    y = g.LSTM(
        x,
        g.weights(2, 32, 6),
        g.weights(2, 32, 8),
        g.weights(2, 64),
        direction="bidirectional",
        hidden_size=8,
    )
    source = save_typed(g.output("y", g.Transpose(y, perm=[2, 0, 1, 3])), tmp_path / "float.onnx")
    path = quantize(source, tmp_path / "m.onnx", per_channel=per_channel)
    assert "DynamicQuantizeLSTM" in {node.op_type for node in onnx.load(path).graph.node}
    items = [RANDOM.standard_normal((steps, 6), np.float32) for steps in (3, 11)]
    for ours, exact in zip(
        our_answers(path, items), answers_of(reference(source), items), strict=True
    ):
        assert_near(ours, exact, 0.02)


def test_mobilenet_stays_in_bytes_and_is_as_close_as_onnx_runtime(tmp_path):
    path = QuantizedMobileNetV2().file(tmp_path)
    steps = planned_operators(path)
    assert (steps[BLOCK], steps["ragtime.IntegerConv"]) == (7, 33)
    assert steps["ragtime.ByteArithmetic"] == 10
    assert (steps["QuantizeLinear"], steps["DequantizeLinear"]) == (
        2,
        2,
    )  # At the ends and the pool.
    images = RANDOM.standard_normal((4, 3, 224, 224), np.float32)
    exact = answers_of(reference(MobileNetV2().file(tmp_path)), images)
    session = onnxruntime.InferenceSession(path)
    ours = our_answers(path, images, output=session.get_outputs()[0].name)
    assert distance(ours, exact) < 1.05 * distance(answers_of(session, images), exact)


def test_minilm_shares_its_products_and_is_as_close_as_onnx_runtime(tmp_path, minilm_path):
    path = QuantizedMiniLM().file(tmp_path)
    steps = planned_operators(path)
    assert (steps["ragtime.IntegerLinear"], steps["ragtime.Attention"]) == (36, 6)
    assert not steps.keys() & {*FLOAT_PRODUCTS, "Gelu", "Erf"}
    texts = minilm.tokenize([minilm.QUERY, *minilm.SENTENCES, " ".join(minilm.SENTENCES)])
    exact, theirs = (
        [session.run(None, bert_feed(ids))[0][0] for ids in texts]
        for session in (reference(minilm_path), onnxruntime.InferenceSession(path))
    )
    ours = our_answers(path, texts, output="last_hidden_state")
    assert distance(ours, exact) < 1.05 * distance(theirs, exact)
