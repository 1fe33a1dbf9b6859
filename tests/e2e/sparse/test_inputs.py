"""Sequences that are sent as indices and values."""

import numpy as np
import pytest
from ragtime_client import Client, Gradient
from ragtime_client import _messages as pb
from ragtime_client._stub import plain_errors
from scipy import sparse

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, assert_same_bits, post, reference, refusal
from tests.e2e.support.company import ample_budgets, predict_in_company
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import metric

WIDTH, MILLION = 300, 1_000_000


def steps(g, width=WIDTH):
    return g.input("x", "float32", ["n", "t", width])


def linear(g, x, columns=70, width=WIDTH):
    return g.Add(g.MatMul(x, g.weights(width, columns)), g.weights(columns))


def bag(g):
    x = g.input("x", "float32", ["n", WIDTH])
    return g.Relu(g.Gemm(x, g.weights(5, WIDTH), g.weights(5), transB=1))


def two_products(g):
    x = steps(g)
    return g.Tanh(g.Add(linear(g, x), linear(g, x)))


def flattened(g, width=WIDTH, columns=70):
    x = steps(g, width)
    rows = linear(g, g.Reshape(x, [-1, width]), columns, width)
    return g.Reshape(rows, g.Concat(g.Shape(x, end=2), [columns], axis=0))


def cell(op, gates, width=WIDTH, units=6, **attributes):
    def build(g):
        directions = 2 if attributes.get("direction") == "bidirectional" else 1
        shapes = [(gates * units, width), (gates * units, units), (2 * gates * units,)]
        x = g.Transpose(steps(g, width), perm=[1, 0, 2])
        y = g.node(
            op,
            x,
            *(g.weights(directions, *each) for each in shapes),
            hidden_size=units,
            **attributes,
        )
        return g.Transpose(y, perm=[2, 0, 1, 3])

    return build


def nested(g, width=WIDTH, columns=70):
    x = steps(g, width)
    cut = g.ToSequence(x, g.Sub(g.Shape(x, start=1, end=2), [1]))
    again = g.ToSequenceLike(x, cut)
    product = g.Mul(linear(g, cut, columns, width), linear(g, again, columns, width))
    return g.UnpackSequence(g.Softmax(product, axis=1))


def also_dense(g):
    x = steps(g)
    return g.Mul(linear(g, x), g.ReduceMax(x, [2]))


