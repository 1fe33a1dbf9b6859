"""Random operators, which are neither folded nor merged."""

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.company import predict_in_company
from tests.e2e.support.graphs import Graph

COUNT = 20_000
ODDS = np.log(np.float32([[1, 1e-30, 3]]))
# Each with its mean and its standard deviation.
DRAWS = {
    "normal": (lambda g: g.RandomNormal(shape=[COUNT], mean=3.0, scale=2.0), 3, 2),
    "uniform": (lambda g: g.RandomUniformLike(np.zeros(COUNT), low=1.0, high=7.0), 4, 3**0.5),
    "two": (lambda g: g.Sub(*(g.RandomUniform(shape=[COUNT]) for _ in range(2))), 0, 6**-0.5),
    "bernoulli": (lambda g: g.Bernoulli(np.full(COUNT, 0.2, "f"), dtype=7), 0.2, 0.4),
    "multinomial": (lambda g: g.Multinomial(ODDS, sample_size=COUNT), 1.5, 0.75**0.5),
    "fp16": (lambda g: g.Cast(g.RandomNormalLike(np.zeros(COUNT), dtype=10), to=1), 0, 1),
    "bf16": (lambda g: g.Cast(g.RandomUniform(shape=[COUNT], dtype=16), to=1), 0.5, 12**-0.5),
    "seeded": (lambda g: g.RandomNormal(shape=[COUNT], seed=1.0), 0, 1),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_item_gets_draws_of_its_own(tmp_path, name):
    build, mean, deviation = DRAWS[name]
    g = Graph()
    g.input("unused", "float32", ["n"])
    with (
        LocalServer(g.output("y", build(g)).save(tmp_path / "m.onnx")) as server,
        Client(server.grpc) as client,
    ):
        first, second = predict_in_company(client, "m", [0.0, 0.0])["y"].unpadded()
    assert np.array_equal(first, second) == (name == "seeded")
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=deviation / 15)


def seeded_draws(g, depth, through_scan):
    """Three draws of [1, 8] for each of `depth` loops around the random node."""

    def draw(s):
        if depth > 1:
            return seeded_draws(s, depth - 1, through_scan)
        return s.RandomUniform(shape=[1, 8], seed=1.0)

    if through_scan:
        body = g.subgraph({"step": ("float32", [])}, lambda s, step: [draw(s)])
        return g.Scan(np.zeros(3, "f"), body=body, num_scan_inputs=1)
    counters = {"iteration": ("int64", []), "going": ("bool", [])}
    return g.Loop(3, None, body=g.subgraph(counters, lambda s, iteration, going: [going, draw(s)]))


@pytest.mark.parametrize("through_scan", [False, True], ids=["Loop", "Scan"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_seed_gives_each_turn_new_draws_and_each_item_the_same(tmp_path, depth, through_scan):
    g = Graph()
    g.input("unused", "float32", ["n"])
    g.output("y", seeded_draws(g, depth, through_scan)).save(tmp_path / "m.onnx")
    with LocalServer(tmp_path, "--set=m.batch_axis=none") as server, Client(server.grpc) as client:
        first, second = client.predict("m", [[0.0], [0.0]])["y"].unpadded()
    assert len(np.unique(first)) == 8 * 3**depth
    assert np.array_equal(first, second)
