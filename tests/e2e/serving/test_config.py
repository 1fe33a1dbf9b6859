"""Triton's config.pbtxt."""

import re

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import TensorProto
from ragtime_client import Client
from tritonclient.utils import InferenceServerException

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.blocking import blockable_model, blocked, sleep_plugin
from tests.e2e.support.calls import (
    assert_same_bits,
    bert_feed,
    model_infer,
    refusal,
    run,
    triton_inputs,
)
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import eventually, metric

TUNED_FOR_TRITON = """
# As a GPU deployment would have it.
name: "bert"
platform: "onnxruntime_onnx"
max_batch_size: 4
input [
  { name: "input_ids" data_type: TYPE_INT64 dims: [ -1 ] },
  { name: "attention_mask" data_type: TYPE_INT64 dims: [ -1 ] },
  { name: "token_type_ids" data_type: TYPE_INT64 dims: [ -1 ] }
]
output [ { name: "pooled" data_type: TYPE_FP32 dims: [ 5 ] label_filename: "labels.txt" } ]
instance_group [ { count: 2 kind: KIND_GPU gpus: [ 0, 1 ] } ]
dynamic_batching { preferred_batch_size: [ 2, 4 ] max_queue_delay_microseconds: 100 }
optimization { execution_accelerators { gpu_execution_accelerator: [ {
  name: "tensorrt" parameters { key: "precision_mode" value: "FP16" } } ] } }
model_warmup [ { name: "zeros" batch_size: 1 inputs {
  key: "input_ids" value { data_type: TYPE_INT64 dims: [ 8 ] zero_data: true } } } ]
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
parameters { key: "max_rows" value: { string_value: "64" } }
"""


def trimmed(batch, then=lambda g, kept: kept):
    """Its output is as wide as the batch's longest row, where 1 pads the rows."""
    g = Graph()
    x = g.input("x", "int64", [batch, "steps"])
    lengths = g.ReduceSum(g.Cast(g.Greater(x, 1), to=TensorProto.INT64), [1], keepdims=0)
    return g.output("y", then(g, g.Slice(x, [0], g.ReduceMax(lengths), [1])))


def time_major():
    g = Graph()
    return g.output("y", g.Softmax(g.input("x", "float32", [None, None]), axis=0))


def total():
    g = Graph()
    sums = g.ReduceSum(g.input("x", "float32", ["batch", "steps", 2]))
    return g.output("y", g.Mul(sums, g.Unsqueeze(g.input("scale", "float32", ["batch"]), [1, 2])))


def shelve(folder, graph, config, file="model.onnx"):
    graph.save(folder / "1" / file)
    (folder / "config.pbtxt").write_bytes(config.encode())
    return folder


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    root = tmp_path_factory.mktemp("configured")
    shelve(root / "bert", models.bert(), "\ufeff" + TUNED_FOR_TRITON.replace("\n", "\r\n"))
    shelve(root / "one", models.double(batch=1), "max_batch_size: 8")
    shelve(root / "named", models.double(), 'default_model_filename: "net.onnx"', "net.onnx")
    shelve(root / "nested", models.double(), "", "model.onnx/model.onnx")
    shelve(root / "trimmed", trimmed("batch"), "max_batch_size: 8")
    shelve(
        root / "summed",
        trimmed("batch", lambda g, kept: g.ReduceSum(kept, [1])),
        "max_batch_size: 8",
    )
    shelve(root / "trimmed_one", trimmed(1), "max_batch_size: 8")
    shelve(root / "time_major", time_major(), "max_batch_size: 8")
    reshapes = """max_batch_size: 8
        input { name: "x" dims: [-1, 1, 2] reshape { shape: [-1, 2] } }
        input { name: "scale" dims: [1] reshape {} }
        output { name: "y" dims: [1] reshape { shape: [1, 1] } }"""
    (root / "bert/labels.txt").write_text("a\nb\n")
    shelve(root / "total", total(), reshapes)
    policies = """dynamic_batching { priority_levels: 3 default_priority_level: 2
        default_queue_policy { max_queue_size: 1 }
        priority_queue_policy { key: 3 value { default_timeout_microseconds: 1000 } } }"""
    shelve(root / "blockable", blockable_model(), policies)
    with LocalServer(root, sleep_plugin()) as server:
        yield server


@pytest.fixture(scope="module")
def triton_client(configured):
    with triton.InferenceServerClient(configured.grpc) as connected:
        yield connected


def test_what_does_not_apply_gets_one_warning(configured):
    assert re.findall(r"warning (.*)", configured.log) == [
        "bert: config.pbtxt: these do not apply, and are ignored: instance_group, "
        "max_queue_delay_microseconds, model_warmup, optimization, "
        'parameter "intra_op_thread_count", preferred_batch_size'
    ]


def test_config_is_reported_complete_and_as_honoured(triton_client):
    config = triton_client.get_model_config("bert").config
    assert (config.name, config.max_batch_size, len(config.instance_group)) == ("bert", 4, 0)
    assert sorted(config.parameters) == ["intra_op_thread_count", "max_rows"]
    assert [(y.name, y.shape) for y in triton_client.get_model_metadata("bert").outputs] == [
        ("pooled", [-1, 5])
    ]
    described = [{"name": "x", "data_type": "TYPE_FP32", "dims": ["-1"]}]
    assert triton_client.get_model_config("one", as_json=True)["config"]["input"] == described
    assert triton_client.get_model_config("nested").config.input[0].dims == [-1, -1]


