"""The batch and sequence axes are found from what the graph does, whatever the file calls them."""

import re

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import TensorProto
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_near,
    model_infer,
    reference,
    refusal,
    run,
    triton_refusal,
)
from tests.e2e.support.graphs import Graph

WIDTH = 4


def length(g, x):
    return g.Shape(x, start=0, end=1)


def attention(g, x):
    """As PyTorch's MultiheadAttention spells it, with the heads folded into the batch."""
    folded = g.Concat(length(g, x), g.Mul(g.Shape(x, start=1, end=2), 2), [2], axis=0)
    q, k, v = (
        g.Transpose(g.Reshape(g.MatMul(x, g.weights(WIDTH, WIDTH)), folded), perm=[1, 0, 2])
        for _ in range(3)
    )
    mixed = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v)
    rows = g.Reshape(g.Transpose(mixed, perm=[1, 0, 2]), [-1, WIDTH])
    return g.Reshape(g.Gemm(rows, g.weights(WIDTH, WIDTH)), g.Shape(x))


def add_positions(g, x):
    return g.Add(x, g.Slice(g.weights(50, 1, WIDTH), [0], length(g, x), [0]))


def add_sinusoids(g, x):
    steps = g.Cast(g.Range(0, g.Squeeze(length(g, x)), 1), to=TensorProto.FLOAT)
    return g.Add(x, g.Sin(g.Unsqueeze(steps, [1, 2])))


def lstm(g, x):
    weights = g.weights(1, 4 * WIDTH, WIDTH), g.weights(1, 4 * WIDTH, WIDTH)
    return g.Squeeze(g.LSTM(x, *weights, hidden_size=WIDTH), [1])


def convolve(g, x):
    y = g.Conv(g.Transpose(x, perm=[1, 2, 0]), g.weights(WIDTH, WIDTH, 3), pads=[2, 0])
    return g.Transpose(y, perm=[2, 0, 1])


def scan(g, x):
    def body(inner, total, step):
        total = inner.Tanh(inner.Add(total, step))
        return total, total

    inputs = dict.fromkeys(["total", "step"], ("float32", None))
    zeros = g.ConstantOfShape(g.Shape(x, start=1))
    return g.Scan(zeros, x, body=g.subgraph(inputs, body), num_scan_inputs=1, outputs=2)[1]


def branch(g, x):
    positive = g.Greater(g.ReduceMax(g.Abs(x), keepdims=0), 0.0)
    then = g.subgraph({}, lambda inner: [inner.Softmax(x, axis=0)])
    return g.If(positive, then_branch=then, else_branch=g.subgraph({}, lambda inner: [x]))


# Each takes [steps, batch, WIDTH] to the same shape, and mixes values along the steps.
ALONG_TIME = {
    "softmax": lambda g, x: g.Softmax(x, axis=0),
    "running_sum": lambda g, x: g.CumSum(x, 0),
    "centred": lambda g, x: g.Sub(x, g.ReduceMean(x, [0])),
    "reversed": lambda g, x: g.Slice(x, [-1], [-(2**62)], [0], [-1]),
    "delayed": lambda g, x: g.Slice(g.Pad(x, [1, 0, 0, 0, 0, 0]), [0], [-1], [0]),
    "less_the_last": lambda g, x: g.Sub(x, g.Slice(x, [-1], [2**62], [0])),
    "less_the_second": lambda g, x: g.Sub(x, g.Gather(x, 1, axis=0)),
    "looked_up_backwards": lambda g, x: g.Gather(
        x, g.Sub(-1, g.Range(0, g.Squeeze(length(g, x)), 1))
    ),
    "hardmax": lambda g, x: g.Add(x, g.Hardmax(g.CumSum(g.Exp(x), 0), axis=0)),
    "fourier": lambda g, x: g.ReduceSum(g.DFT(g.Unsqueeze(x, [3]), None, 0), [3], keepdims=0),
    "positions": add_positions,
    "sinusoids": add_sinusoids,
    "attention": attention,
    "lstm": lstm,
    "lstm_after_positions": lambda g, x: lstm(g, add_positions(g, x)),
    "convolution": convolve,
    "scan": scan,
    "branch": branch,
}
# The input's shape, the order that makes it time-major, and its batch axis.
LAYOUTS = {
    "unnamed": ([None, None, WIDTH], None, 1),
    "named": (["seq", "batch", WIDTH], None, 1),
    "batch_of_one": ([None, 1, WIDTH], None, 1),
    "batch_first": ([None, None, WIDTH], [1, 0, 2], 0),
    "batch_first_misnamed": (["a", "c", WIDTH], [1, 0, 2], 0),
}


def in_layout(build, shape, order):
    g = Graph()
    x = g.input("x", "float32", shape)
    if order is None:
        return g.output("y", build(g, x))
    return g.output("y", g.Transpose(build(g, g.Transpose(x, perm=order)), perm=order))


def chain(seed):
    """Several of the operations in a row, with steps between them that only move axes about."""
    random = np.random.default_rng(seed)

    def build(g, x):
        for name in random.choice(list(ALONG_TIME), 3):
            rows = g.MatMul(g.Reshape(x, [-1, WIDTH]), g.weights(WIDTH, WIDTH))
            x = ALONG_TIME[name](g, g.Reshape(rows, g.Shape(x)) if random.random() < 0.5 else x)
        return x

    return build


