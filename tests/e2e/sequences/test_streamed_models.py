"""What stream=true does with the patterns that exporters write, and what it refuses."""

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import joined, streamed
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    reference,
    refusal,
    run,
)
from tests.e2e.support.graphs import Graph


def with_input(build):
    """`build` takes the graph and x, of shape [batch, time, 4], to its output."""
    g = Graph()
    return g.output("y", build(g, g.input("x", "float32", ["batch", "time", 4])))


def conv(g, x, kernel, **attributes):
    y = g.Conv(g.Transpose(x, perm=[0, 2, 1]), g.weights(4, 4, kernel), **attributes)
    return g.Transpose(y, perm=[0, 2, 1])


def cell(g, x, *more, op="GRU", directions=1, **attributes):
    gates = {"GRU": 3, "LSTM": 4}[op]
    weights = [g.weights(directions, 4 * gates, 4) for _ in range(2)]
    steps = g.Transpose(x, perm=[1, 0, 2])
    return g.node(op, steps, *weights, None, *more, hidden_size=4, **attributes)


def steps_of(g, y):
    return g.Transpose(g.Squeeze(y, [1]), perm=[1, 0, 2])


def as_pytorch_exports_it(g, x):
    """The initial state and the last shape are computed from the input's shape."""
    batch, length = g.Shape(x, end=1), g.Shape(x, start=1, end=2)
    zeros = g.Expand(np.zeros([1, 1, 4], np.float32), g.Concat([1], batch, [4], axis=0))
    y = steps_of(g, cell(g, conv(g, x, 3, pads=[1, 1]), None, zeros, zeros, op="LSTM"))
    rows = g.MatMul(g.Reshape(y, [-1, 4]), g.weights(4, 6))
    return g.Reshape(rows, g.Concat(batch, length, [6], axis=0))


def with_speaker(g, x):
    """One vector stands beside each step, and another is the cell's first state."""
    speaker = g.input("speaker", "float32", ["batch", 4])
    shape = g.Concat(g.Shape(x, end=2), [4], axis=0)
    beside = g.Expand(g.Unsqueeze(speaker, [1]), shape)
    both = g.MatMul(g.Concat(conv(g, x, 5, pads=[0, 4]), beside, axis=2), g.weights(8, 4))
    return steps_of(g, cell(g, both, None, g.Unsqueeze(speaker, [0])))


def within_each_step(g, x):
    """A bidirectional cell runs along the features, with time as its batch."""
    features = g.Transpose(x, perm=[2, 1, 0])
    weights = g.weights(2, 9, 1), g.weights(2, 9, 3)
    y = g.GRU(features, *weights, hidden_size=3, direction="bidirectional")
    return g.Reshape(g.Transpose(y, perm=[2, 0, 1, 3]), [1, -1, 24])


def in_halves(g, x):
    total = g.CumSum(g.Cast(x, to=10), np.int64(1))
    return g.Cast(total, to=1)


