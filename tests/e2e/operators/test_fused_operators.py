"""Operators that need some sizes at load, against ONNX Runtime."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnxruntime.transformers import optimizer
from ragtime_client import Client

from examples import minilm
from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_fused_bert, assert_near, bert_feed, complaint, reference
from tests.e2e.support.company import ample_budgets, assert_node_is_right, companions
from tests.e2e.support.fused_cases import CASES
from tests.e2e.support.graphs import Graph
from tests.e2e.support.served import serving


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
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fused")
    names = [graph_of(case).save(folder / f"m{i}.onnx").stem for i, case in enumerate(CASES)]
    settings = [f"--set={name}.batch_axis=none" for name in names]
    with (
        LocalServer(folder, *settings, *ample_budgets(names)) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        yield client, triton_client


@pytest.mark.parametrize("index", range(len(CASES)), ids=lambda index: f"{CASES[index].op}-{index}")
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(clients, index):
    feeds = companions({"x": CASES[index].inputs[0]}, data="x")
    if any(other is not None and other.ndim > 1 for other in CASES[index].inputs[1:]):
        del feeds[2:]  # The weights may fix the number of rows, which ONNX Runtime does not check.
    assert_node_is_right(*clients, f"m{index}", graph_of(CASES[index]), feeds)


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
