"""If, Loop, Scan and a model's own functions, on items that differ."""

from importlib.metadata import distribution

import numpy as np
import onnx
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    planned_operators,
    reference,
    refusal,
)
from tests.e2e.support.graphs import Graph
from tests.e2e.support.served import serving

RANDOM = np.random.default_rng(0)
ITEMS = [
    RANDOM.normal(mean, 1, (steps, 4)).astype("f")
    for mean, steps in [(2, 3), (-2, 9), (2, 1), (-2, 5)]
]


def with_input(build):
    g = Graph()
    return g.output("y", build(g, g.input("x", "float32", ["n", "t", 4])))


def branches(g, x):
    weights = g.weights(4, 4)
    return g.If(
        g.Greater(g.ReduceSum(x, keepdims=0), 0.0),
        then_branch=g.subgraph({}, lambda s: [s.Relu(s.MatMul(x, weights))]),
        else_branch=g.subgraph({}, lambda s: [s.Concat(x, s.MatMul(x, s.weights(4, 4)), axis=1)]),
    )


LOOP_INPUTS = {"iteration": ("int64", []), "going": ("bool", []), "state": ("float32", [None] * 3)}


def growing(g, x):
    """It goes on while the state is small, and the state gets longer."""

    def body(s, iteration, going, state):
        longer = s.Concat(state, branches(s, s.Slice(state, [-1], [99], [1])), axis=1)
        return [s.Less(s.Size(longer), np.int64(40)), longer]

    return g.Loop(None, True, x, body=g.subgraph(LOOP_INPUTS, body))


def piling(g, x):
    """An iteration for each step, each of which adds a row to the output."""

    def body(s, iteration, going, state):
        row = s.Gather(x, iteration, axis=1)
        return [going, s.Tanh(s.Add(state, row)), s.Add(row, s.ReduceSum(state, [1], keepdims=0))]

    steps = g.Gather(g.Shape(x), 1)
    return g.Transpose(
        g.Loop(steps, None, x, body=g.subgraph(LOOP_INPUTS, body), outputs=2)[1], perm=[1, 0, 2]
    )


def scanning(g, x):
    def body(s, state, ahead, behind):
        state = s.Tanh(s.Add(s.MatMul(s.Add(state, ahead), s.weights(4, 4)), behind))
        return [state, s.Neg(state)]

    rows = dict.fromkeys(["state", "ahead", "behind"], ("float32", [None, 4]))
    options = {"scan_input_axes": [1, -2], "scan_input_directions": [0, 1]}
    options |= {"scan_output_axes": [1], "scan_output_directions": [1], "num_scan_inputs": 2}
    start = g.ReduceMean(x, [1], keepdims=0)
    return g.Scan(start, x, x, body=g.subgraph(rows, body), outputs=2, **options)[1]


@pytest.mark.parametrize("build", [branches, growing, piling, scanning])
@pytest.mark.parametrize("flags", [[], ["--no-rewrites"]], ids=["fused", "as_written"])
def test_items_go_their_own_ways(tmp_path, build, flags):
    with serving(tmp_path, {"m": with_input(build)}, *flags) as answer:
        session = reference(tmp_path / "m.onnx")
        for item, ours in zip(ITEMS, answer("m", ITEMS), strict=True):
            assert_near(ours, session.run(None, {"x": item[None]})[0][0])


def test_a_scan_keeps_its_sequence_axis_and_takes_an_empty_sequence(tmp_path):
    with (
        LocalServer(with_input(scanning).save(tmp_path / "m.onnx")) as server,
        Client(server.grpc) as client,
    ):
        y = client.predict("m", [*ITEMS, np.zeros((0, 4), "f")])["y"]
    assert y.mask.sum(axis=1).tolist() == [3, 9, 1, 5, 0]


def test_a_branch_that_shapes_decide_is_taken_at_load(tmp_path):
    def build(g, x):
        is_one = g.Equal(g.Gather(g.Shape(x), 2), 1)
        squeezed, kept = (
            g.subgraph({}, f) for f in (lambda s: [s.Squeeze(x, [2])], lambda s: [s.Neg(x)])
        )
        return g.If(is_one, then_branch=squeezed, else_branch=kept)

    assert planned_operators(with_input(build).save(tmp_path / "m.onnx")) == {"Neg": 1}


def endless(g, x, depth=1):
    """It never ends for an item with a positive sum."""

    def body(s, iteration, going, state):
        inner = endless(s, state, depth - 1) if depth > 1 else s.Identity(state)
        return [s.Identity(going), inner]

    return g.Loop(
        None, g.Greater(g.ReduceSum(x, keepdims=0), 0.0), x, body=g.subgraph(LOOP_INPUTS, body)
    )