BUILDERS = ALONG_TIME | {f"chain{seed}": chain(seed) for seed in range(20)}


def one_input(shape, build):
    g = Graph()
    return g.output("y", build(g, g.input("x", "float32", shape)))


def state_after_input():
    """Like Silero VAD: nothing has a name, the state comes first, and all is inside an If."""
    g = Graph()
    state = g.input("state", "float32", [2, None, WIDTH])
    x, rate = g.input("x", "float32", [None, None]), g.input("rate", "int64", [])

    def step(inner):
        level = inner.ReduceMean(x, [1])
        h = inner.Tanh(inner.Add(inner.Gather(state, 0), level))
        stacked = inner.Concat(inner.Unsqueeze(h, [0]), inner.Slice(state, [0], [1]), axis=0)
        return inner.ReduceMean(h, [1]), stacked

    branches = {name: g.subgraph({}, step) for name in ("then_branch", "else_branch")}
    y, new_state = g.If(g.Equal(rate, 16000), outputs=2, **branches)
    return g.output("y", y).output("new_state", new_state)


def shuffled(shape):
    """Nothing tells a lookup by computed indices along the steps from one that sorts the batch."""
    g = Graph()
    x = g.input("x", "float32", shape)
    backwards = g.Sub(-1, g.Range(0, g.Squeeze(length(g, x)), 1))
    return g.output("y", g.GatherND(x, g.Unsqueeze(backwards, [1])))


def shared_table():
    g = Graph()
    x = g.input("x", "float32", [None, None])
    return g.output("y", g.Add(x, g.input("table", "float32", [None])))


