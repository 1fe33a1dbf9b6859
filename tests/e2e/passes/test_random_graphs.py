"""The optimised plan in company, against the graph as written alone, and ONNX Runtime.

`scripts/test -k random_graphs --graphs=20000` runs more of them.
"""

import numpy as np
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import reference
from tests.e2e.support.company import ample_budgets, assert_same_bits_in_company
from tests.e2e.support.random_graphs import RandomGraph

IN_A_SERVER = 100


def pytest_generate_tests(metafunc):
    metafunc.parametrize("first_seed", range(0, metafunc.config.getoption("graphs"), IN_A_SERVER))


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
    assert_same_bits_in_company(optimised, name, items, alone)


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
