"""Every operator against ONNX Runtime: alone, and among items of other shapes."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import operator_cases, window_cases
from tests.e2e.support.company import ample_budgets, assert_node_is_right, companions
from tests.e2e.support.graphs import Graph

CASES = operator_cases.CASES + window_cases.CASES
NAMED = {f"{case.op}-{index}": case for index, case in enumerate(CASES)}
# Which of a node's inputs come with the request. The others are weights.
FORMS = {"all": lambda i: True, "first": lambda i: i == 0, "rest": lambda i: i > 0}


def feed_of(case, form):
    given = {f"x{i}": x for i, x in enumerate(case.inputs) if x is not None and FORMS[form](i)}
    return given or {"unused": np.zeros(1, np.float32)}


def graph_of(case, form):
    g = Graph(case.opset)
    feed = feed_of(case, form)
    for name, x in feed.items():
        g.input(name, x.dtype, x.shape if case.op == "Resize" and x.ndim == 1 else [None] * x.ndim)
    inputs = [f"x{i}" if f"x{i}" in feed else x for i, x in enumerate(case.inputs)]
    results = g.node(case.op, *inputs, outputs=case.outputs, **case.attributes)
    for index, result in enumerate(np.atleast_1d(results)):
        g.output(f"y{index}", str(result))
    return g


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    settings = []
    for name, case in NAMED.items():
        for form in FORMS:
            graph_of(case, form).save(folder / f"{name}-{form}.onnx")
            settings.append(f"--set={name}-{form}.batch_axis=none")
            settings += ample_budgets([f"{name}-{form}"])
    with (
        LocalServer(folder, *settings) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        yield client, triton_client


@pytest.mark.parametrize("name", NAMED)
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(clients, name):
    case = NAMED[name]
    for form in FORMS:
        feeds = companions(feed_of(case, form), data="x0")
        if case.attributes.get("batch_dims") and len(feeds[0]) == 1:
            del feeds[
                2:
            ]  # ONNX says that the batch axes must match, but ONNX Runtime does not check.
        assert_node_is_right(*clients, f"{name}-{form}", graph_of(case, form), feeds)
