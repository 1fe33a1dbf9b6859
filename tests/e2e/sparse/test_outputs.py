"""An output's non-zeros, and SPLADE's embeddings."""

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_same_bits, post, refusal
from tests.e2e.support.graphs import Graph
from tests.e2e.text import folders

X = np.float32([[[0, 2, -1], [np.nan, 0, 5], [0, 1, 0]], [[0, 0, 0], [-3, -0.0, 0], [0, 0, 0]]])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    g = Graph()
    mask = g.Cast(g.input("attention_mask", "int64", ["n", "t"]), to=1)
    g.output("y", g.Relu(g.input("x", "float32", ["n", "t", 3])))
    g.output("masked", g.Mul("y", g.Unsqueeze(mask, [2])))
    path = g.save(tmp_path_factory.mktemp("nonzeros") / "m.onnx")
    with LocalServer(path) as server, Client(server.grpc) as connected:
        yield connected


@pytest.mark.parametrize("reduce", [None, "max", "first", "last"])
@pytest.mark.parametrize("mask", [[1, 1, 1], [1, 1, 0], [0, 1, 1]])
def test_the_non_zeros_are_those_of_the_dense_result(client, reduce, mask):
    inputs = {"x": X, "attention_mask": [mask] * 2}
    dense = client.predict("m", inputs, outputs="y", reduce=reduce)["y"]
    found = client.predict(
        "m", inputs, outputs="y", reduce=reduce, nonzeros=True, padding_value=0.5
    )
    values = dense.values if reduce else np.where(dense.mask[..., None], dense.values, 0)
    assert list(found) == ["y", "y.indices"]
    for i, result in enumerate(values):
        assert_same_bits(found["y"].unpadded()[i], result[result != 0])
        assert_same_bits(found["y.indices"].unpadded()[i], np.argwhere(result != 0))
    assert (found["y"].values[~found["y"].mask] == 0.5).all()


def test_an_argmax_has_none(client):
    with refusal("INVALID_ARGUMENT", "an argmax has no non-zeros"):
        client.predict("m", {"x": X}, reduce="argmax", nonzeros=True)


@pytest.mark.parametrize(
    ("pooling", "weigh"),
    [
        (None, lambda x: np.log1p(x).max(0)),
        ({"pooling_strategy": "sum"}, lambda x: np.log1p(x).sum(0)),
        ({"activation_function": "log1p_relu"}, lambda x: np.log1p(np.log1p(x)).max(0)),
    ],
)
def test_a_masked_language_model_gives_splade_s_weights(tmp_path, pooling, weigh):
    folder = folders.masked_language_model(tmp_path / "m")
    if pooling:
        folders.write_json(folder, {"1_SpladePooling/config.json": pooling})
    with LocalServer(folder) as server, Client(server.grpc) as client:
        lists = post(server, "/embed_sparse", {"inputs": folders.TEXTS}).json()
        assert post(server, "/", {"inputs": folders.TEXTS[0]}).json() == lists[:1]
        assert client.describe("m").texts.task == "sparse-embedding"
        name = "ragtime.sparse_embedding"
        found = client.predict("m", texts=folders.TEXTS, outputs=name)
    for i, text in enumerate(folders.TEXTS):
        expected = weigh(np.maximum(folders.run_alone(folder, text), 0))
        assert 0 < np.count_nonzero(expected) < expected.size
        indices, values = ([each[key] for each in lists[i]] for key in ("index", "value"))
        assert indices == np.flatnonzero(expected).tolist()
        np.testing.assert_allclose(values, expected[indices], atol=1e-4)
        assert_same_bits(found[name].unpadded()[i], np.float32(values))
        assert found[f"{name}.indices"].unpadded()[i][:, 0].tolist() == indices


def test_the_logits_that_are_summed_do_not_count_as_the_reply(tmp_path):
    folder = folders.masked_language_model(tmp_path / "m")
    folders.write_json(folder, {"1_SpladePooling/config.json": {"pooling_strategy": "sum"}})
    texts = ["cat " * 25] * 100
    logits_bytes = len(texts) * folders.run_alone(folder, texts[0]).nbytes
    with LocalServer(folder, f"--max-reply-bytes={logits_bytes // 2}") as server:
        assert post(server, "/embed_sparse", {"inputs": texts}).status_code == 200


def test_another_model_gives_no_sparse_embeddings(text_server):
    reply = post(text_server, "/embed_sparse?model=embedder", {"inputs": "cat"})
    assert (reply.status_code, "ForMaskedLM" in reply.text) == (422, True)