OTHERS = {
    "column_softmax": one_input([None, None, 1], lambda g, x: g.Softmax(x, axis=0)),
    "misnamed": one_input(["batch", "sequence", WIDTH], lambda g, x: g.Softmax(x, axis=0)),
    "no_batch": one_input([None, WIDTH], lambda g, x: g.Softmax(x, axis=0)),
    "rows": one_input([None, WIDTH], lambda g, x: g.Softmax(x, axis=1)),
    "pointwise_steps": one_input(["T", 1, WIDTH], lambda g, x: g.Relu(x)),
    "pointwise_unnamed": one_input([None, 1, WIDTH], lambda g, x: g.Relu(x)),
    "scaled_by_all": one_input([None, None], lambda g, x: g.Div(x, g.ReduceSum(x))),
    "first_row": one_input(["batch", None], lambda g, x: g.Softmax(g.Gather(x, [0]), axis=1)),
    "last_step": one_input([None, None, WIDTH], lambda g, x: g.Slice(x, [-1], [2**62], [1])),
    "any_rank": one_input(None, lambda g, x: g.Softmax(x, axis=0)),
    "any_rank_rows": one_input(None, lambda g, x: g.Softmax(x, axis=-1)),
    "first_of_either": one_input([None, None, WIDTH], lambda g, x: g.Gather(x, 0)),
    "first_of_a_batch": one_input(["batch", None, WIDTH], lambda g, x: g.Gather(x, 0)),
    "hardmax_of_features": one_input([None, None, 2], lambda g, x: g.Hardmax(x)),
    "state": state_after_input(),
    "shuffled": shuffled([None, None]),
    "shuffled_named": shuffled(["batch", None]),
    "shared_table": shared_table(),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("axes")
    for name, build in BUILDERS.items():
        for layout, (shape, order, _) in LAYOUTS.items():
            in_layout(build, shape, order).save(folder / f"{name}-{layout}.onnx")
    for name, graph in OTHERS.items():
        graph.save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module", params=[[], ["--no-rewrites"]], ids=["rewritten", "as_written"])
def server(folder, request):
    told = f"told={folder}/shuffled.onnx", "--set=told.batch_axis=1"
    with LocalServer(folder, *told, *request.param) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def steps(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", BUILDERS)
def test_a_sequence_runs_along_the_axis_that_the_graph_mixes(client, folder, name):
    sequences = [steps(5, WIDTH), steps(3, WIDTH)]
    for layout, (_, _, batch_axis) in LAYOUTS.items():
        y = client.predict(f"{name}-{layout}", sequences)["y"]
        assert y.mask.tolist() == [[1] * 5, [1, 1, 1, 0, 0]], layout
        session = reference(folder / f"{name}-{layout}.onnx")
        for x, ours in zip(sequences, y.unpadded(), strict=True):
            (expected,) = session.run(None, {"x": np.expand_dims(x, batch_axis)})
            np.testing.assert_allclose(ours, expected.squeeze(batch_axis), atol=1e-5, strict=True)


def test_softmax_over_two_steps_gives_halves(client):
    assert client.predict("column_softmax", [[[0], [0]]])["y"].values.tolist() == [[[0.5], [0.5]]]


@pytest.mark.parametrize("name", ["misnamed", "no_batch"])
def test_what_the_graph_mixes_is_no_batch_axis(client, name):
    y = client.predict(name, [np.zeros((2, WIDTH), "f"), np.zeros((4, WIDTH), "f")])["y"]
    assert y.values[:, :, 0].tolist() == [[0.5, 0.5, 0, 0], [0.25] * 4]
    assert y.lengths.tolist() == [2, 4]


def test_where_the_graph_mixes_nothing_names_and_convention_decide(client):
    assert client.predict("rows", [[0] * WIDTH])["y"].values.tolist() == [[0.25] * WIDTH]
    assert client.predict("pointwise_steps", [steps(5, WIDTH)])["y"].lengths.tolist() == [5]
    assert client.predict("scaled_by_all", [[1, 3]])["y"].values.tolist() == [[0.25, 0.75]]
    assert client.predict("first_row", [[0, 0]])["y"].values.tolist() == [[0.5, 0.5]]
    assert client.predict("any_rank_rows", [[0, 0]])["y"].values.ravel().tolist() == [0.5, 0.5]
    assert client.predict("shuffled_named", [[1, 2]])["y"].values.tolist() == [[1, 2]]
    assert client.predict("hardmax_of_features", [[[1, 2]]])["y"].values.tolist() == [[[0, 1]]]
    assert client.predict("last_step", [steps(3, WIDTH)])["y"].mask.tolist() == [[1]]


@pytest.mark.parametrize(
    ("name", "shape", "setting"),
    [
        ("rows", (5, WIDTH), "batch_axis=none"),
        ("pointwise_unnamed", (5, WIDTH), "batch_axis:x=1"),
        ("no_batch", (WIDTH,), "batch_axis:x=0"),
    ],
)
def test_a_sequence_that_would_fit_another_batch_axis_is_told_the_setting(
    client, name, shape, setting
):
    with refusal("INVALID_ARGUMENT", setting):
        client.predict(name, {"x": [steps(*shape)]})


def test_an_input_that_is_tied_to_the_steps_has_no_batch_axis(client):
    y = client.predict("shared_table", {"x": [[1, 2], [3]], "table": [[10, 20], [30]]})["y"]
    assert y.values.tolist() == [[11, 22], [33, 0]]


def test_a_state_has_its_batch_axis_where_the_input_meets_it(client, folder):
    inputs = {"state": [steps(2, WIDTH)] * 2, "x": [steps(7), steps(3)], "rate": [16000]}
    y, state = client.predict("state", inputs).values()
    assert (y.values.shape, y.mask, state.values.shape, state.mask) == (
        (2, 1),
        None,
        (2, 2, WIDTH),
        None,
    )
    feed = {"state": inputs["state"][1][:, None], "x": steps(3)[None], "rate": np.array(16000)}
    assert_near(state.values[1], reference(folder / "state.onnx").run(None, feed)[1][:, 0])


@pytest.mark.parametrize("name", ["shuffled", "any_rank"])
def test_where_nothing_decides_predict_refuses_and_model_infer_serves(server, client, folder, name):
    with refusal("INVALID_ARGUMENT", 'which axis of input "x" is the batch', "batch_axis=AXIS"):
        client.predict(name, [[1, 2]])
    assert f"{name}: Predict is refused" in server.log
    feed = {"x": steps(3, 2)}
    with triton.InferenceServerClient(server.grpc) as triton_client:
        (ours,) = model_infer(triton_client, name, feed)
        assert_near(ours, reference(folder / f"{name}.onnx").run(None, feed)[0])
        with triton_refusal("INVALID_ARGUMENT", "batch_axis=AXIS"):
            model_infer(triton_client, name, feed | {"ragtime.lengths": np.array([1, 2, 2])})


def test_the_first_index_may_be_a_step_or_a_row(client):
    with refusal("INVALID_ARGUMENT", "batch_axis=AXIS"):
        client.predict("first_of_either", [steps(5, WIDTH)])
    assert client.predict("first_of_a_batch", [steps(5, WIDTH)])["y"].lengths.tolist() == [5]


def test_axes_that_double_in_each_round_are_not_followed_for_ever(tmp_path):
    def build(g, x):
        for _ in range(60):
            x = g.Reshape(g.Add(g.Unsqueeze(x, [1]), g.Unsqueeze(x, [2])), [0, -1])
        return x

    path = one_input(["batch", None], build).save(tmp_path / "m.onnx")
    assert "batch axis 0, sequence axis 1" in run("ragtime-server", "--check", path).stdout


def test_a_setting_ends_the_doubt(client):
    assert client.predict("told", [[1, 2, 3]])["y"].values.tolist() == [[3, 2, 1]]


def test_check_shows_the_axes_and_the_doubt(folder):
    def ports(name):
        shown = run("ragtime-server", "--check", folder / f"{name}.onnx").stdout
        return re.findall(r'^  (?:in|out)put +"\w+": \w+ \[.*\](.*)', shown, re.M)

    assert ports("state") == [
        ", batch axis 1",
        ", batch axis 0, sequence axis 1",
        "",
        ", batch axis 0",
        ", batch axis 1",
    ]
    assert ports("shuffled")[0] == ", axes in doubt until a setting names them"
