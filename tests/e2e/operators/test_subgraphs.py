"""What must hold inside If, Loop and functions as it does outside: shapes, opsets and settings."""

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, assert_same_bits, complaint, model_infer, reference
from tests.e2e.support.graphs import Graph
from tests.e2e.support.one_node import inferring


@pytest.mark.parametrize("counter", [[], [1]], ids=["scalar_counter", "listed_counter"])
@pytest.mark.parametrize("condition", [[], [1]], ids=["scalar_condition", "listed_condition"])
def test_a_loops_counter_and_condition_have_their_declared_shapes(tmp_path, counter, condition):
    def body(s, iteration, going, total):
        listed = iteration if counter else s.Unsqueeze(iteration, [0])
        return [going, s.Add(total, listed), iteration, going, s.Concat(listed, listed, axis=0)]

    g = Graph()
    inputs = {
        "iteration": ("int64", counter),
        "going": ("bool", condition),
        "total": ("int64", None),
    }
    iterations = g.input("iterations", "int64", counter)
    results = g.Loop(
        iterations, np.full(condition, True), 10, body=g.subgraph(inputs, body), outputs=4
    )
    for index, y in enumerate(results):
        g.output(f"y{index}", y)
    feed = {"iterations": np.full(counter, 3)}
    expected = reference(g.model().SerializeToString()).run(None, feed)
    with inferring(tmp_path, {"m": (g, feed)}) as infer:
        for ours, theirs in zip(infer("m"), expected, strict=True):
            assert_same_bits(ours, theirs)


def save_with_function(path, model_opset, function_opset):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {model_opset}, "own" : 1]>'
        "m (int64 size) => (float[n] y) { y = own.Window (size) }"
        f'<domain: "own", opset_import: ["" : {function_opset}]>'
        "Window (a) => (b) { b = HammingWindow (a) }"
    )
    onnx.save(model, path)
    return path


def test_a_function_of_an_unknown_opset_is_refused(tmp_path):
    assert "opset 99 of ai.onnx" in complaint(save_with_function(tmp_path / "m.onnx", 21, 99))


def test_a_functions_nodes_mean_what_its_own_opset_says(tmp_path):
    g = Graph(17)
    g.output("y", g.HammingWindow(g.input("size", "int64", [])))
    save_with_function(tmp_path / "called.onnx", 29, 17)
    feed = {"size": np.array(8)}
    g.save(tmp_path / "plain.onnx")
    with LocalServer(tmp_path) as server, triton.InferenceServerClient(server.grpc) as client:
        assert_same_bits(*model_infer(client, "called", feed), *model_infer(client, "plain", feed))


def network(within):
    """The same convolution and product, in the main graph or in a subgraph."""
    g = Graph()
    x = g.input("x", "float32", ["n", 32, "h", 8])
    filters, matrix = g.weights(32, 32, 3, 3), g.weights(8, 16)
    yes = g.Greater(g.ReduceMax(x, keepdims=0), 0.0)

    def layers(s):
        return s.MatMul(s.Relu(s.Conv(x, filters, pads=[1] * 4)), matrix)

    if within == "If":
        then, otherwise = (g.subgraph({}, f) for f in (lambda s: [layers(s)], lambda s: [s.Neg(x)]))
        y = g.If(yes, then_branch=then, else_branch=otherwise)
    elif within == "Loop":
        counters = {"iteration": ("int64", []), "going": ("bool", [])}
        body = g.subgraph(counters, lambda s, iteration, going: [going, layers(s)])
        y = g.Gather(g.Loop(2, yes, body=body), 1)
    else:
        y = layers(g)
    return g.output("y", y), {"x": g.random.normal(0, 1, (2, 32, 9, 8)).astype("f")}


@pytest.mark.parametrize(
    "flags",
    [[], ["--precision=bf16"], ["--device=opencl"], ["--device=opencl", "--precision=fp16"]],
    ids=["winograd", "bf16", "opencl", "fp16"],
)
def test_settings_hold_inside_if_and_loop(tmp_path, flags):
    """Each of these changes the rounding, so equal bits show that the same kernels ran."""
    cases = {within: network(within) for within in ("main", "If", "Loop")}
    graph, feed = cases["main"]
    (exact,) = reference(graph.model().SerializeToString()).run(None, feed)
    with inferring(tmp_path, cases, *flags) as infer:
        (expected,) = infer("main")
        assert_near(expected, exact, share=1e-2)
        assert_same_bits(*infer("If"), expected)
        assert_same_bits(*infer("Loop"), expected)
