"""Patterns fuse however they are spelled, and near misses keep their meaning."""

import math

import numpy as np
import pytest
import tritonclient.grpc as triton

from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_fused_bert,
    assert_near,
    model_infer,
    planned_operators,
    reference,
)
from tests.e2e.support.graphs import Graph

ATTENTION, LINEAR, NORM = "ragtime.Attention", "ragtime.Linear", "LayerNormalization"
ROOT_HALF = math.sqrt(0.5)
SWAP = [0, 2, 1]


def norm(g, x, axis=-1, square=lambda g, c: g.Pow(c, 2.0), variance_axis=None):
    centred = g.Sub(x, g.ReduceMean(x, axes=[axis]))
    variance = g.ReduceMean(square(g, centred), axes=[variance_axis or axis])
    return g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))


def tanh_gelu(g, x, cubic=0.044715):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), cubic)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


def attention(g, x, scores=lambda s: s, axis=-1):
    return g.MatMul(g.Softmax(scores(g.MatMul(x, g.Transpose(x, perm=SWAP))), axis=axis), x)


def linear(g, x):
    return g.MatMul(x, g.weights(8, 8))


def causal(g, x):
    steps = g.Range(0, g.Gather(g.Shape(x), 1), 1)
    return g.Where(g.Less(g.Unsqueeze(steps, [1]), steps), -math.inf, 0.0)


def preactivation(g, x):
    """As in ResNet v2, a batch norm follows a residual."""
    x = g.Unsqueeze(g.Transpose(x, perm=SWAP), [2])
    y = g.Add(g.Conv(x, g.weights(8, 8, 1, 1)), x)
    y = g.BatchNormalization(y, *(g.weights(8) for _ in range(3)), np.full(8, 2, np.float32))
    return g.Relu(y)


def twice(g, value, first, second):
    return g.Sub(first(value), second(value))


# The graph of x [batch, steps, 8], an operator, and how many steps of it the plan should have.
PATTERNS = {
    "norm": (lambda g, x: g.Add(g.Mul(norm(g, x), g.weights(8)), g.weights(8)), NORM, 1),
    "norm_bare": (norm, NORM, 1),
    "norm_by_product": (lambda g, x: norm(g, x, 2, lambda g, c: g.Mul(c, c)), NORM, 1),
    "norm_over_time": (lambda g, x: norm(g, x, 1), NORM, 0),
    "norm_of_mixed_axes": (lambda g, x: norm(g, x, variance_axis=1), NORM, 0),
    "norm_of_fourth_power": (lambda g, x: norm(g, x, -1, lambda g, c: g.Pow(c, 4.0)), NORM, 0),
    "norm_widened": (lambda g, x: g.Mul(norm(g, x), g.weights(3, 1, 1, 8)), "Mul", 1),
    "gelu": (lambda g, x: g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Erf(g.Mul(x, ROOT_HALF)))), "Gelu", 1),
    "gelu_halved_late": (
        lambda g, x: g.Mul(x, g.Div(g.Add(g.Erf(g.Mul(ROOT_HALF, x)), 1.0), 2.0)),
        "Gelu",
        1,
    ),
    "gelu_miss": (lambda g, x: g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Erf(g.Mul(x, 0.7)))), "Gelu", 0),
    "gelu_tanh": (tanh_gelu, "Gelu", 1),
    "gelu_tanh_miss": (lambda g, x: tanh_gelu(g, x, 0.05), "Gelu", 0),
    "attention": (attention, ATTENTION, 1),
    "attention_scaled": (lambda g, x: attention(g, x, lambda s: g.Div(s, 3.0)), ATTENTION, 1),
    "attention_causal": (
        lambda g, x: attention(g, x, lambda s: g.Add(causal(g, x), s)),
        ATTENTION,
        1,
    ),
    "attention_widened": (
        lambda g, x: attention(g, x, lambda s: g.Add(s, g.weights(3, 1, 1, 1))),
        ATTENTION,
        1,
    ),
    "attention_transposed": (lambda g, x: g.Transpose(attention(g, x)), "Transpose", 0),
    "attention_over_queries": (lambda g, x: attention(g, x, axis=1), ATTENTION, 0),
    "linear": (lambda g, x: g.Relu(g.Add(x, g.Add(linear(g, x), g.weights(8)))), "Add", 0),
    "linear_then_bias": (lambda g, x: g.Add(g.Tanh(linear(g, x)), g.weights(8)), "Add", 1),
    "linear_read_twice": (lambda g, x: twice(g, linear(g, x), g.Relu, g.Tanh), LINEAR, 1),
    "linear_broadcast_residual": (
        lambda g, x: g.Sigmoid(g.Add(linear(g, g.ReduceMean(x, axes=[1])), x)),
        "Add",
        0,
    ),
    "dropout": (lambda g, x: g.Exp(g.Dropout(x, 0.5, False)), "Dropout", 0),
    "duplicates": (lambda g, x: g.Add(g.Exp(x), g.Exp(x)), "Exp", 1),
    "constants": (lambda g, x: g.Add(x, g.Exp(g.Transpose(g.weights(8, 1)))), "Exp", 0),
    "batch_norm_after_residual": (preactivation, "Relu", 0),
    "batch_norm_before_1x1": (
        lambda g, x: g.Conv(preactivation(g, x), g.weights(5, 8, 1, 1)),
        "ragtime.InvertedResidual",
        1,
    ),
    "reshape": (
        lambda g, x: g.Reshape(x, g.Concat(g.Shape(x, end=2), [2, 4], axis=0)),
        "Shape",
        0,
    ),
    "reshape_swapping_sizes": (
        lambda g, x: g.Reshape(x, g.Gather(g.Shape(x), [1, 0, 2])),
        "Shape",
        1,
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    for name, (build, _, _) in PATTERNS.items():
        g = Graph(17)
        g.output("y", build(g, g.input("x", "float32", ["batch", "steps", 8])))
        g.save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module")
def triton_client(folder):
    with LocalServer(folder) as server, triton.InferenceServerClient(server.grpc) as client:
        yield client


@pytest.mark.parametrize("name", PATTERNS)
def test_pattern(folder, triton_client, name):
    _, operator, count = PATTERNS[name]
    path = folder / f"{name}.onnx"
    assert planned_operators(path)[operator] == count
    for shape in [(1, 2, 8), (2, 19, 8)]:
        feed = {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}
        assert_near(model_infer(triton_client, name, feed)[0], reference(path).run(None, feed)[0])


@pytest.mark.parametrize("name", ["bert", "new_bert"])
def test_bert_fuses_in_old_and_new_spelling(model_folder, name):
    assert_fused_bert(model_folder / f"{name}.onnx", layers=2)
