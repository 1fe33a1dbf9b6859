"""Outputs that a request does not choose, and rows that no output reads, are not computed.

The models' `logits` are so wide that a long sequence's do not fit the frugal server's limit on a
request's memory. So each answer from that server shows that work was skipped.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from bench.models.quantized import quantize
from examples.local_server import LocalServer
from tests.e2e.support import masked_models
from tests.e2e.support.blocking import blocked, sleep_plugin
from tests.e2e.support.calls import assert_same_bits, refusal, run, triton_inputs, triton_refusal
from tests.e2e.support.company import ample_budgets, minibatches
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric

WIDTH, CLASSES, LONG = 8, 5000, 300
RANDOM = np.random.default_rng(0)
X = [RANDOM.standard_normal((steps, WIDTH), np.float32) for steps in (LONG, 1, 2, 17)]
ENDS = {"first": 0, "last": -1}


def steps_of(g):
    return g.input("x", "float32", ["batch", "steps", WIDTH])


def layer(g, x):
    """As GPT-2's is exported: one product for all three projections, on flattened steps."""

    def dense(value, columns):
        flat = g.Gemm(g.Reshape(value, [-1, WIDTH]), g.weights(WIDTH, columns), g.weights(columns))
        return g.Reshape(flat, g.Concat(g.Shape(value, end=2), [columns], axis=0))

    q, k, v = g.Split(dense(x, 3 * WIDTH), axis=2, num_outputs=3, outputs=3)
    mixed = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v)
    return g.LayerNormalization(g.Add(x, dense(mixed, WIDTH)), g.weights(WIDTH))


def head(g, states, classes=CLASSES):
    return g.MatMul(states, g.weights(WIDTH, classes))


def decoder(classes=CLASSES):
    g = Graph()
    states = layer(g, steps_of(g))
    return g.output("logits", head(g, states, classes)).output("states", states)


def merged_decoder(classes=CLASSES):
    """All its work is in the branches of an If, as in Optimum's decoder_model_merged.onnx."""
    g = Graph()
    x = steps_of(g)

    def build(inner):
        states = layer(inner, x)
        return [head(inner, states, classes), states]

    is_one_step = g.Equal(g.Gather(g.Shape(x), 1), 1)
    branches = {name: g.subgraph({}, build) for name in ("then_branch", "else_branch")}
    logits, states = g.If(is_one_step, outputs=2, **branches)
    return g.output("logits", logits).output("states", states)


def classifier():
    g = Graph()
    logits = head(g, layer(g, steps_of(g)))
    g.output("first", g.Gather(logits, 0, axis=1))
    return g.output("last", g.Slice(logits, [-1], [2**63 - 1], [1])).output("logits", logits)


def masked(shape):
    g = Graph()
    x = masked_models.embed(g, g.input("input_ids", "int64", shape))
    bias = masked_models.bias_of(g, g.input("attention_mask", "int64", shape))
    return g.output("logits", head(g, masked_models.attend(g, x, x, bias)))


def fragile():
    """Each output but `y` fails for a short sequence, and each in another kind of step."""
    g = Graph()
    x = steps_of(g)

    def tenth(inner, value):
        return inner.Gather(value, 9, axis=1)

    def nested(body):
        lengths = g.Expand(g.Gather(g.Shape(x), 1), g.Shape(x, end=1))
        return g.UnpackSequence(body(g.ToSequence(x, lengths)))

    g.output("plain", tenth(g, x)).output("nested", nested(lambda value: tenth(g, value)))
    body = g.subgraph(
        {"i": ("int64", []), "go": ("bool", [])}, lambda inner, _, go: [go, tenth(inner, x)]
    )
    g.output("looped", g.ReduceSum(g.Loop(2, True, body=body), [0], keepdims=0))
    return g.output("y", nested(g.Relu))


def two_products():
    g = Graph(17)
    g.output("logits", head(g, g.Relu(g.MatMul(steps_of(g), g.weights(WIDTH, WIDTH)))))
    g.proto.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return g


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skipping")
    graphs = {"decoder": decoder(), "merged": merged_decoder(), "bf16": decoder()}
    graphs |= {"classifier": classifier(), "fragile": fragile(), "floats": two_products()}
    graphs |= {"masked": masked(["batch", "steps"]), "fixed": masked(["batch", LONG])}
    for name, graph in graphs.items():
        graph.save(folder / f"{name}.onnx")
    quantize(folder / "floats.onnx", folder / "dynamic.onnx")
    quantize(folder / "floats.onnx", folder / "static.onnx", [{"x": x[None]} for x in X])
    return [folder, "--set=bf16.precision=bf16", *ample_budgets(graphs)]


@pytest.fixture(scope="module")
def ample(arguments):
    with LocalServer(*arguments) as server, Client(server.grpc) as client:
        yield client


@pytest.fixture(scope="module")
def frugal_server(arguments):
    with LocalServer(*arguments, f"--max-request-memory={LONG * CLASSES}") as server:
        yield server


@pytest.fixture(scope="module")
def frugal(frugal_server):
    with Client(frugal_server.grpc) as client:
        yield client


@pytest.mark.parametrize("model", ["decoder", "merged"])
def test_predict_computes_only_the_chosen_outputs(ample, frugal, model):
    with refusal("RESOURCE_EXHAUSTED"):
        frugal.predict(model, X, reduce="mean")
    chosen = frugal.predict(model, X, outputs="states")["states"]
    assert_same_bits(chosen.values, ample.predict(model, X)["states"].values)


