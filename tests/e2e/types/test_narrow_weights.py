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
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    bert_feed,
    reference,
)
from tests.e2e.support.company import assert_same_bits_in_company
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import metric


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
        assert metric(server, "ragtime_weight_bytes") < 1.03 * (tmp_path / "m.onnx").stat().st_size
    assert_near(ours, reference(minilm_path).run(None, bert_feed(ids))[0], 2e-3)


def convolution(shape, op="Conv", **attributes):
    return lambda g, x, weights: g.node(op, x, weights(*shape), **attributes)


def normalized(shape, **attributes):
    def build(g, x, weights):
        scale, bias, mean = (weights(shape[0]) * 30 for _ in range(3))
        sums = g.Conv(x, weights(*shape), weights(shape[0]), **attributes)
        return g.Relu(g.Add(g.BatchNormalization(sums, scale, bias, mean, abs(scale) + 1), x))

    return build


def cell(op, gates, **attributes):
    def build(g, x, weights):
        steps = g.Transpose(x, perm=[2, 0, 1])
        matrices = (
            weights(2, gates * 136, 136),
            weights(2, gates * 136, 136),
            weights(2, gates * 272),
        )
        y = g.node(op, steps, *matrices, hidden_size=136, direction="bidirectional", **attributes)
        return g.Transpose(y, perm=[2, 1, 3, 0])

    return build


# Each has the shape of one step of its input, and a function that builds it.
LAYERS = {
    "direct": ([136, 5], convolution([70, 136, 2, 3], pads=[1] * 4, strides=[1, 2])),
    "groups": ([136], convolution([200, 68, 3], group=2, pads=[1, 1])),
    "1d": ([136], convolution([136, 136, 3], pads=[1, 1])),
    "winograd": ([136, 6], convolution([72, 136, 3, 3], pads=[1] * 4)),
    "transposed": ([136], convolution([136, 45, 6], "ConvTranspose", group=2, strides=[3])),
    "batch_norm": ([136, 6], normalized([136, 136, 3, 3], pads=[1] * 4)),
    "pointwise_batch_norm": ([256], normalized([256, 256, 1])),
    "lstm": ([136], cell("LSTM", 4)),
    "gru": ([136], cell("GRU", 3)),
    "rnn": ([136], cell("RNN", 1)),
}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", LAYERS)
def test_convolutions_and_cells_keep_16_bits(tmp_path, name, dtype):
    shape, build = LAYERS[name]

    def save(path, inner):
        g = Graph(22)
        x = g.Cast(
            g.input("x", "float32", ["batch", *shape, "steps"]),
            to=helper.np_dtype_to_tensor_dtype(np.dtype(inner)),
        )
        y = build(g, x, lambda *shape: g.random.normal(0, 0.03, shape).astype(dtype).astype(inner))
        return g.output("y", g.Cast(y, to=TensorProto.FLOAT)).save(path)

    path, session = (
        save(tmp_path / "m.onnx", dtype),
        reference(save(tmp_path / "wide.onnx", np.float32)),
    )
    random = np.random.default_rng(0)
    sequences = [
        random.normal(size=[*shape, steps]).astype(dtype).astype(np.float32)
        for steps in (9, 1, 70, 4)
    ]
    with LocalServer(path) as server, Client(server.grpc) as client:
        alone = [client.predict("m", [x])["y"].unpadded() for x in sequences]
        assert_same_bits_in_company(client, "m", sequences, alone, ["y"])
        assert metric(server, "ragtime_weight_bytes") < 1.5 * path.stat().st_size
    for x, (ours,) in zip(sequences, alone, strict=True):
        assert_near(
            ours, session.run(None, {"x": x[None]})[0][0], float(ml_dtypes.finfo(dtype).eps)
        )


def test_python_sends_and_gets_bf16(tmp_path):
    g = Graph()
    g.output("y", g.Neg(g.input("x", ml_dtypes.bfloat16, ["batch", "steps"]))).save(
        tmp_path / "m.onnx"
    )
    x = np.array([1.5, -1e30, 0.1], ml_dtypes.bfloat16)
    with LocalServer(tmp_path / "m.onnx") as server, Client(server.grpc) as client:
        for sent in (x, x.astype(np.float32), [1.5, -1e30, 0.1]):
            assert_same_bits(client.predict("m", [sent])["y"].values[0], -x)
