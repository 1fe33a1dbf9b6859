"""What ONNX's Gradient operator means, and what it refuses."""

import numpy as np
import onnx
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.gradients.cases import TypedGraph
from tests.e2e.gradients.test_rules import GRADIENT
from tests.e2e.support.calls import complaint, planned_operators, reference
from tests.e2e.support.graphs import Graph

X = np.float32([0.5, -2, 3])


def outputs_of(g, path, **inputs):
    with (
        LocalServer(f"m={g.save(path / 'm.onnx')}", "--set=m.batch_axis=none") as server,
        Client(server.grpc) as client,
    ):
        return {name: each.values[0] for name, each in client.predict("m", [inputs]).items()}


def test_the_inputs_are_the_point_at_which_the_named_values_are_taken(tmp_path):
    g = Graph()
    x, other = g.input("x", "float32", [3]), g.input("other", "float32", [3])
    hidden, weights = g.Exp(x), g.constant(np.float32([1, 2, 3]))
    y = g.Mul(g.Mul(hidden, hidden), weights)
    by_hidden, by_weights = g.node(GRADIENT, other, weights, outputs=2, xs=[hidden, weights], y=y)
    g.output("by_hidden", by_hidden).output("by_weights", by_weights)
    g.output("other_z", g.node(GRADIENT, x, other, xs=[x], zs=[weights], y=y))
    found = outputs_of(g, tmp_path, x=X, other=X + 1)
    np.testing.assert_allclose(found["by_hidden"], 2 * (X + 1) * [1, 2, 3])
    np.testing.assert_allclose(found["by_weights"], (X + 1) ** 2)
    np.testing.assert_allclose(found["other_z"], 2 * np.exp(2 * X) * (X + 1), 1e-6)


def test_a_gradient_may_come_first_leave_outputs_out_and_be_differentiated(tmp_path):
    g = Graph()
    a, b = g.input("a", "float32", [3]), g.input("b", "float32", [3])
    g.proto.node.append(
        onnx.helper.make_node(
            "Gradient", [a, b], ["", "db"], domain=GRADIENT.rpartition(".")[0], xs=[a, b], y="y"
        )
    )
    g.output("y", g.Mul(a, g.Pow(b, 3.0))).output("first", "db")
    mixed, second = g.node(GRADIENT, a, b, outputs=2, xs=[a, b], y="db")
    found = outputs_of(g.output("mixed", mixed).output("second", second), tmp_path, a=X + 1, b=X)
    np.testing.assert_allclose(found["first"], 3 * (X + 1) * X**2, 1e-6)
    np.testing.assert_allclose(found["mixed"], 3 * X**2, 1e-6)
    np.testing.assert_allclose(found["second"], 6 * (X + 1) * X, 1e-6)


def test_fp16_and_subgraphs(tmp_path):
    g = Graph()
    x, flag = g.input("x", "float16", [3]), g.input("flag", "bool", [])

    def square(inner):
        return [inner.node(GRADIENT, x, xs=[x], y=inner.Mul(x, x))]

    branches = {"then_branch": square, "else_branch": lambda inner: [inner.Neg(x)]}
    g.output("y", g.If(flag, **{name: g.subgraph({}, each) for name, each in branches.items()}))
    found = outputs_of(g, tmp_path, x=np.float16(X), flag=True)["y"]
    np.testing.assert_array_equal(found, np.float16(2 * X), strict=True)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: g.MaxPool(x, kernel_shape=[2, 2]), [[1, 0, 0], [1, 0, 2], [0, 0, 0]]),
        (
            lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
            [[1, 0, 0], [0, 0, 1], [1, 0, 1]],
        ),
        (lambda g, x: g.GlobalMaxPool(x), [[0, 0, 0], [0, 0, 1], [0, 0, 0]]),
        (lambda g, x: g.ReduceMax(x, [3]), [[1, 0, 0], [0, 0, 1], [0, 0, 1]]),
        (lambda g, x: g.Max(x, g.Sub(g.Mul(x, 2.0), 1.0)), [[1, 1, 1], [1, 1, 2], [1, 1, 2]]),
    ],
)
def test_the_first_of_equal_values_gets_the_gradient(tmp_path, build, expected):
    image = np.float32([[1, 1, 1], [1, 1, 5], [1, 1, 5]])
    g = Graph()
    x = g.input("x", "float32", [1, 1, 3, 3])
    g.output("dx", g.node(GRADIENT, x, xs=[x], y=build(g, x)))
    np.testing.assert_array_equal(
        outputs_of(g, tmp_path, x=image[None, None])["dx"][0, 0], expected
    )