def test_an_endless_loop_stops_at_its_deadline_or_at_the_limit(tmp_path):
    def slow(g, x):
        def body(s, iteration, going, state):
            wide = s.ReduceMean(s.Exp(s.Expand(state, [100_000, 1, 1])), [0])
            return [s.Identity(going), s.Sin(wide)]

        return g.Loop(None, True, x, body=g.subgraph(LOOP_INPUTS, body))

    with_input(slow).save(tmp_path / "slow.onnx")
    with_input(lambda g, x: endless(g, x, depth=2)).save(tmp_path / "quick.onnx")
    with LocalServer(tmp_path, "--threads=1") as server, Client(server.grpc) as client:
        with refusal("DEADLINE_EXCEEDED"):
            client.predict("slow", ITEMS[:1], timeout=0.3)
        # The one thread is free again.
        assert_same_bits(client.predict("quick", [ITEMS[1]], timeout=20)["y"].values[0], ITEMS[1])
        with refusal("RESOURCE_EXHAUSTED", "sequence 1", "after 1000000 iterations", "Loop node"):
            client.predict("quick", [ITEMS[1], ITEMS[0]])


def test_subgraphs_past_the_limit_are_refused(tmp_path):
    g = with_input(lambda g, x: endless(g, x, depth=25))
    assert "more than 24 deep" in complaint(g.save(tmp_path / "m.onnx"))


def test_branches_must_agree_on_types(tmp_path):
    def build(g, x):
        a, b = (g.subgraph({}, f) for f in (lambda s: [s.Neg(x)], lambda s: [s.Shape(x)]))
        return g.If(g.Greater(g.ReduceSum(x), 0.0), then_branch=a, else_branch=b)

    assert "FP32 in one branch, and INT64 in the other" in complaint(
        with_input(build).save(tmp_path / "m.onnx")
    )


def save_with_functions(path, calls, functions):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "own" : 1]>'
        f"m (float[n, t, 4] x) => (float[n, t, 4] y) {{ {calls} }}"
        + "".join(
            f'<domain: "own", opset_import: ["" : 21, "own" : 1]> {each}' for each in functions
        )
    )
    onnx.save(model, path)
    return model


def test_functions_with_attributes_defaults_and_overloads(tmp_path):
    functions = [
        "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }",
        "Twice <slope> (a) => (b, c) { c = own.Leak <slope: float = @slope> (a) b = own.Leak (c) }",
        "Leak (a) => (b) { b = Neg (a) }",
    ]
    calls = "a, b = own.Twice <slope = 0.25> (x) c = own.Leak (b) y = Add (a, c)"
    model = save_with_functions(path := tmp_path / "m.onnx", calls, functions)
    model.functions[2].overload = model.graph.node[1].overload = "other"
    onnx.save(model, path)
    with serving(tmp_path, {}) as answer:
        assert_same_bits(answer("m", ITEMS)[1], np.minimum(ITEMS[1], 0) * (0.125 - 0.25))


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F0 (a) => (b) { b = own.F0 (a) }"], "more than 24 deep"),
        (
            [f"F{i} (a) => (c) {{ b = own.F{i + 1} (a) c = own.F{i + 1} (b) }}" for i in range(23)],
            "more than 1048576 nodes",
        ),
    ],
    ids=["recursive", "doubling"],
)
def test_functions_without_end_are_refused(tmp_path, functions, message):
    save_with_functions(tmp_path / "m.onnx", "y = own.F0 (x)", functions)
    assert message in complaint(tmp_path / "m.onnx")


def test_silero_vad_with_its_state_passed_by_the_caller():
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    session, tone = reference(str(path)), np.sin(np.arange(576) ** 1.3 / 30).astype("f")
    with (
        LocalServer(f"vad={path}") as server,
        Client(server.grpc) as client,
    ):
        for rate, samples in [(16000, 576), (8000, 288)]:
            ours, theirs = [np.zeros((2, 128), "f")] * 3, np.zeros((2, 3, 128), "f")
            for _ in range(5):
                chunks = tone[:samples] * RANDOM.random((3, 1), "f") + RANDOM.normal(
                    0, 0.02, (3, samples)
                ).astype("f")
                reply = client.predict("vad", {"input": chunks, "state": ours, "sr": [rate]})
                chances, theirs = session.run(
                    None, {"input": chunks, "state": theirs, "sr": np.array(rate)}
                )
                ours = reply["stateN"].unpadded()
                np.testing.assert_allclose(reply["output"].values, chances, atol=1e-5)
                assert_near(np.stack(ours, axis=1), theirs)
