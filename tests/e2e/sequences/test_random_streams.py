"""However a sequence is cut, its chunks' answers join into the bits that it gets whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import random_cuts, steps, streamed
from tests.e2e.sequences.random_streams import RandomStream
from tests.e2e.support.calls import assert_near, assert_same_bits, planned_operators, reference
from tests.e2e.support.company import minibatches


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("graphs") // 2))


def precision_of(seed):
    return {7: "int8", 8: "bf16"}.get(seed % 10, "fp32")


@pytest.fixture(scope="module")
def networks(pytestconfig):
    return [RandomStream(seed) for seed in range(pytestconfig.getoption("graphs") // 2)]


@pytest.fixture(scope="module")
def client(networks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    flags = []
    for seed, network in enumerate(networks):
        network.g.save(folder / f"n{seed}.onnx")
        flags.append(f"--set=n{seed}.stream=true,n{seed}.precision={precision_of(seed)}")
    with LocalServer(folder, *flags) as server, Client(server.grpc) as connected:
        yield connected


def whole(client, seed, x):
    return {name: output.values[0] for name, output in client.predict(f"n{seed}", [x]).items()}


def test_the_whole_sequence_gets_what_onnx_runtime_gives(client, networks, seed):
    network = networks[seed]
    x = network.sequence(network.LENGTH)
    expected = reference(network.g.model().SerializeToString()).run(None, {"x": x[None]})
    share = 1e-4 if network.is_exact and precision_of(seed) == "fp32" else 0.1
    for actual, wanted in zip(whole(client, seed, x).values(), expected, strict=True):
        if np.ptp(wanted) > 0:
            assert_near(actual, wanted[0], share)
        assert actual.shape == wanted[0].shape


def test_chunks_join_into_the_same_bits(client, networks, seed):
    network = networks[seed]
    random = np.random.default_rng(seed)
    for length in (network.LENGTH + seed % 7, 40, int(random.integers(12, 20))):
        x = network.sequence(length)
        chunks = [steps(x, 1 + network.time, *cut) for cut in random_cuts(random, length)]
        actual = streamed(client, f"n{seed}", chunks, ends_with_last=random.random() < 0.5)
        for name, expected in whole(client, seed, x).items():
            assert_same_bits(actual[name], expected)


def test_some_networks_would_otherwise_use_winograd_in_two_dimensions(networks, tmp_path):
    wide = [each for each in networks if each.is_wide and each.rank == 2]
    assert {each.time for each in wide} == {0, 1}
    path = wide[0].g.save(tmp_path / "wide.onnx")
    assert planned_operators(path)["ragtime.WinogradConv"] > 0
    assert planned_operators(path, "--set=wide.stream=true")["ragtime.WinogradConv"] == 0


@pytest.mark.parametrize("index", [0, 5, 10, 11, 12, 13])
def test_chunks_of_many_sequences_share_minibatches(client, networks, index):
    network, model = networks[index], f"n{index}"
    inputs = [network.sequence(60 + each) for each in range(16)]

    def stream(number):
        x = inputs[number]
        cuts = random_cuts(np.random.default_rng(number), 60 + number)
        return streamed(client, model, [steps(x, 1 + network.time, *cut) for cut in cuts])

    with ThreadPoolExecutor(16) as pool:
        for _ in range(50):
            before = minibatches(client, model)
            answers = list(pool.map(stream, range(16)))
            if max(minibatches(client, model) - before) > 1:
                break
        else:
            pytest.fail("no chunk had company")
    for x, actual in zip(inputs, answers, strict=True):
        assert_same_bits(actual["y"], whole(client, index, x)["y"])