def test_gaps_get_zero_and_lengths_have_no_gradient(tmp_path):
    g = Graph()
    x, sizes = g.input("x", "float32", [2, 3]), g.input("sizes", "float32", [2])
    y = g.UnpackSequence(g.Exp(g.ToSequence(x, g.Cast(sizes, to=7))), padding_value=1.0)
    dx, of_sizes = g.node(GRADIENT, x, sizes, outputs=2, xs=[x, sizes], y=y)
    g.output("dx", dx).output("of_sizes", of_sizes)
    values = np.float32([[0, 0, np.nan], [0, np.inf, np.nan]])
    found = outputs_of(g, tmp_path, x=values, sizes=np.float32([2, 1]))
    np.testing.assert_array_equal(found["dx"], [[1, 1, 0], [1, 0, 0]])
    np.testing.assert_array_equal(found["of_sizes"], [0, 0])


def test_sequences_add_up_the_gradient_of_a_weight_that_they_share(tmp_path):
    g = Graph()
    x, weights = g.input("x", "float32", [2, 3, 1]), g.constant(np.float32([1, 2]))
    y = g.UnpackSequence(g.Mul(g.ToSequence(x, [3, 1]), weights))
    g.output("sums", g.node(GRADIENT, weights, x, xs=[weights], zs=[x], y=y))
    values = np.float32([[1, 2, 4], [8, 16, 32]])[..., None]
    np.testing.assert_array_equal(outputs_of(g, tmp_path, x=values)["sums"], [15, 15])


def loop(g, x):
    body = g.subgraph(
        {"i": ("int64", []), "on": ("bool", []), "x": ("float32", None)},
        lambda inner, _, on, value: [on, inner.Tanh(value)],
    )
    return g.Loop(g.Size(x), None, x, body=body)


@pytest.mark.parametrize(
    ("dtype", "build", "words"),
    [
        ("float32", lambda g, x: g.BinaryConvolve(x, g.weights(2, 2, 1, 1)), "BinaryConvolve node"),
        ("float64", lambda g, x: g.BinaryConvolve(x, g.weights(2, 2, 1, 1)), "BinaryConvolve node"),
        ("float32", lambda g, x: g.Add(x, g.BipolarQuant(x, 1.0)), "BipolarQuant node"),
        ("float32", lambda g, x: g.Floor(x), 'Floor node "Floor0": Ragtime has no gradient'),
        ("float32", lambda g, x: g.Det(x), "Det node"),
        ("float32", loop, "Loop node"),
        ("float32", lambda g, x: g.Cast(g.Cast(x, to=6), to=1), "rounded to integers"),
        ("float32", lambda g, x: g.DequantizeLinear(g.QuantizeLinear(x, 0.1), 0.1), "Dequantize"),
        ("float32", lambda g, x: g.Resize(x, None, [1.0, 1, 2, 2], mode="linear"), "mode nearest"),
        (
            "float32",
            lambda g, x: g.Pad(x, [1] * 8, g.ReduceSum(x, keepdims=0)),
            "no gradient for its input 2",
        ),
    ],
)
def test_an_operator_without_a_rule_is_refused_by_name(tmp_path, dtype, build, words):
    g = TypedGraph(dtype)
    x = g.input("x", dtype, ["n", 2, 3, 3])
    g.output("dx", g.node(GRADIENT, x, xs=[x], y=build(g, x)))
    assert words in complaint(g.save(tmp_path / "m.onnx"))


