"""Weights of 16 bits and fewer, as files store them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.operators.wrapping import SMALL_TYPES
from tests.e2e.support.calls import assert_near, assert_same_bits, bert_feed, http_get, reference
from tests.e2e.support.graphs import Graph


@pytest.mark.parametrize("number", sorted(SMALL_TYPES), ids=TensorProto.DataType.Name)
def test_each_small_type_is_read_from_each_field(tmp_path, number):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    values = np.random.default_rng(0).uniform(0 if "uint" in dtype.name else -2, 2, (301, 7))
    table = (abs(values) if "e8m0" in dtype.name else values).astype(np.float32).astype(dtype)
    tensors = {
        "raw": numpy_helper.from_array(table, "table"),
        "external": numpy_helper.from_array(table, "table"),
        "typed": helper.make_tensor("table", number, table.shape, table),
        "small": helper.make_tensor("table", number, (3, 7), table[:3]),
    }
    for name, tensor in tensors.items():
        g = Graph(28)
        g.proto.initializer.append(tensor)
        g.output("y", g.Cast(g.Gather("table", g.input("x", "int64", ["batch", "steps"])), to=1))
        g.save(
            tmp_path / f"{name}.onnx", save_as_external_data=name == "external", size_threshold=0
        )
    with LocalServer(tmp_path) as server, Client(server.grpc) as client:
        for name, tensor in tensors.items():
            rows = np.arange(tensor.dims[0])
            assert_same_bits(
                client.predict(name, [rows])["y"].values[0], table[rows].astype(np.float32)
            )


def test_an_fp16_file_takes_16_bits_for_each_weight(minilm_path, tmp_path):
    onnx.save(
        convert_float_to_float16(onnx.load(minilm_path), keep_io_types=True), tmp_path / "m.onnx"
    )
    ids = [101, 7592, 2088, 102]
    with LocalServer(tmp_path / "m.onnx") as server, Client(server.grpc) as client:
        ours = client.predict("m", [ids])["last_hidden_state"].values
        _, metrics = http_get(server.metrics, "/metrics")
    assert_near(ours, reference(minilm_path).run(None, bert_feed(ids))[0], 2e-3)
    (line,) = (line for line in metrics.splitlines() if line.startswith("ragtime_weight_bytes"))
    assert float(line.split()[-1]) < 1.03 * (tmp_path / "m.onnx").stat().st_size


def test_python_sends_and_gets_bf16(tmp_path):
    g = Graph()
    g.output("y", g.Neg(g.input("x", ml_dtypes.bfloat16, ["batch", "steps"]))).save(
        tmp_path / "m.onnx"
    )
    x = np.array([1.5, -1e30, 0.1], ml_dtypes.bfloat16)
    with LocalServer(tmp_path / "m.onnx") as server, Client(server.grpc) as client:
        for sent in (x, x.astype(np.float32), [1.5, -1e30, 0.1]):
            assert_same_bits(client.predict("m", [sent])["y"].values[0], -x)
