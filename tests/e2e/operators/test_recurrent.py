"""LSTM, GRU and RNN against ONNX Runtime and a naive reference: alone, and in company."""

from itertools import product

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import complaint, model_infer, reference, refusal
from tests.e2e.support.company import ample_budgets, assert_same_bits_in_company
from tests.e2e.support.graphs import Graph
from tests.e2e.support.recurrent_cases import naive, random_case

SEEDS = range(72)
VARIANTS = list(product(["float32", "float64"], [0, 1]))


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recurrent")
    settings = []
    for seed, (dtype, layout) in product(SEEDS, VARIANTS):
        name = f"{seed}-{dtype}-{layout}"
        random_case(seed).variant(dtype, layout).graph().save(folder / f"{name}.onnx")
        settings += [f"--set={name}.batch_axis=none", *ample_budgets([name])]
    with (
        LocalServer(folder, *settings) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        yield client, triton_client


def feeds_for(case, seed):
    random = np.random.default_rng(seed)
    sizes = [
        (0, 2),
        (1, 1),
        (6, 1),
        (6, 1),
        (9, 4),
        (3, 0),
        [(300, 1), (2, 130), (5, 2)][seed // 3 % 3],
    ]
    return [case.feed(random, steps, batch) for steps, batch in sizes]


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_the_references_and_keeps_its_bits_in_company(clients, seed):
    client, triton_client = clients
    plain = random_case(seed)
    feeds = feeds_for(plain, seed)
    session = reference(plain.graph().model().SerializeToString())
    for feed in feeds:
        if feed["X"].size:  # ONNX Runtime leaves the states of an empty input unwritten.
            for theirs, naively in zip(session.run(None, feed), naive(plain, feed), strict=True):
                np.testing.assert_allclose(theirs, naively, rtol=1e-4, atol=1e-5, strict=True)

    for dtype, layout in VARIANTS:
        case, name = plain.variant(dtype, layout), f"{seed}-{dtype}-{layout}"
        tolerance = 1e-5 if dtype == "float32" else 1e-12
        sent = list(map(case.convert, feeds))
        inputs = {key: [each[key] for each in sent] for key in case.given}
        alone = [model_infer(triton_client, name, each) for each in sent]
        for results, feed in zip(alone, feeds, strict=True):
            for ours, expected in zip(results, naive(case, feed), strict=True):
                np.testing.assert_allclose(
                    ours, expected, rtol=tolerance, atol=tolerance, strict=True
                )
        assert_same_bits_in_company(client, name, inputs, alone)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_bad_length_names_the_input_and_the_sequence(clients, length):
    seed = next(seed for seed in SEEDS if random_case(seed).given == ["X", "sequence_lens"])
    x = random_case(seed).feed(np.random.default_rng(), 3, 2)["X"]
    with refusal("INVALID_ARGUMENT", '"sequence_lens"', f"sequence 1: length {length} ", "3 steps"):
        clients[0].predict(f"{seed}-float32-0", {"X": [x], "sequence_lens": [[2, length]]})


@pytest.mark.parametrize(
    ("attributes", "features", "message"),
    [
        ({"direction": "both"}, 3, 'direction "both" is not one of'),
        ({"direction": "bidirectional"}, 3, "W has shape [1, 8, 3], but must have [2, 8, 3]"),
        ({"hidden_size": 3}, 3, "W has shape [1, 8, 3], but must have [1, 12, 3]"),
        ({"hidden_size": 0}, 3, "hidden_size must be positive"),
        ({"activations": ["Tanh"]}, 3, "it has 1 activations, but needs 3"),
        ({"activations": ["Tanh", "Swish", "Tanh"]}, 3, 'no activation "Swish"'),
        ({"clip": -1.0}, 3, "clip must be positive"),
        ({}, 4, "X has shape [5, 1, 4], but must have [5, 1, 3]"),
    ],
)
def test_a_wrong_node_is_refused_at_load(tmp_path, attributes, features, message):
    g = Graph()
    x = g.input("x", "float32", [5, 1, features])
    g.output("y", g.LSTM(x, g.weights(1, 8, 3), g.weights(1, 8, 2), **attributes))
    said = complaint(g.save(tmp_path / "m.onnx"))
    assert 'LSTM node "LSTM0"' in said
    assert message in said


@pytest.mark.parametrize("shape", [(0, 8, 2), (1, 8, 5), (8,)])
def test_wrong_weights_are_refused_although_a_rank_is_unknown(tmp_path, shape):
    g = Graph()
    x, lengths = g.input("x", "float32", ["steps", "batch", 3]), g.input("lengths", "int32", None)
    g.output("y", g.LSTM(x, g.weights(1, 8, 3), g.weights(*shape), None, lengths, hidden_size=2))
    assert "R has shape" in complaint(g.save(tmp_path / "m.onnx"))
