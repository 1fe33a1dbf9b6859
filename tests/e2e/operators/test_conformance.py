"""ONNX's node tests, all in one server."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client, RagtimeError

from examples.local_server import LocalServer
from tests.e2e.operators.node_tests import CASES
from tests.e2e.support.calls import assert_same_bits, model_infer, reference, run
from tests.e2e.support.company import ample_budgets, minibatches

ROOT = Path(__file__).resolve().parents[3]
# Any other case must pass.
REFUSED = set((Path(__file__).parent / "refused_node_tests.txt").read_text().split())
# This one counts what ceil_mode adds beyond the pads as if it were padding. ONNX Runtime and
# PyTorch do not, and neither did the same test in ONNX 1.22.
DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node_tests")
    for name, case in CASES.items():
        onnx.save(case.model, folder / f"{name}.onnx")
    settings = [f"--set={name}.batch_axis=none" for name in CASES]
    with LocalServer(folder, *settings, *ample_budgets(CASES)) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def as_sequences(feeds):
    return {key: [feed[key] for feed in feeds] for key in feeds[0]}


def answer(client, name, feed):
    reply = client.predict(name, as_sequences([feed]))
    return {key: output.unpadded()[0] for key, output in reply.items()}


def changed(x):
    """Other values of the same shape and type, near enough that most nodes take them."""
    if x.dtype == bool:
        return np.asarray(~x)
    if x.dtype == object:
        return np.array([text + "0" for text in x.flat], object).reshape(x.shape)
    if x.dtype.kind not in "iu":
        return np.asarray(np.flip(x).astype(float) / 2 + 0.25).astype(x.dtype)
    rolled = np.roll(x, 1)
    if not np.array_equal(rolled, x):
        return rolled
    return np.where(x > 0, x - (x > 0), x + (x <= 0))


def find_neighbour(client, name, case):
    """Returns a feed that differs in as many inputs as the node allows, and its answer.

    A changed list of axes or sizes may be refused, or give outputs of another rank, which cannot
    share a reply.
    """

    def try_changing(keys):
        feed = case.feed | {key: changed(case.feed[key]) for key in keys}
        try:
            outputs = answer(client, name, feed)
        except RagtimeError as error:
            assert error.code.name == "INVALID_ARGUMENT", error
            return None
        same_ranks = all(outputs[key].ndim == x.ndim for key, x in case.expected.items())
        return (feed, outputs) if same_ranks else None

    if found := try_changing(case.feed):
        return found
    keys = []
    for key in case.feed:
        if attempt := try_changing([*keys, key]):
            keys.append(key)
            found = attempt
    assert found, "the node takes no other values for any input"
    return found


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED))
def test_passes_alone_and_between_other_items(server, client, name):
    case = CASES[name]
    if name == DISPUTED:
        (theirs,) = reference(case.model.SerializeToString()).run(None, case.feed)
        assert not np.allclose(theirs, case.expected["y"], atol=1e-3), "it is no longer disputed"
        case = replace(case, expected={"y": theirs})
    if not case.feed:  # Without sequences, there is nothing to pack.
        with triton.InferenceServerClient(server.grpc) as plain:
            for key, ours in zip(case.expected, model_infer(plain, name, {}), strict=True):
                case.assert_close(key, ours)
        return
    alone = answer(client, name, case.feed)
    for key in case.expected:
        case.assert_close(key, alone[key])

    other, others_answer = find_neighbour(client, name, case)
    together = client.predict(name, as_sequences([other, case.feed, other]))
    assert minibatches(client, name)[3] == 1, "the three items did not share a minibatch"
    for key in case.expected:
        before, ours, after = together[key].unpadded()
        assert_same_bits(ours, alone[key])
        assert_same_bits(before, others_answer[key])
        assert_same_bits(after, others_answer[key])


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_is_refused_by_name(client, name):
    with pytest.raises(RagtimeError) as caught:
        answer(client, name, CASES[name].feed)
    # Only a run shows that a loop collects tensors of different shapes.
    assert caught.value.code.name == (
        "INVALID_ARGUMENT" if "loop" in name else "FAILED_PRECONDITION"
    )
    operators = re.findall(r'op_type: "(\w+)"', str(CASES[name].model))  # In subgraphs too.
    assert any(op in caught.value.message for op in operators)


def test_the_list_of_operators_is_current():
    assert run("ragtime-server", "--operators").stdout == (ROOT / "docs/operators.md").read_text()
