"""Each weight is held once, and a served model no longer depends on its files."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from onnx import helper, numpy_helper

from examples.local_server import LocalServer
from tests.e2e.support import weight_layouts
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    complaint,
    http_get,
    model_infer,
    reference,
)
from tests.e2e.support.weight_layouts import LAYOUTS

ROWS, COLUMNS = 4000, 250  # A matrix has several blocks, and ends in a partial panel.
FEEDS = [{"ids": np.array([ids], np.int64)} for ids in ([3, 0, 9], [ROWS - 1, 64, -2, 63])]


def answers(server):
    with triton.InferenceServerClient(server.grpc) as client:
        return [model_infer(client, "m", feed) for feed in FEEDS]


def weight_bytes(server):
    metrics = http_get(server.metrics, "/metrics")[1]
    return float(re.findall(r"^ragtime_weight_bytes\S* (\S+)", metrics, re.M)[0])


def assert_as_onnx_runtime(server, graph, share=1e-4):
    model = graph.model()
    for each in (graph.proto, *(a.g for node in model.graph.node for a in node.attribute)):
        for output in each.output:
            output.ClearField("type")
    session = reference(model.SerializeToString())
    for feed, actual in zip(FEEDS, answers(server), strict=True):
        for ours, theirs in zip(actual, session.run(None, feed), strict=True):
            assert_near(ours, theirs, share)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_weight_is_held_once(tmp_path, name, external):
    graph = LAYOUTS[name](ROWS, COLUMNS)
    path = graph.save(tmp_path / "m.onnx", save_as_external_data=external, convert_attribute=True)
    # The baseline's int8 kernel is the same on every CPU, and takes two bytes for a weight.
    is_int8 = "int8" in name and "dequantized" not in name
    with LocalServer(path, env={"RAGTIME_ISA": "baseline"} if is_int8 else {}) as server:
        assert_as_onnx_runtime(server, graph, 2e-3 if "FP16" in name else 1e-4)
        width = 2 if is_int8 or "FP16" in name else 4
        assert 1 <= weight_bytes(server) / (ROWS * COLUMNS * width) < 1.1


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_a_tied_embedding_gives_its_rows_exactly(tmp_path, dtype):
    graph = weight_layouts.tied(weight_layouts.by_copy, dtype)(ROWS, COLUMNS)
    table = weight_layouts.matrix(ROWS, COLUMNS, dtype)
    with LocalServer(graph.save(tmp_path / "m.onnx")) as server:
        for feed, (_, embedded) in zip(FEEDS, answers(server), strict=True):
            assert_same_bits(embedded, table[feed["ids"]])


def test_tiny_weights_of_one_shape_that_absorb_a_scale(tmp_path):
    g, ids = weight_layouts.start()
    x = weight_layouts.features(g, ids, 4)
    for seed in range(2):
        x = g.Tanh(g.Mul(g.MatMul(x, weight_layouts.matrix(4, 4, seed=seed)), 3.0))
    graph = g.output("y", x)
    with LocalServer(graph.save(tmp_path / "m.onnx")) as server:
        assert_as_onnx_runtime(server, graph)


def test_a_large_int8_matrix_is_transposed_in_blocks(tmp_path):
    graph = LAYOUTS["int8"](1100, 17_000)
    with LocalServer(graph.save(tmp_path / "m.onnx")) as server:
        assert_as_onnx_runtime(server, graph, 1e-3)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_copy_that_differs_in_one_element_is_kept(tmp_path, transposed):
    def head(g, x, table, values):
        values = values.copy()
        values[ROWS - 2, 7] = 1000
        return g.MatMul(x, values.T if transposed else g.Transpose(values))

    graph = weight_layouts.tied(head)(ROWS, COLUMNS)
    with LocalServer(graph.save(tmp_path / "m.onnx")) as server:
        assert_as_onnx_runtime(server, graph)
        assert weight_bytes(server) >= 2 * ROWS * COLUMNS * 4


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int64", "uint32", "bool"])
def test_elements_in_a_typed_field(tmp_path, dtype):
    values = weight_layouts.matrix(ROWS, 3, "int8").astype(dtype)
    g, ids = weight_layouts.start()
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    g.proto.initializer.append(helper.make_tensor("w", element, values.shape, values.flatten()))
    g.output("y", g.Gather("w", ids))
    with LocalServer(g.save(tmp_path / "m.onnx")) as server:
        assert_same_bits(answers(server)[1][0], values[FEEDS[1]["ids"]])

    g.proto.initializer[0].dims[0] += 1
    assert f"got {values.nbytes} bytes" in complaint(g.save(tmp_path / "m.onnx"))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("block_size", [0, 50])
def test_each_form_of_dequantized_weights(tmp_path, axis, block_size):
    def weights(g, rows, columns):
        shape = [rows, columns]
        shape[axis] //= block_size or 1
        zeros = weight_layouts.matrix(*shape, "int8", seed=1)
        zeros = zeros if block_size else np.take(zeros, 0, axis=1 - axis)
        scales = (1 + np.abs(zeros, dtype=np.float32)) / 1000
        values = weight_layouts.matrix(rows, columns, "int8")
        return g.DequantizeLinear(values, scales, zeros, axis=axis, block_size=block_size)

    graph = weight_layouts.product(weights)(ROWS, COLUMNS)
    with LocalServer(graph.save(tmp_path / "m.onnx")) as server:
        assert_as_onnx_runtime(server, graph)


def test_a_transpose_that_is_reshaped(tmp_path):
    def weights(g, rows, columns):
        halves = weight_layouts.matrix(rows, columns, "float16")
        reshaped = g.Reshape(g.Transpose(halves), [rows, columns])
        return g.Cast(reshaped, to=onnx.TensorProto.FLOAT)

    graph = weight_layouts.product(weights)(ROWS, COLUMNS)
    with LocalServer(graph.save(tmp_path / "m.onnx")) as server:
        assert_as_onnx_runtime(server, graph)


def test_a_served_model_has_let_go_of_its_files(tmp_path):
    graph = LAYOUTS["32 layers"](ROWS, COLUMNS)
    table = weight_layouts.matrix(ROWS, COLUMNS)
    graph.proto.initializer.append(numpy_helper.from_array(table, "table"))
    graph.output("embedded", graph.Gather("table", "ids"))
    path = graph.save(
        tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False
    )
    with LocalServer(path) as server:
        process = Path(f"/proc/{server.process.pid}")
        assert str(tmp_path) not in (process / "maps").read_text()
        assert not [fd for fd in (process / "fd").iterdir() if tmp_path in fd.resolve().parents]
        for file in tmp_path.iterdir():
            file.write_bytes(b"")
        assert_as_onnx_runtime(server, graph)
