"""--max-memory: what is served, what waits, and what is refused."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import refusal, run
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric

FLAGS = ("--max-memory=256MiB", "--threads=4")


def hungry():
    """Counts to rows times columns, through two tensors of that many floats."""
    g = Graph()
    ones = g.Expand(1.0, g.Reshape(g.input("shape", "int64", models.TOKENS), [-1]))
    return g.output("y", g.ReduceSum(g.ReduceSum(g.Relu(ones), [1], keepdims=0)))


def table(megabytes):
    g = Graph()
    ids = g.input("ids", "int64", models.TOKENS)
    return g.output("y", g.Gather(g.weights(250 * megabytes, 1000), ids))


@pytest.fixture(scope="module")
def small(model_folder, tmp_path_factory):
    path = hungry().save(tmp_path_factory.mktemp("memory") / "hungry.onnx")
    with LocalServer(path, model_folder / "double.onnx", *FLAGS) as server:
        yield server
        eventually(lambda: metric(server, "ragtime_memory_used_bytes") < 1e6)


def test_requests_that_fit_only_alone_are_all_served(small):
    with Client(small.grpc) as client, ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(client.predict, "hungry", [[3000 + n, 4000]]) for n in range(8)]
        counts = [call.result()["y"].values.item() for call in calls]
    assert counts == [(3000 + n) * 4000 for n in range(8)]


def test_messages_that_fit_only_in_turn_are_all_served(small):
    def doubles(value):
        y = client.predict("double", [np.full(8_000_000, value, np.float32)])["y"].values
        return y.min() == y.max() == 2 * value

    with Client(small.grpc) as client, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(doubles, range(8)))


def test_what_could_never_fit_is_too_large(small):
    with Client(small.grpc) as client:
        with refusal("RESOURCE_EXHAUSTED", "hungry: the request is too large", "--max-memory"):
            client.predict("hungry", [[5000, 5000]])
        with refusal("RESOURCE_EXHAUSTED", "the request is too large", "--max-memory"):
            client.predict("double", [np.zeros(25_000_000, np.float32)])
        assert client.predict("hungry", [[2, 3]])["y"].values.item() == 6


def test_padding_takes_no_memory(small):
    sequences = [np.ones(20_000, np.float32), *[np.ones(1, np.float32)] * 3999]
    with Client(small.grpc) as client:
        output = client.predict("double", sequences)["y"]
    assert output.values.nbytes > 256 << 20
    assert output.mask.sum() == np.count_nonzero(output.values) == 23_999


def test_a_model_that_does_not_fit_fails_alone(model_folder, tmp_path):
    paths = [table(180).save(tmp_path / "huge.onnx"), table(50).save(tmp_path / "large.onnx")]
    with LocalServer(*paths, *FLAGS) as server, Client(server.grpc) as client:
        with refusal("FAILED_PRECONDITION", "huge", "weights are too large", "--max-memory"):
            client.predict("huge", [[1]])
        assert client.predict("large", [[1]])["y"].values.shape == (1, 1, 1000)
        assert 50e6 < metric(server, "ragtime_memory_used_bytes") < 55e6


def test_too_little_memory_is_refused_at_start(model_folder):
    result = run("ragtime-server", model_folder / "double.onnx", "--max-memory=10MB")
    assert result.returncode == 2
    assert "--max-memory is 10000000 bytes" in result.stderr
