"""Every operator against ONNX Runtime: alone, and among items of other shapes."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e import operator_cases, window_cases
from tests.e2e.calls import assert_same_bits, model_infer, reference
from tests.e2e.graphs import Graph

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
    with (
        LocalServer(folder, *settings) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as triton_client,
    ):
        yield client, triton_client


def companions(case, feed):
    """The feed, and others with more or fewer rows, which the node may or may not accept."""
    yield feed
    if case.attributes.get("batch_dims") and len(feed) == 1:
        return  # ONNX says that the batch axes must match, but ONNX Runtime does not check.
    for change in (lambda x: np.concatenate([x[::-1], x]), lambda x: x[-1:], lambda x: x[::-1]):
        yield {name: change(x) if x.ndim > 1 else x for name, x in feed.items()}


@pytest.mark.parametrize("name", NAMED)
def test_agrees_with_onnx_runtime_and_keeps_its_bits_in_company(clients, name):
    client, triton_client = clients
    case = NAMED[name]
    for form in FORMS:
        session = reference(graph_of(case, form).model().SerializeToString())
        feeds, answers = [], []
        for feed in companions(case, feed_of(case, form)):
            try:
                expected = session.run(None, feed)
            except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
                assert feeds, "the case itself must be valid"
                continue
            actual = model_infer(triton_client, f"{name}-{form}", feed)
            for ours, theirs in zip(actual, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True)
            if not answers or actual[0].ndim == answers[0][0].ndim:
                feeds.append(feed)
                answers.append(actual)

        together = client.predict(f"{name}-{form}", {k: [f[k] for f in feeds] for k in feeds[0]})
        for index, output in enumerate(together.values()):
            for ours, alone in zip(output.unpadded(), answers, strict=True):
                assert_same_bits(ours, alone[index])
