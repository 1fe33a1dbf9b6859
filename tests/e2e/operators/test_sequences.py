"""ToSequence, ToSequenceLike and UnpackSequence, with ordinary operators between them."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples import sequences
from examples.local_server import LocalServer
from tests.e2e.support.calls import (
    assert_same_bits,
    complaint,
    model_infer,
    reference,
    refusal,
    triton_refusal,
)
from tests.e2e.support.company import ample_budgets, predict_in_company
from tests.e2e.support.graphs import Graph

END = 2**62


def weights(g, dtype, *shape):
    return np.random.default_rng(1).normal(0, 0.3, shape).astype(dtype)


def attention(g, x, dtype):
    return g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))), x)


def gru(g, x, dtype):
    cell = weights(g, "float32", 2, 12, 3), weights(g, "float32", 2, 12, 4)
    steps = g.Cast(g.Transpose(x, perm=[1, 0, 2]), to=1)
    y = g.GRU(steps, *cell, direction="bidirectional", hidden_size=4)
    return g.CastLike(g.Transpose(y, perm=[2, 0, 1, 3]), x)


# Of one sequence, [1, T, 3]. The first two need a step.
BODIES = {
    "first": lambda g, x, dtype: g.Gather(x, 0, axis=1),
    "last": lambda g, x, dtype: g.Gather(x, -1, axis=1),
    "same": lambda g, x, dtype: x,
    "slice": lambda g, x, dtype: g.Slice(x, [1], [END], [1], [2]),
    "reverse": lambda g, x, dtype: g.Slice(x, [-1], [-END], [1], [-1]),
    "sum": lambda g, x, dtype: g.ReduceSum(x, [1], keepdims=0),
    "softmax": lambda g, x, dtype: g.Softmax(x, axis=1),
    "broadcast": lambda g, x, dtype: g.Sub(x, g.ReduceSum(x, [1])),
    "dense": lambda g, x, dtype: g.Tanh(g.MatMul(x, weights(g, dtype, 3, 20))),
    "shape": lambda g, x, dtype: g.CastLike(g.Unsqueeze(g.Shape(x, start=2), [0]), x),
    "unfolded": lambda g, x, dtype: g.Add(
        x, g.ReduceMax(g.Expand(np.array(2, dtype), [2_000_000]), keepdims=0)
    ),
    "attention": attention,
    "gru": gru,
}
LENGTHS = [[3, 0, 1, 7, 2], [4, 4, 4], [1], [0, 0], [2, 600, 1], [5, 1, 3]]


def start(dtype="float32"):
    g = Graph()
    x = g.input("x", dtype, ["n", "t", 3])
    return g, x, g.ToSequence(x, g.input("lengths", "int64", ["n"]))


def finish(g, value, **attributes):
    y, mask = g.UnpackSequence(value, outputs=2, **attributes)
    return g.output("y", y).output("mask", mask)


def like():
    """Adds "other" to every second step of "x"."""
    g, _, steps = start()
    strided = BODIES["slice"](g, steps, "float32")
    other = g.ToSequenceLike(g.input("other", "float32", ["m", "u", 3]), strided)
    return finish(g, g.Add(strided, other))


def any_type(dtype):
    g = Graph()
    x = g.input("x", dtype, ["n", "t"])
    return finish(g, g.ToSequence(x, g.input("lengths", "int32", ["n"])), padding_value=1.0)


def uncut():
    g = Graph()
    steps = g.ToSequence(g.input("x", "float32", ["n", "t"]))
    return g.output("y", g.UnpackSequence(g.ReduceSum(steps, [1], keepdims=0)))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    graphs = {"like": like(), "uncut": uncut()}
    graphs |= {dtype: any_type(dtype) for dtype in ("bool", "uint8", "int64", "float16")}
    for (name, body), dtype in product(BODIES.items(), ["float32", "float64"]):
        g, _, steps = start(dtype)
        graphs[f"{name}-{dtype}"] = finish(g, body(g, steps, dtype), padding_value=-7.0)
    folder = tmp_path_factory.mktemp("sequences")
    for name, g in graphs.items():
        g.save(folder / f"{name}.onnx")
    settings = [f"--set={name}.batch_axis=none" for name in graphs]
    with LocalServer(folder, *settings, *ample_budgets(graphs)) as running:
        yield running


@pytest.fixture
def infer(server):
    with triton.InferenceServerClient(server.grpc) as client:
        yield lambda model, **feed: model_infer(client, model, feed)


def feed_of(lengths, dtype="float32"):
    x = np.random.default_rng(sum(lengths)).normal(size=(len(lengths), max(lengths) + 2, 3))
    for row, length in zip(x, lengths, strict=True):
        row[length:] = np.nan
    return {"x": x.astype(dtype), "lengths": np.array(lengths)}


@pytest.mark.parametrize(("name", "dtype"), list(product(BODIES, ["float32", "float64"])))
def test_an_ordinary_operator_works_on_each_sequence(server, infer, name, dtype):
    g = Graph()
    g.output("y", BODIES[name](g, g.input("x", dtype, [1, "t", 3]), dtype))
    session = reference(g.model().SerializeToString())
    feeds = [feed_of(each, dtype) for each in LENGTHS if min(each) or name not in ("first", "last")]
    with Client(server.grpc) as client:
        inputs = {key: [feed[key] for feed in feeds] for key in feeds[0]}
        together = predict_in_company(client, f"{name}-{dtype}", inputs)

    for index, feed in enumerate(feeds):
        y, mask = infer(f"{name}-{dtype}", **feed)
        assert_same_bits(together["y"].unpadded()[index], y)
        alone = [
            session.run(None, {"x": x[None, :length]})[0][0]
            if length or name != "gru"
            else np.zeros((0, 2, 4))
            for x, length in zip(feed["x"], feed["lengths"], strict=True)
        ]
        expected = np.full((len(alone), *np.max([each.shape for each in alone], 0)), -7, dtype)
        real = np.zeros(expected.shape[:2], dtype)
        for row, each in enumerate(alone):
            expected[row, : len(each)], real[row, : len(each)] = each, 1
        tolerance = 1e-11 if dtype == "float64" and name != "gru" else 1e-4
        np.testing.assert_allclose(y, expected, rtol=tolerance, atol=tolerance, strict=True)
        assert_same_bits(mask, real)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16"])
def test_any_type(infer, dtype):
    y, mask = infer(dtype, x=np.zeros((2, 5), dtype), lengths=np.int32([1, 3]))
    assert_same_bits(y, np.array([[0, 1, 1], [0, 0, 0]], dtype))
    assert_same_bits(mask, np.array([[1, 0, 0], [1, 1, 1]], dtype))


def test_no_sequences_and_no_lengths(infer):
    y, mask = infer("dense-float32", x=np.zeros((0, 4, 3), "float32"), lengths=np.zeros(0, int))
    assert (y.shape, mask.shape) == ((0, 0, 20), (0, 0))
    assert infer("uncut", x=np.float32([[1, 2], [3, 4]]))[0].tolist() == [3, 7]


def test_to_sequence_like_takes_the_lengths_that_its_guide_has_by_then(infer):
    feed, other = feed_of([5, 1, 7]), np.ones((3, 3, 3), np.float32)
    y, mask = infer("like", **feed, other=other)
    assert mask.sum(axis=1).tolist() == [2, 0, 3]
    assert_same_bits(y, np.nan_to_num(feed["x"][:, 1:7:2] + 1))


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (
            "same",
            {"lengths": [2, -1, 1]},
            '"lengths", sequence 1: length -1 is not from 0 to the 4',
        ),
        ("same", {"lengths": [2, 1, 5]}, '"lengths", sequence 2: length 5 is not from 0 to the 4'),
        ("same", {"lengths": [2, 1]}, '"x" has 3 sequences, but "lengths" has 2'),
        ("last", {"lengths": [2, 1, 0]}, '"x", "lengths", sequence 2: index -1 is outside the 0'),
        ("like", {"other": np.ones((2, 1, 3), "f")}, '"other" has 2 sequences, but'),
        (
            "like",
            {"other": np.ones((3, 0, 3), "f")},
            'sequence 0: length 1 is not from 0 to the 0 steps of "other"',
        ),
    ],
)
def test_bad_request(infer, model, change, message):
    feed = feed_of([2, 1, 2]) | {name: np.array(value) for name, value in change.items()}
    with triton_refusal("INVALID_ARGUMENT", message):
        infer(model if model == "like" else f"{model}-float32", **feed)


def test_a_failed_sequence_fails_only_its_own_request(server, infer):
    good, bad = feed_of([3, 1, 2]), feed_of([2, 0, 4])
    expected = infer("last-float32", **good)[0]

    def call(feed):
        if feed is good:
            return assert_same_bits(infer("last-float32", **good)[0], expected)
        with triton_refusal("INVALID_ARGUMENT", "sequence 1"):
            return infer("last-float32", **bad)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, [good, bad] * 150))
    with Client(server.grpc) as client, refusal("INVALID_ARGUMENT", "sequence 1, its sequence 1"):
        client.predict("last-float32", {key: [good[key], bad[key]] for key in good})


def test_sequences_without_elements_are_not_free(infer):
    with triton_refusal("RESOURCE_EXHAUSTED"):
        infer("uncut", x=np.zeros((2_000_000_000, 0), np.float32))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (
            lambda g, x, s: g.Add(s, g.ToSequence(x, "lengths")),
            ['Add node "Add2"', 'ToSequence node "ToSequence0"', 'ToSequence node "ToSequence1"'],
        ),
        (lambda g, x, s: g.Mul(x, s), ['"x" has the layout of the model\'s inputs', "ToSequence0"]),
        (lambda g, x, s: g.ToSequence(s), ["only one level deep"]),
        (lambda g, x, s: g.ToSequenceLike(x, x), ['"x"', "must come from a ToSequence"]),
        (lambda g, x, s: x, ['"x"', "must come from a ToSequence"]),
        (lambda g, x, s: g.Transpose(s), ["but must have [1, steps, ...]"]),
        (lambda g, x, s: g.ToSequence("lengths"), ["needs an axis of sequences and one of steps"]),
    ],
)
def test_wrong_layouts_are_refused_at_load(tmp_path, build, words):
    g, x, steps = start()
    said = complaint(finish(g, build(g, x, steps)).save(tmp_path / "m.onnx"))
    assert all(word in said for word in words), said


def test_an_output_must_be_unpacked(tmp_path):
    g, _, steps = start()
    assert '"y" must go through UnpackSequence' in complaint(
        g.output("y", steps).save(tmp_path / "m.onnx")
    )


def test_example(capsys):
    sequences.main()
    assert capsys.readouterr().out.splitlines() == [
        "pooled [[3.0, 3.0], [5.0, 7.0]]",
        "weights [[0.33, 0.33, 0.33], [1.0, -1.0, -1.0]]",
        "mask [[1.0, 1.0, 1.0], [1.0, 0.0, 0.0]]",
    ]