def test_model_infer_computes_only_the_chosen_outputs(ample, frugal_server):
    batch = np.stack([X[0], -X[0]])
    whole = ample.predict("classifier", batch)
    with triton.InferenceServerClient(frugal_server.grpc) as client:

        def infer(*names):
            outputs = [triton.InferRequestedOutput(name) for name in names]
            return client.infer("classifier", triton_inputs({"x": batch}), outputs=outputs)

        for name in ENDS:
            assert_same_bits(infer(name).as_numpy(name), whole[name].values)
        with triton_refusal("RESOURCE_EXHAUSTED"):
            infer("first", "last")


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("model", ["decoder", "merged", "bf16", "static", "dynamic"])
def test_reduction_computes_only_its_step(ample, frugal, model, end):
    whole = ample.predict(model, X)
    for outputs in (["logits"], list(whole)):
        for name, reduced in frugal.predict(model, X, outputs=outputs, reduce=end).items():
            assert_same_bits(
                reduced.values, np.stack([y[ENDS[end]] for y in whole[name].unpadded()])
            )


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("model", ["masked", "fixed"])
def test_the_step_is_the_outermost_real_one(ample, frugal, model, end):
    spans = [(0, LONG), (0, 7), (290, LONG), (20, 280), (5, 6)]
    masks = np.array([[start <= i < stop for i in range(LONG)] for start, stop in spans], np.int64)
    inputs = {"input_ids": RANDOM.integers(0, 200, masks.shape), "attention_mask": masks}
    whole = ample.predict(model, inputs)["logits"]
    expected = [y[mask == 1][ENDS[end]] for y, mask in zip(whole.values, masks, strict=True)]
    assert_same_bits(frugal.predict(model, inputs, reduce=end)["logits"].values, np.stack(expected))

    no_real_step = inputs | {"attention_mask": 0 * masks}
    assert (
        ample.predict(model, no_real_step, reduce=end, padding_value=7)["logits"].values == 7
    ).all()


@pytest.mark.parametrize("output", ["plain", "nested", "looped"])
def test_a_node_fails_only_requests_that_need_it(ample, output):
    with refusal("INVALID_ARGUMENT", "index 9 is outside"):
        ample.predict("fragile", X, outputs=[output, "y"])
    for x, y in zip(X, ample.predict("fragile", X, outputs="y")["y"].unpadded(), strict=True):
        assert_same_bits(y, np.maximum(x, np.float32(0)))


def behind_sleeps(graph):
    """Gives a graph the input that `blocked` needs, from which it makes its own."""
    del graph.proto.input[:]
    nodes = list(graph.proto.node)
    del graph.proto.node[:]
    graph.prefix = "before/"
    x = graph.input("numbers", "float32", ["batch", "steps"])
    for _ in range(256):
        x = graph.node("test.Sleep", x)
    steps = graph.Sin(graph.Mul(graph.Unsqueeze(x, [2]), graph.weights(WIDTH)))
    graph.proto.node.extend([onnx.helper.make_node("Identity", [steps], ["x"]), *nodes])
    return graph


@pytest.mark.parametrize(
    ("build", "device"),
    [(decoder, "cpu"), (merged_decoder, "cpu"), (fragile, "cpu"), (decoder, "opencl")],
)
def test_requests_that_need_different_things_share_a_minibatch(tmp_path, build, device):
    graph = build() if build is fragile else build(classes=3)
    names = [output.name for output in graph.proto.output]
    choices = [[name] for name in names] + [names]
    requests = [
        (RANDOM.random(RANDOM.integers(10, 20), np.float32), outputs, end)
        for outputs, end in product(choices, [None] if build is fragile else [None, *ENDS])
    ] * 2
    path = behind_sleeps(graph).save(tmp_path / "m.onnx")
    with (
        LocalServer(path, sleep_plugin(), "--threads=1", f"--device={device}") as server,
        Client(server.grpc) as client,
        ThreadPoolExecutor(len(requests)) as pool,
    ):
        with blocked(server, "m"):
            calls = [
                pool.submit(client.predict, "m", [x], outputs=outputs, reduce=end)
                for x, outputs, end in requests
            ]
            eventually(lambda: metric(server, "ragtime_queued_requests") == len(requests) + 1)
        predictions = [call.result() for call in calls]
        assert len(requests) in minibatches(client, "m")

        for (x, outputs, end), prediction in zip(requests, predictions, strict=True):
            whole = client.predict("m", [x])
            for name in outputs:
                expected = whole[name].values[:, ENDS[end]] if end else whole[name].values
                assert_same_bits(prediction[name].values, expected)


def test_check_says_what_each_request_saves(tmp_path):
    result = run("ragtime-server", "--check", decoder().save(tmp_path / "m.onnx"))
    found = re.findall(r"A request for (.*) does ([\d.]+)%", result.stdout)
    shares = {request: float(share) for request, share in found}
    # The logits take 128 x 8 x 5,000 multiply-adds, and the layer about 128 x 8 x 290.
    assert 5 < shares['only "states"'] < 6
    assert 1 < shares['the first or last step of "logits"'] < 2
    assert 'only "logits"' not in shares
