"""The parts of encoders under `--device=opencl`, from embeddings to pooling."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    placed_operators,
    reference,
    refusal,
)
from tests.e2e.support.company import ample_budgets, predict_in_company
from tests.e2e.support.graphs import Graph

TOLERANCES = {"fp32": 1e-5, "fp16": 5e-3}
LOWEST = np.finfo(np.float32).min
WIDTH = models.WIDTH


def encoder(build, opset=21):
    g = Graph(opset)
    return g.output("y", build(g, g.input("x", "float32", ["batch", "steps", WIDTH])))


def projections(g, x, widths):
    return [g.MatMul(x, g.weights(WIDTH, width)) for width in widths]


def one_head(g, x, features=5, mask=None):
    q, k, v = projections(g, x, [features, features, 3])
    scores = g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))
    return g.MatMul(g.Softmax(scores if mask is None else g.Add(scores, mask)), v)


def learnt_queries(g, x):
    k, v = projections(g, x, [8, 8])
    return g.MatMul(g.Softmax(g.MatMul(g.weights(1, 3, 8), g.Transpose(k, perm=[0, 2, 1]))), v)


def hides_every_key(g, x):
    """FP32 gives such a query equal weights. In FP16 the mask would be -inf, and give it NaN."""
    zeros = g.Sub(first := g.Slice(x, [0], [1], [2]), first)
    return one_head(g, x, mask=g.Add(zeros, float(LOWEST)))


def norm(g, x, *factors, **attributes):
    return g.LayerNormalization(*projections(g, x, [WIDTH]), *factors, **attributes)


def after_a_product(op, *inputs, opset=21, **attributes):
    return encoder(lambda g, x: g.node(op, *projections(g, x, [6]), *inputs, **attributes), opset)


def sentence_vector(g, x):
    """The pooling and the normalisation that sentence-transformers exports."""
    mean = g.Div(g.ReduceSum(*projections(g, x, [6]), [1], keepdims=0), 3.0)
    return g.Div(mean, g.Expand(g.Clip(g.ReduceL2(mean, [1]), 1e-12), g.Shape(mean)))


# All their steps that touch floats run on the device.
WHOLE = {
    "softmax": after_a_product("Softmax"),
    "softmax_over_steps": after_a_product("Softmax", axis=1),
    "softmax_flattened": after_a_product("Softmax", opset=11),
    "log_softmax": after_a_product("LogSoftmax"),
    "minimum": after_a_product("ReduceMin", [1]),
    "first_step": after_a_product("Gather", 0, axis=1),
    "some_features": after_a_product("Gather", [[-1, 0], [2, 2]], axis=2),
    "sentence_vector": encoder(sentence_vector),
}

# Each network's attention or normalisation, and where that runs.
NETWORKS = {
    "one_head": (encoder(one_head), "opencl"),
    "learnt_queries": (encoder(learnt_queries), "opencl"),
    "hides_every_key": (encoder(hides_every_key), "opencl"),
    "constant_mask": (encoder(lambda g, x: one_head(g, x, mask=np.float32([[LOWEST]]))), "opencl"),
    "mask_from_the_device": (
        encoder(
            lambda g, x: one_head(g, x, mask=g.Transpose(*projections(g, x, [1]), perm=[0, 2, 1]))
        ),
        "opencl",
    ),
    "causal": (
        encoder(
            lambda g, x: g.Attention(
                *projections(g, x, [32, 32, 16]), q_num_heads=4, kv_num_heads=4, is_causal=1
            ),
            opset=23,
        ),
        "opencl",
    ),
    "wide_head": (encoder(lambda g, x: one_head(g, g.Mul(x, 0.3), features=130)), "cpu"),
    "norm_without_bias": (encoder(lambda g, x: norm(g, x, g.weights(WIDTH))), "opencl"),
    "norm_with_one_scale": (encoder(lambda g, x: norm(g, x, g.weights(1))), "cpu"),
    "norm_over_steps": (encoder(lambda g, x: norm(g, x, g.weights(WIDTH), axis=1)), "cpu"),
}
BERTS = {"bert11": models.bert(11), "bert20": models.bert(20)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    for name, graph in ({name: g for name, (g, _) in NETWORKS.items()} | WHOLE | BERTS).items():
        graph.save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module", params=TOLERANCES)
def device(request, folder):
    flags = "--device=opencl", f"--precision={request.param}", "--threads=8"
    with (
        LocalServer(folder, *flags, *ample_budgets([*NETWORKS, *WHOLE, *BERTS])) as server,
        Client(server.grpc) as client,
    ):
        yield client, request.param


@pytest.mark.parametrize("name", [*NETWORKS, *WHOLE])
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(device, folder, name):
    client, precision = device
    steps = placed_operators(folder / f"{name}.onnx", f"--precision={precision}")
    if name in WHOLE:
        assert {place for _, place in steps} == {"opencl"}
    else:
        places = [place for op, place in steps if op in ("ragtime.Attention", "LayerNormalization")]
        assert places == [NETWORKS[name][1]]

    random = np.random.default_rng(0)
    sequences = [random.standard_normal((length, WIDTH), np.float32) for length in (7, 1, 33, 4)]
    session = reference(folder / f"{name}.onnx")
    together = predict_in_company(client, name, {"x": sequences})["y"].unpadded()
    for sequence, ours in zip(sequences, together, strict=True):
        assert_near(ours, session.run(None, {"x": sequence[None]})[0][0], TOLERANCES[precision])
        assert_same_bits(ours, client.predict(name, [sequence])["y"].values[0])


@pytest.mark.parametrize("name", BERTS)
def test_an_encoder_has_no_copy_between_its_uploads_and_its_downloads(folder, name):
    steps = placed_operators(folder / f"{name}.onnx")
    first = steps.index(("Gather", "opencl"))
    layers = steps[first : steps.index(("ragtime.Download", "opencl"))]
    assert {place for _, place in layers} == {"opencl"}
    assert ("ragtime.Upload", "opencl") not in layers
    assert layers.count(("Gather", "opencl")) == 3
    assert layers.count(("ragtime.Attention", "opencl")) == 2
    assert layers.count(("LayerNormalization", "opencl")) == 5


def test_an_embedding_that_the_cpu_reads_stays_there(tmp_path):
    g = Graph()
    vectors = g.Gather(g.weights(9, 4), g.input("ids", "int64", ["batch", "steps"]))
    g.output("y", g.MatMul(g.CumSum(vectors, 1), g.weights(4, 4)))
    assert ("Gather", "cpu") in placed_operators(g.save(tmp_path / "m.onnx"))


@pytest.mark.parametrize("name", BERTS)
def test_pooling_on_the_device_has_the_bits_of_the_host(device, name):
    """Requests that want different parts of the result share minibatches, with one that fails."""
    client, _ = device
    random = np.random.default_rng(0)
    texts = [random.integers(1, models.VOCABULARY, length) for length in (7, 1, 12)]

    def ask(reduce):
        if reduce == "wrong id":
            with refusal("INVALID_ARGUMENT", "index 100000 is outside", "word_embeddings"):
                client.predict(name, {"input_ids": [[1, 100_000]]})
            return None
        answer = client.predict(name, {"input_ids": texts}, outputs=["hidden"], reduce=reduce)
        return np.concatenate(answer["hidden"].unpadded())

    whole = client.predict(name, {"input_ids": texts})["hidden"].unpadded()
    expected = {
        None: np.concatenate(whole),
        "mean": np.concatenate([x.cumsum(0, float)[-1] / len(x) for x in whole]).astype("f"),
        "max": np.concatenate([x.max(0) for x in whole]),
        "first": np.concatenate([x[0] for x in whole]),
        "last": np.concatenate([x[-1] for x in whole]),
    }
    asked = [*expected, "wrong id"] * 10
    with ThreadPoolExecutor(16) as pool:
        for reduce, ours in zip(asked, pool.map(ask, asked), strict=True):
            if reduce != "wrong id":
                assert_same_bits(ours, expected[reduce])


@pytest.mark.parametrize("name", BERTS)
def test_minibatches_on_several_streams_keep_their_bits(device, folder, name):
    client, precision = device
    random = np.random.default_rng(0)
    texts = [random.integers(1, models.VOCABULARY, length) for length in range(1, models.POSITIONS)]

    def hidden(ids):
        return client.predict(name, {"input_ids": [ids]})["hidden"].values

    alone = [hidden(ids) for ids in texts]
    session = reference(folder / f"{name}.onnx")
    for ids, ours in zip(texts, alone, strict=True):
        ids = ids[None]
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        assert_near(ours, session.run(None, feed)[0], TOLERANCES[precision])
    with ThreadPoolExecutor(16) as pool:
        for ours, expected in zip(pool.map(hidden, texts * 5), alone * 5, strict=True):
            assert_same_bits(ours, expected)