def test_an_operator_without_a_rule_may_lie_beside_the_path(tmp_path):
    g = Graph()
    x, z = g.input("x", "float32", [3]), g.input("z", "float32", [3])
    y = g.Where(g.Less(g.Floor(x), 0.0), 0.0, g.Mul(x, g.Floor(z)))
    g.output("dx", g.node(GRADIENT, x, z, xs=[x], zs=[z], y=y))
    np.testing.assert_array_equal(outputs_of(g, tmp_path, x=X, z=X + 2)["dx"], [2, 0, 5])


@pytest.mark.parametrize(
    ("inputs", "attributes", "words"),
    [
        (["x"], {"xs": ["x"], "y": "nothing"}, 'the graph has no value "nothing"'),
        (["x"], {"xs": ["x", "y"], "y": "y"}, "an input for each of its xs and zs"),
        (["x", "x"], {"xs": ["x"], "zs": ["x"], "y": "y"}, 'it names "x" twice'),
        (["x"], {"xs": ["x"], "y": "dx"}, "which must come before it"),
        (["ids"], {"xs": ["ids"], "y": "y"}, "but not for INT64"),
        (["x"], {"xs": ["x"], "y": "y", "order": 2}, '"order"'),
    ],
)
def test_a_wrong_node_is_refused(tmp_path, inputs, attributes, words):
    g = Graph()
    g.input("ids", "int64", [3])
    g.output("y", g.Tanh(g.input("x", "float32", [3])))
    g.output("dx", g.node(GRADIENT, *inputs, **attributes))
    assert words in complaint(g.save(tmp_path / "m.onnx"))


def test_gradients_of_gradients_cannot_grow_without_bound(tmp_path):
    g = Graph()
    x = g.input("x", "float32", [3])
    y = g.Tanh(x)
    for _ in range(40):
        y = g.node(GRADIENT, x, xs=[x], y=y)
    assert "the gradients take over" in complaint(g.output("y", y).save(tmp_path / "m.onnx"))


def test_the_forward_nodes_are_shared_and_stay_fused(tmp_path):
    g = Graph()
    x = g.input("x", "float32", ["n", 3, "h", "w"])
    norm = [g.constant(np.float32([1, 2, 3, 4]))] * 4
    hidden = g.Relu(g.BatchNormalization(g.Conv(x, g.weights(4, 3, 3, 3), strides=[2, 2]), *norm))
    g.output("y", g.MaxPool(g.Conv(hidden, g.weights(4, 4, 3, 3)), kernel_shape=[2, 2]))
    g.output("dx", g.node(GRADIENT, x, xs=[x], y="y"))
    steps = planned_operators(g.save(tmp_path / "m.onnx"))
    assert (steps["ragtime.Conv"], steps["ragtime.ConvTranspose"]) == (3, 1)
    assert not steps.keys() & {"Relu", "ragtime.BatchNormalization"}


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "LayerNormalization"])
def test_the_fp64_operators_that_the_differences_rely_on(tmp_path, op):
    def build(dtype):
        g = TypedGraph(dtype)
        x = g.input("x", dtype, [2, 4, 5, 6])
        if op == "LayerNormalization":
            return g.output("y", g.node(op, x, g.weights(5, 6), g.weights(6), axis=2))
        geometry = {"group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
        return g.output("y", g.node(op, x, g.weights(4, 2, 3, 2), g.weights(4), **geometry))

    x = np.random.default_rng(0).standard_normal((2, 4, 5, 6), np.float32)
    (expected,) = reference(build("float32").model().SerializeToString()).run(None, {"x": x})
    found = outputs_of(build("float64"), tmp_path, x=np.float64(x))["y"]
    np.testing.assert_allclose(found, np.float64(expected), atol=1e-5, strict=True)
