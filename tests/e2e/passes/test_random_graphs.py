"""The optimised plan in company, against the graph as written alone, and ONNX Runtime.

`scripts/test -k random_graphs --graphs=20000` runs more of them.
"""

import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_same_bits, reference
from tests.e2e.support.company import ample_budgets, assert_same_bits_in_company
from tests.e2e.support.random_graphs import RandomGraph

IN_A_SERVER = 100


def pytest_generate_tests(metafunc):
    metafunc.parametrize("first_seed", range(0, metafunc.config.getoption("graphs"), IN_A_SERVER))


def check_skipping(name, items, whole, client):
    """Each output by itself, and only its first or its last step, against the whole result."""
    for output, port in client.describe(name).outputs.items():
        ends = [("first", 0), ("last", -1)] if port.sequence_axis else []
        for reduction, index in [(None, None), *ends]:
            part = client.predict(name, items, outputs=output, reduce=reduction)[output]
            for ours, result in zip(part.unpadded(), whole[output].unpadded(), strict=True):
                expected = result.take(index, port.sequence_axis - 1) if reduction else result
                assert_same_bits(ours, expected)


def check(name, items, session, optimised, as_written):
    alone = []
    for item in items:
        ours, plain = (each.predict(name, [item]).values() for each in (optimised, as_written))
        expected = session.run(None, {"x": item[None]})
        for own, written, theirs in zip(ours, plain, expected, strict=True):
            tolerance = 1e-4 * max(1, np.abs(theirs).max())
            for other in (written.values, theirs):
                np.testing.assert_allclose(own.values, other, rtol=0, atol=tolerance, strict=True)
        alone.append([own.values[0] for own in ours])
    whole = assert_same_bits_in_company(optimised, name, items, alone)
    check_skipping(name, items, whole, optimised)


def test_random_graphs(tmp_path, first_seed):
    graphs = {f"g{seed}": RandomGraph(seed) for seed in range(first_seed, first_seed + IN_A_SERVER)}
    for name, graph in graphs.items():
        graph.g.save(tmp_path / f"{name}.onnx")
    with (
        LocalServer(tmp_path, *ample_budgets(graphs)) as one,
        LocalServer(tmp_path, "--no-rewrites") as other,
        Client(one.grpc) as optimised,
        Client(other.grpc) as as_written,
    ):
        for name, graph in graphs.items():
            session = reference(tmp_path / f"{name}.onnx")
            try:
                check(name, graph.items(), session, optimised, as_written)
            except AssertionError as error:
                raise AssertionError(f"{tmp_path / name}.onnx: {error}") from error