STREAMED = {
    "exported": as_pytorch_exports_it,
    "speaker": with_speaker,
    "within": within_each_step,
    "halves": in_halves,
    "final_state": lambda g, x: g.Gather(cell(g, conv(g, x, 3), outputs=2)[1], np.int64(0)),
    "last_step": lambda g, x: g.Gather(steps_of(g, cell(g, x)), np.int64(-1), axis=1),
    "last_slice": lambda g, x: g.Softmax(g.Slice(conv(g, x, 3), [-1], [2**62], [1])),
    "shuffle": lambda g, x: g.Reshape(conv(g, x, 2), [1, -1, 2]),
    "all_lengths": lambda g, x: steps_of(g, cell(g, x, g.Cast(g.Shape(x, start=1, end=2), to=6))),
    "chomped": lambda g, x: g.Slice(conv(g, x, 3, pads=[4, 4], dilations=[2]), [0], [-4], [1]),
    "ahead": lambda g, x: conv(g, conv(g, x, 5, pads=[1, 3]), 2, strides=[2]),
    "mirrored": lambda g, x: g.Pad(x, [6, 6], None, [1], mode="reflect"),
}
OTHERS = {
    "two_inputs": lambda g, x: g.Add(x, g.input("z", "float32", ["batch", "time", 4])),
    "unequal": lambda g, x: g.Add(x, conv(g, x, 2)),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    for name, build in (STREAMED | OTHERS).items():
        with_input(build).save(folder / f"{name}.onnx")
    flags = [f"--set={name}.stream=true" for name in STREAMED | OTHERS]
    with LocalServer(folder, *flags) as server, Client(server.grpc) as connected:
        yield connected


X = np.random.default_rng(0).standard_normal((23, 4), np.float32)


@pytest.mark.parametrize("name", STREAMED)
@pytest.mark.parametrize("size", [1, 2, 10])
def test_chunks_give_the_whole_answer(client, name, size):
    others = {"speaker": np.float32([1, -1, 2, 0])} if name == "speaker" else {}
    chunks = [{"x": X[at : at + size]} | others for at in range(0, len(X), size)]
    whole = client.predict(name, [{"x": X} | others])["y"].values[0]
    assert_same_bits(streamed(client, name, [{"x": X[:0]} | others, *chunks])["y"], whole)
    feed = {key: value[None] for key, value in ({"x": X} | others).items()}
    (expected,) = reference(with_input(STREAMED[name]).model().SerializeToString()).run(None, feed)
    assert_near(whole, expected[0], 1e-3 if name == "halves" else 1e-5)


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("chomped", [1, 1, 1, 1, 1, 1, 1, 1, 0]),
        ("ahead", [0, 0, 0, 0, 1, 0, 1, 0, 2]),
        ("mirrored", [0, 0, 0, 0, 0, 0, 13, 1, 6]),
    ],
)
def test_a_step_comes_as_soon_as_its_inputs_have(client, name, lengths):
    with client.sequence(name) as sequence:
        answers = [sequence.send(X[at : at + 1]) for at in range(8)]
    assert [each["y"].lengths[0] for each in [*answers, sequence.close()]] == lengths


def test_a_sequence_that_is_shorter_than_a_window_has_no_steps(client):
    assert streamed(client, "shuffle", [X[:1]])["y"].shape == (0, 2)


def test_an_output_without_steps_is_that_of_the_sequence_so_far(client):
    with client.sequence("last_step") as sequence:
        for end in (5, 10):
            so_far = sequence.send(X[end - 5 : end])["y"]
            assert_same_bits(so_far.values, client.predict("last_step", [X[:end]])["y"].values)
    assert so_far.sequence_axis is None


def test_one_input_may_run_ahead_of_another(client):
    with client.sequence("two_inputs") as sequence:
        answers = [sequence.send({"x": X[:9], "z": X[:2]})]
        with refusal("INVALID_ARGUMENT", "its inputs have 9 and 3 steps"):
            sequence.send({"x": X[:0], "z": X[2:3]}, end=True)
        answers.append(sequence.send({"x": X[9:], "z": X[2:]}, end=True))
    assert [each["y"].lengths[0] for each in answers] == [2, 21]
    assert_same_bits(joined(answers)["y"], X + X)


def test_branches_that_end_with_different_lengths_are_not_broadcast(client):
    with refusal("INVALID_ARGUMENT", "over the whole sequence"):
        streamed(client, "unequal", [X[:5], X[5:]])


def attention(g, x):
    return g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))), x)


def positions(g, x):
    length = g.Squeeze(g.Shape(x, start=1, end=2), [0])
    return g.Add(x, g.Gather(g.weights(50, 4), g.Range(np.int64(0), length, np.int64(1))))


def quantized_by_its_range(g, x):
    return g.DequantizeLinear(*g.DynamicQuantizeLinear(x, outputs=3))


def in_a_branch(g, x):
    branch = g.subgraph({}, lambda inner: [inner.Relu(x)])
    return g.If(g.input("flag", "bool", []), then_branch=branch, else_branch=branch)


