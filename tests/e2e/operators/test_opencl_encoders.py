"""Attention and layer normalisation under `--device=opencl`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import assert_near, assert_same_bits, placed_operators, reference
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
    for name, graph in ({name: g for name, (g, _) in NETWORKS.items()} | BERTS).items():
        graph.save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module", params=TOLERANCES)
def device(request, folder):
    flags = "--device=opencl", f"--precision={request.param}", "--threads=8"
    with (
        LocalServer(folder, *flags, *ample_budgets(NETWORKS)) as server,
        Client(server.grpc) as client,
    ):
        yield client, request.param


@pytest.mark.parametrize("name", NETWORKS)
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(device, folder, name):
    client, precision = device
    steps = placed_operators(folder / f"{name}.onnx", f"--precision={precision}")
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
def test_an_encoders_layers_have_no_download_between_them(folder, name):
    steps = placed_operators(folder / f"{name}.onnx")
    first = steps.index(("ragtime.Linear", "opencl"))
    layers = steps[first : steps.index(("ragtime.Download", "opencl"))]
    assert layers.count(("ragtime.Attention", "opencl")) == 2
    assert layers.count(("LayerNormalization", "opencl")) == 4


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