def test_rows_of_a_batch_are_items(triton_client, client):
    rows = [[1, 2, 3], [4, 5, 6]]
    feed = {name: np.concatenate([bert_feed(row)[name] for row in rows]) for name in bert_feed([])}
    (pooled,) = model_infer(triton_client, "bert", feed)
    assert_same_bits(pooled, client.predict("bert", rows)["pooled"].values)
    assert model_infer(triton_client, "one", {"x": np.float32(rows)})[0][1].tolist() == [8, 10, 12]


def test_a_batch_whose_rows_would_not_add_up_runs_whole(triton_client):
    (kept,) = model_infer(triton_client, "trimmed", {"x": np.int64([[5, 3, 7, 9], [5, 2, 1, 1]])})
    assert kept.tolist() == [[5, 3, 7, 9], [5, 2, 1, 1]]
    (sums,) = model_infer(triton_client, "summed", {"x": np.int64([[5, 3, 7, 9], [5, 2, 1, 1]])})
    assert sums.tolist() == [[24], [9]]
    (shares,) = model_infer(triton_client, "time_major", {"x": np.zeros((2, 1), np.float32)})
    assert shares.tolist() == [[0.5], [0.5]]


def test_rows_that_must_run_apart_are_padded_only_if_asked(triton_client):
    feed = {"x": np.int64([[5, 3, 7, 9], [5, 2, 1, 1]])}
    with pytest.raises(InferenceServerException, match=r"\[1, 4\] and \[1, 2\].*padding_value"):
        model_infer(triton_client, "trimmed_one", feed)
    reply = triton_client.infer(
        "trimmed_one", triton_inputs(feed), parameters={"padding_value": -1}
    )
    assert reply.as_numpy("y").tolist() == [[5, 3, 7, 9], [5, 2, -1, -1]]


def test_reshapes(triton_client):
    feed = {"x": np.ones((2, 3, 1, 2), np.float32), "scale": np.float32([[1], [10]])}
    assert model_infer(triton_client, "total", feed)[0].tolist() == [[6], [60]]


@pytest.mark.parametrize(
    ("model", "shapes", "words"),
    [
        ("one", {"x": (9, 1)}, "9 rows, but max_batch_size allows 1 to 8"),
        ("one", {"x": (0, 1)}, "0 rows"),
        ("total", {"x": (2, 3, 1, 2), "scale": (3, 1)}, "batch axis of one size"),
        ("total", {"x": (2, 3, 2), "scale": (2, 1)}, "rank 3"),
    ],
)
def test_request_that_breaks_the_config(triton_client, model, shapes, words):
    feed = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{words}"):
        model_infer(triton_client, model, feed)


def test_model_file_may_have_another_name(triton_client):
    assert triton_client.is_model_ready("named")
    assert triton_client.is_model_ready("nested")


def test_queue_policies(configured, triton_client):
    inputs = triton_inputs({"x": np.float32([[1]])})
    with blocked(configured), Client(configured.grpc) as client:
        eventually(lambda: metric(configured, "ragtime_queued_requests") == 1)
        held = metric(configured, "ragtime_queued_bytes")
        with refusal("DEADLINE_EXCEEDED", "timeout expired"):
            client.predict("blockable", [[1]], priority=3)
        eventually(lambda: metric(configured, "ragtime_queued_bytes") <= held)
        triton_client.async_infer("blockable", inputs, lambda result, error: None)
        eventually(lambda: metric(configured, "ragtime_queued_bytes") > held)
        eventually(lambda: metric(configured, "ragtime_queued_requests") == 2)
        # A priority past the model's levels stands for the default.
        with refusal("RESOURCE_EXHAUSTED", "max_queue_size"):
            client.predict("blockable", [[1]], priority=9, timeout=60)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("sequence_batching { iterative_sequence: true }", "iterative_sequence is not"),
        ('ensemble_scheduling { step [ { model_name: "a" } ] }', "needs the platform"),
        ('input { name: "x" allow_ragged_batch: true }', "allow_ragged_batch is not"),
        ("model_transaction_policy { decoupled: true }", "decoupled is not"),
        ('backend: "python"', 'it is for "python"'),
        ('input { name: "z" }', 'no input "z"'),
        ('input { name: "x" data_type: TYPE_INT32 }', "TYPE_INT32, but the model's is FP32"),
        ('input { name: "x" dims: [1, 2, 3] }', "is [1, 2, 3], but the model's is [-1, -1]"),
        ('input { name: "x" dims: [6] reshape { shape: [2, 2] } }', "reshape it to [2, 2]"),
        ('default_model_filename: "../../other.onnx"', "not the name of a file"),
        ("version_policy { specific { versions: [7] } }", "none of the versions"),
        ('parameters { key: "max_rows" value { string_value: "0" } }', "not a positive integer"),
        ('parameters { key: "max_rows" value { string_value: "1.0" } }', "not a positive integer"),
        ("max_batch_size: 1.0", 'line 1, column 17: "Expected integer, got: 1.0"'),
        ("\nmax_batch_sise: 1", "line 2"),
    ],
)
def test_config_that_is_refused(tmp_path, config, words):
    result = run("ragtime-server", "--check", shelve(tmp_path / "m", models.double(), config))
    assert result.returncode == 1
    assert words in result.stderr


def test_command_line_overrides_parameters(tmp_path):
    config = 'parameters { key: "batch_axis" value { string_value: "1" } }'
    folder = shelve(tmp_path / "m", models.double(), config)
    assert "batch axis 1" in run("ragtime-server", "--check", folder).stdout
    assert (
        "batch axis"
        not in run("ragtime-server", "--check", folder, "--set=m.batch_axis=none").stdout
    )