def normalized(g, x):
    ones = np.ones(4, np.float32)
    return g.InstanceNormalization(g.Transpose(x, perm=[0, 2, 1]), ones, ones)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g, x: cell(g, x, directions=2, direction="bidirectional"), ["GRU1", "backwards"]),
        (lambda g, x: cell(g, x, direction="reverse"), ["GRU1", "backwards"]),
        (lambda g, x: cell(g, x, g.input("n", "int32", ["batch"])), ["GRU1", "sequence_lens"]),
        (lambda g, x: cell(g, x, None, cell(g, x, outputs=2)[1]), ["GRU3", "sequence's end"]),
        (lambda g, x: g.ReduceMean(x, [1]), ["ReduceMean0", "all over"]),
        (lambda g, x: g.ReduceMax(x, [1]), ["ReduceMax0", "all over"]),
        (lambda g, x: g.Softmax(x, axis=1), ["Softmax0", "all over"]),
        (lambda g, x: g.LayerNormalization(x, g.weights(4), axis=1), ["LayerNormalization0"]),
        (attention, ["MatMul3", "all over"]),
        (normalized, ["InstanceNormalization1", "all over"]),
        (positions, ["Range2", "positions"]),
        (lambda g, x: g.Div(x, g.Cast(g.Shape(x, start=1, end=2), to=1)), ["Div2", "length"]),
        (lambda g, x: g.Shape(x), ['output "y" depends on the length']),
        (lambda g, x: g.CumSum(x, np.int64(1), reverse=1), ["CumSum0", "end"]),
        (lambda g, x: g.Slice(x, [-1], [-(2**62)], [1], [-1]), ["Slice0", "reverses"]),
        (lambda g, x: g.Slice(x, [0], [5], [1]), ["Slice0", "fixed number"]),
        (lambda g, x: g.Gather(x, np.int64(0), axis=1), ["Gather0", "their place"]),
        (lambda g, x: g.Concat(x, x, axis=1), ["Concat0", "along time"]),
        (lambda g, x: g.Resize(x, None, np.float32([1, 1.5, 1])), ["Resize0", "whole factor"]),
        (lambda g, x: g.Resize(x, None, np.float32([1, 2, 1]), mode="linear"), ["Resize0"]),
        (lambda g, x: g.Tile(x, [1, 2, 1]), ["Tile0"]),
        (lambda g, x: g.Pad(x, [2, 0], None, [1], mode="wrap"), ["Pad0", "with its end"]),
        (lambda g, x: g.Reshape(x, [1, 4, -1]), ["Reshape0", "keep the steps apart"]),
        (lambda g, x: conv(g, x, 3, strides=[2], auto_pad="SAME_UPPER"), ["Conv1", "auto_pad"]),
        (quantized_by_its_range, ["DynamicQuantizeLinear0", "precision=int8"]),
        (in_a_branch, ["If0", "subgraphs"]),
    ],
)
def test_a_model_that_needs_the_whole_sequence_is_refused(tmp_path, build, words):
    path = with_input(build).save(tmp_path / "m.onnx")
    assert run("ragtime-server", "--check", path).returncode == 0
    reason = complaint(path, "--set=m.stream=true")
    for word in words:
        assert word in reason


@pytest.mark.parametrize(
    ("shape", "flags", "words"),
    [
        (["batch", 4], [], "no input has a dynamic axis for time"),
        (["batch", "height", "width"], [], "only its batch axis and its time axis may be dynamic"),
        (["batch", "time"], ["--no-rewrites"], "needs the rewrites"),
        (["batch", "time"], ["--device=opencl"], "device=cpu"),
        (["batch", "time"], ["--set=m.state:x=y"], "none may be declared"),
        (["batch", "time"], ["--set=m.lengths_from=x"], "no setting lengths_from"),
    ],
)
def test_settings_and_shapes_that_cannot_be_streamed(tmp_path, shape, flags, words):
    g = Graph()
    path = g.output("y", g.Relu(g.input("x", "float32", shape))).save(tmp_path / "m.onnx")
    assert words in complaint(path, "--set=m.stream=true", *flags)


def test_check_shows_the_state(tmp_path):
    path = with_input(as_pytorch_exports_it).save(tmp_path / "m.onnx")
    printed = run("ragtime-server", "--check", path, "--set=m.stream=true").stdout
    assert "streamed, with 4 tensors of state" in printed
    assert 'output "y": FP32 [1, -1, 6], batch axis 0, sequence axis 1' in printed
