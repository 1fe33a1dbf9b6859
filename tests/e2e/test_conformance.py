"""ONNX's node tests, as the onnx 1.22 package ships them, all in one server."""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from onnx import TensorProto, numpy_helper
from ragtime_client import Client, RagtimeError, _datatypes

from examples.local_server import LocalServer
from tests.e2e.calls import assert_same_bits, model_infer, run

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(sys.prefix) / "onnx-node-tests/onnx/backend/test/data/node"
# Any other case must pass.
REFUSED = set((Path(__file__).parent / "refused_node_tests.txt").read_text().split())
NUMERIC = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1), TensorProto.BFLOAT16} - {
    TensorProto.STRING
}


def is_deterministic_and_numeric(folder):
    if "bernoulli" in folder.name or "training_dropout" in folder.name:
        return False
    graph = onnx.load(folder / "model.onnx").graph
    return all(
        value.type.tensor_type.elem_type in NUMERIC for value in [*graph.input, *graph.output]
    )


CASES = {
    folder.name.removeprefix("test_"): folder
    for folder in sorted(DATA.iterdir())
    if is_deterministic_and_numeric(folder)
}


@pytest.fixture(scope="module")
def server():
    models = [f"{name}={folder / 'model.onnx'}" for name, folder in CASES.items()]
    settings = [f"--set={name}.batch_axis=none" for name in CASES]
    bfloat = onnx.helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)  # NumPy itself has none.
    with (
        patch.dict(_datatypes._DTYPES, BF16=bfloat),
        patch.dict(_datatypes._DATATYPES, {bfloat: "BF16"}),
        LocalServer(*models, *settings) as running,
    ):
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


def read(folder, kind, values):
    files = (folder / "test_data_set_0" / f"{kind}_{index}.pb" for index in range(len(values)))
    return {
        value.name: numpy_helper.to_array(onnx.load_tensor(file))
        for value, file in zip(values, files, strict=True)
    }


def assert_close(ours, expected):
    """As ONNX's own runner has it, but halves may be a step or two off: ours round only once."""
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    if ours.dtype.kind in "biu":
        np.testing.assert_array_equal(ours, expected)
    else:
        tolerance = {"float16": 2**-8, "bfloat16": 2**-6}.get(ours.dtype.name, 1e-3)
        np.testing.assert_allclose(ours.astype(float), expected.astype(float), tolerance, 1e-5)


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED))
def test_passes_alone_and_beside_copies_of_itself(server, client, name):
    graph = onnx.load(CASES[name] / "model.onnx").graph
    feed = read(CASES[name], "input", graph.input)
    if not feed:  # Without sequences, there is nothing to pack.
        with triton.InferenceServerClient(server.grpc) as plain:
            (ours,) = model_infer(plain, name, {})
        assert_close(ours, *read(CASES[name], "output", graph.output).values())
        return
    alone, packed = (
        client.predict(name, {key: [x] * count for key, x in feed.items()}) for count in (1, 3)
    )
    for key, expected in read(CASES[name], "output", graph.output).items():
        (ours,) = alone[key].unpadded()
        assert_close(ours, expected)
        for copy in packed[key].unpadded():
            assert_same_bits(copy, ours)


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_is_refused_by_name(client, name):
    with pytest.raises(RagtimeError) as caught:
        client.describe(name)
    assert caught.value.code.name == "FAILED_PRECONDITION"
    nodes = onnx.load(CASES[name] / "model.onnx").graph.node
    assert any(node.op_type in caught.value.message for node in nodes)


def test_the_list_of_operators_is_current():
    assert run("ragtime-server", "--operators").stdout == (ROOT / "docs/operators.md").read_text()