# Each of these multiplies its input by weights, and the rest do not.
PRODUCTS = {
    "bag": bag,
    "plain": lambda g: linear(g, steps(g)),
    "two_products": two_products,
    "flattened": flattened,
    "last": lambda g: linear(g, g.Gather(steps(g), -1, axis=1)),
    "lstm": cell("LSTM", 4, direction="bidirectional"),
    "gru": cell("GRU", 3, linear_before_reset=1),
    "rnn": cell("RNN", 1, direction="reverse"),
    "nested": nested,
    "also_dense": also_dense,
}
OTHERS = {
    "exp": lambda g: g.Exp(steps(g)),
    "scaled": lambda g: linear(g, g.Tanh(steps(g))),
    "echo": lambda g: g.input("x", "float32", ["n", "a", "b"]),
}
WIDE = {
    "wide_flattened": lambda g: flattened(g, MILLION, 4),
    "wide_nested": lambda g: nested(g, MILLION, 4),
    "wide_lstm": cell("LSTM", 4, MILLION, units=1),
}
TYPES = ["bool", "float16", "float64", "int32", "uint8"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")
    for name, build in (PRODUCTS | OTHERS | WIDE).items():
        g = Graph()
        g.output("y", build(g)).save(folder / f"{name}.onnx")
    for dtype in TYPES:
        g = Graph()
        g.output("y", g.input("x", dtype, ["n", 4])).save(folder / f"{dtype}.onnx")
    g = Graph()
    g.output("y", g.Exp(steps(g, MILLION))).save(folder / "wide_exp.onnx")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    limit = "--max-request-memory=16MiB"
    with LocalServer(folder, limit, *ample_budgets(PRODUCTS | OTHERS)) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def shuffled(seed, shape, count):
    """Its entries come in no order, and some lie in the same place."""
    random = np.random.default_rng(seed)
    places = [np.tile(random.integers(0, size, count), 2)[: count + count // 3] for size in shape]
    return sparse.coo_array((random.standard_normal(len(places[0]), np.float32), places), shape)


@pytest.mark.parametrize("name", PRODUCTS | OTHERS)
def test_a_sparse_sequence_gets_the_bits_of_the_dense_one(client, folder, name):
    sizes = [(3, 200), (7, 9), (2, 0), (2, 1)]
    given = [
        shuffled(count, (WIDTH,) if name == "bag" else (length, WIDTH), count)
        for length, count in sizes
    ]
    dense = [each.toarray() for each in given]
    expected = client.predict(name, dense)["y"]
    assert_same_bits(predict_in_company(client, name, given)["y"].values, expected.values)
    assert_same_bits(client.predict(name, [*given[:2], *dense[2:]])["y"].values, expected.values)
    if name != "nested":
        (theirs,) = reference(folder / f"{name}.onnx").run(None, {"x": dense[0][None]})
        assert_near(expected.unpadded()[0], theirs[0])


@pytest.mark.parametrize("name", WIDE)
def test_a_million_columns_are_never_made_dense(client, server, name):
    """The dense form would have ten times as many elements as any tensor may."""
    weights = metric(server, "ragtime_weight_bytes", model=name)
    long = shuffled(0, (20_000, MILLION), 30_000).tocsr()
    assert client.predict(name, [long])["y"].lengths[0] >= 19_999
    short = long[:3]
    assert_same_bits(
        client.predict(name, [short])["y"].values,
        client.predict(name, [short.toarray()])["y"].values,
    )
    if name != "wide_lstm":
        assert metric(server, "ragtime_weight_bytes", model=name) < weights + 1000


def test_other_uses_stay_within_the_limits(client):
    with refusal("RESOURCE_EXHAUSTED", "as to dense inputs"):
        client.predict("wide_exp", [sparse.coo_array((2000, MILLION), dtype="float32")])
    with refusal("RESOURCE_EXHAUSTED"):
        client.predict("also_dense", [sparse.coo_array((30_000, WIDTH), dtype="float32")])
    with refusal("RESOURCE_EXHAUSTED"):
        client.predict("plain", [sparse.coo_array((2**40, WIDTH), dtype="float32")])
    assert (client.predict("wide_exp", [sparse.coo_array((1, MILLION))])["y"].values == 1).all()


@pytest.mark.parametrize(
    "form",
    [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix, sparse.lil_array, sparse.dok_matrix],
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_a_matrix_has_a_sequence_in_each_row(client, form, dtype):
    dense = np.rint(5 * shuffled(0, (6, WIDTH), 8).toarray()).astype(dtype)
    expected = client.predict("bag", np.float32(dense))["y"].values
    for inputs in (form(dense), {"x": form(dense)}):
        assert_same_bits(client.predict("bag", inputs)["y"].values, expected)


@pytest.mark.parametrize("dtype", TYPES)
def test_repeated_indices_add_up_in_any_type(client, dtype):
    values = np.ones(3, "float32" if dtype == "float16" else dtype)
    found = client.predict(dtype, [sparse.coo_array((values, [[3, 1, 3]]), (4,))])["y"].values
    assert_same_bits(found, np.array([[0, 1, 0, 2]], dtype))


def send(client, model, indices, values, shape):
    sequence = pb.Sequence(
        sparse=pb.SparseIndices(indices=indices),
        floats=values,
        shape=shape and pb.Shape(sizes=shape),
    )
    request = pb.PredictRequest(model=model, inputs=[pb.Input(sequences=[sequence])])
    with plain_errors():
        return client._stub.call("Predict", request, 60)


@pytest.mark.parametrize("model", ["plain", "exp"])
@pytest.mark.parametrize(
    ("indices", "shape", "words"),
    [
        ([0, 0, 0, WIDTH], [2, WIDTH], "value 1 has the index [0, 300], which is outside"),
        ([2, 0, 0, 0], [2, WIDTH], "value 0 has the index [2, 0]"),
        ([0, 0, 0, -1], [2, WIDTH], "the index [0, -1]"),
        ([0, 0, 0], [2, WIDTH], "it has 3 indices, but 2 values in the shape [2, 300] take 4"),
        ([0, 0, 0, 0], [2, WIDTH + 1], "[2, 301]"),
        ([0, 0, 0, 0], [-2, WIDTH], "[-2, 300]"),
        ([0, 0], [WIDTH], "[300]"),
        ([0, 0, 0, 0], None, "needs a shape"),
    ],
)
def test_a_wrong_sequence_is_refused_by_name(client, model, indices, shape, words):
    with refusal("INVALID_ARGUMENT", f'{model}: input "x", sequence 0: ', words):
        send(client, model, indices, [1, 2], shape)


def test_a_sparse_input_has_the_gradient_of_the_dense_one(client):
    given = shuffled(0, (3, WIDTH), 9)
    gradient = Gradient("times_input", element=-1)
    found, expected = (
        client.predict("plain", [each], gradient=gradient)["ragtime.scores"].values
        for each in (given, given.toarray())
    )
    assert_same_bits(found, expected)


def test_a_narrowed_model_does_not_mix_sparse_and_dense_sequences(tmp_path):
    g = Graph()
    path = g.output("y", g.MatMul(steps(g, WIDTH), g.weights(WIDTH, 64))).save(tmp_path / "m.onnx")
    x = shuffled(0, (3, WIDTH), 40)
    with LocalServer(path, "--set=m.precision=int8") as server, Client(server.grpc) as client:
        (exact,) = reference(path).run(None, {"x": x.toarray()[None]})
        assert_near(client.predict("m", [x])["y"].values, exact)
        with refusal("INVALID_ARGUMENT", "sparse and dense sequences cannot share a request"):
            client.predict("m", [x, x.toarray()])


def test_a_mask_cuts_sparse_steps_too(tmp_path):
    g = Graph()
    hidden = linear(g, steps(g))
    mask = g.Cast(g.input("attention_mask", "int64", ["n", "t"]), to=1)
    g.output("y", g.Mul(hidden, g.Unsqueeze(mask, [2])))
    given = shuffled(0, (5, WIDTH), 40)
    with LocalServer(g.save(tmp_path / "m.onnx")) as server, Client(server.grpc) as client:
        for more in ({}, {"attention_mask": [[0, 1, 1, 0, 0]]}):
            found, expected = (
                client.predict("m", {"x": [x]} | more)["y"] for x in (given, given.toarray())
            )
            assert_same_bits(found.values, expected.values)
            assert (found.mask.tolist(), found.shapes) == (expected.mask.tolist(), expected.shapes)


def test_sparse_sequences_in_json(client, server):
    def predict(model, sequence):
        return post(server, "/ragtime/v1/predict", {"model": model, "inputs": [sequence]})

    dense = np.zeros((2, WIDTH), np.float32)
    dense[1, [7, 200]] = 0.5, 3
    for model, sequence, same in [
        ("bag", {"indices": [200, 7], "values": [3, 0.5]}, dense[1]),
        ("bag", {"indices": [], "values": []}, dense[0]),
        ("plain", {"indices": [[1, 7], [1, 200]], "values": [0.5, 3], "shape": [2, WIDTH]}, dense),
    ]:
        found = np.float32(predict(model, sequence).json()["outputs"]["y"]["values"])
        assert_same_bits(found, client.predict(model, [same])["y"].values)
    for sequence, words in [
        ({"indices": [1], "values": [1, 2]}, "an index for each value"),
        ({"indices": [[1], [1, 2, 3]], "values": [1, 2]}, "as long as the first"),
        ({"indices": [WIDTH], "values": [1]}, "outside the shape"),
    ]:
        reply = predict("bag", sequence)
        assert (reply.status_code, words in reply.text) == (400, True), reply.text
