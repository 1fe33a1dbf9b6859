"""Operators that need some sizes at load, against ONNX Runtime."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnxruntime.transformers import optimizer

from examples import minilm
from examples.local_server import LocalServer
from tests.e2e.calls import (
    assert_fused_bert,
    assert_near,
    bert_feed,
    complaint,
    model_infer,
    reference,
)
from tests.e2e.fused_cases import CASES
from tests.e2e.graphs import Graph
from tests.e2e.served import serving


def graph_of(case):
    """The first input comes with the request, and only its last size is known."""
    g, x = Graph(), case.inputs[0]
    name = g.input("x", x.dtype, [*[None] * (x.ndim - 1), x.shape[-1]])
    for index, y in enumerate(
        np.atleast_1d(
            g.node(case.op, name, *case.inputs[1:], outputs=case.outputs, **case.attributes)
        )
    ):
        g.output(f"y{index}", str(y))
    return g


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fused")
    for index, case in enumerate(CASES):
        graph_of(case).save(folder / f"m{index}.onnx")
    with LocalServer(folder) as server, triton.InferenceServerClient(server.grpc) as connected:
        yield connected


@pytest.mark.parametrize("index", range(len(CASES)), ids=lambda index: f"{CASES[index].op}-{index}")
def test_agrees_with_onnx_runtime(client, index):
    feed = {"x": CASES[index].inputs[0]}
    expected = reference(graph_of(CASES[index]).model().SerializeToString()).run(None, feed)
    for ours, theirs in zip(model_infer(client, f"m{index}", feed), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize("equation", ["ij,jk", "i", "ij->k", "ij->ii", "i.j", "ij->i->j"])
def test_a_wrong_equation_is_refused(tmp_path, equation):
    g = Graph()
    g.output("y", g.Einsum(g.input("x", "float32", [2, 3]), equation=equation))
    assert f'equation "{equation}" does not fit' in complaint(g.save(tmp_path / "m.onnx"))


def test_minilm_after_onnx_runtimes_optimiser(tmp_path, minilm_path):
    optimised = optimizer.optimize_model(str(minilm_path), "bert", 12, 384, opt_level=0)
    fused = optimised.get_fused_operator_statistics()
    assert (
        min(fused[op] for op in ("Attention", "EmbedLayerNormalization", "SkipLayerNormalization"))
        > 0
    )
    optimised.save_model_to_file(path := str(tmp_path / "m.onnx"))
    assert_fused_bert(path, layers=6)
    session, texts = reference(minilm_path), minilm.tokenize(minilm.SENTENCES)
    with serving(tmp_path, {}) as answer:
        for ids, ours in zip(texts, answer("m", texts, "last_hidden_state"), strict=True):
            assert_near(ours, session.run(None, bert_feed(ids))[0][0])
