"""Ways to call Ragtime and its reference, and to judge their answers."""

import re
import subprocess
import urllib.error
import urllib.request
from collections import Counter
from contextlib import contextmanager

import numpy as np
import onnxruntime
import pytest
import tritonclient.grpc as triton
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from ragtime_client import Client, RagtimeError
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from examples.local_server import BIN, LocalServer
from tests.e2e.support.company import AMPLE_ROWS, ample_budgets, predict_in_company

onnxruntime.set_default_logger_severity(4)
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def reference(model):
    """ONNX Runtime on the graph as written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def bert_feed(ids, types=None):
    """One sequence, as a batch of one."""
    ids = np.array([ids], np.int64)
    types = np.zeros_like(ids) if types is None else np.array([types], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": types}


def assert_near(actual, expected, share=1e-4):
    """Within a share of the range of the expected values that are finite."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    spread = np.ptp(expected[np.isfinite(expected)].astype(float))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * spread)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_right_in_company(path, sequences, max_rows=AMPLE_ROWS):
    """For a model of one input and one output, which it returns for all the sequences together."""
    with (
        LocalServer(f"m={path}", f"--set=m.max_rows={max_rows}") as server,
        Client(server.grpc) as client,
    ):
        (together,) = predict_in_company(client, "m", sequences).values()
    with (
        LocalServer(f"m={path}", "--set=m.max_rows=1", "--threads=1") as server,
        Client(server.grpc) as client,
    ):
        (alone,) = client.predict("m", sequences).values()
    assert_same_bits(together.values, alone.values)
    session = reference(path)
    for sequence, ours in zip(sequences, together.unpadded(), strict=True):
        assert_near(ours, session.run(None, {session.get_inputs()[0].name: sequence[None]})[0][0])
    return together


def assert_node_is_right(client, triton_client, model, graph, candidates):
    """Checks each feed that ONNX Runtime accepts against it, and then all of them in company."""
    session = reference(graph.model().SerializeToString())
    feeds, answers = [], []
    for feed in candidates:
        try:
            expected = session.run(None, feed)
        except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
            assert feeds, "the case itself must be valid"
            continue
        actual = model_infer(triton_client, model, feed)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True)
        if not answers or actual[0].ndim == answers[0][0].ndim:
            feeds.append(feed)
            answers.append(actual)

    inputs = {name: [feed[name] for feed in feeds] for name in feeds[0]}
    for index, output in enumerate(predict_in_company(client, model, inputs).values()):
        for ours, alone in zip(output.unpadded(), answers, strict=True):
            assert_same_bits(ours, alone[index])


@contextmanager
def refusal(code, *words):
    with pytest.raises(RagtimeError) as caught:
        yield
    assert caught.value.code.name == code, caught.value
    for word in words:
        assert word in caught.value.message


@contextmanager
def triton_refusal(code, *words):
    with pytest.raises(InferenceServerException) as caught:
        yield
    assert caught.value.status() == f"StatusCode.{code}", caught.value
    for word in words:
        assert word in caught.value.message()


def triton_inputs(feed):
    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in feed.items()
    ]


def model_infer(client, model, feed):
    result = client.infer(model, triton_inputs(feed))
    return [result.as_numpy(output.name) for output in result.get_response().outputs]


def http_get(address, path, headers=None):
    try:
        request = urllib.request.Request(f"http://{address}{path}", headers=headers or {})
        with WITHOUT_PROXY.open(request, timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def run(program, *arguments, **options):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def complaint(*arguments):
    """Why a model does not load."""
    result = run("ragtime-server", "--check", *arguments)
    assert result.returncode == 1
    return result.stderr


def planned_operators(path):
    """How many steps of each kind a model's plan has."""
    result = run("ragtime-server", "--check", path)
    assert result.returncode == 0, result.stderr
    return Counter(re.findall(r"^  \S.* = (\S+?)\(", result.stdout, re.M))


def placed_operators(path, *flags):
    """The operator and the device of each step."""
    result = run("ragtime-server", "--check", "--device=opencl", *flags, path)
    assert result.returncode == 0, result.stderr
    return re.findall(r"^  \S.* = (\S+?)\(.*\n.*; on (\w+)$", result.stdout, re.M)


def assert_device_agrees_with_cpu(path, sequences, precision, share):
    """For a classifier, all of which but its first Transpose must be on the device."""
    steps = placed_operators(path, f"--precision={precision}")
    assert [step for step in steps if step[1] == "cpu"] == [("Transpose", "cpu")]
    copies = [op for op, _ in steps if op.endswith("load")]
    assert copies == ["ragtime.Upload", "ragtime.Download"]
    flags = "--set=device.device=opencl", f"--set=device.precision={precision}"
    with (
        LocalServer(f"cpu={path}", f"device={path}", *flags, *ample_budgets(["device"])) as server,
        Client(server.grpc) as client,
    ):
        (expected,) = client.predict("cpu", sequences).values()
        (together,) = predict_in_company(client, "device", sequences).values()
        (alone,) = client.predict("device", sequences[-1:]).values()
    assert_near(together.values, expected.values, share)
    assert_same_bits(alone.values[0], together.values[-1])


def assert_fused_bert(path, layers):
    steps = planned_operators(path)
    assert steps["ragtime.Attention"] == layers
    assert steps["LayerNormalization"] == 2 * layers + 1
    assert steps["ragtime.Linear"] >= 6 * layers
    assert not steps.keys() & {"MatMul", "Gemm", "Softmax", "Erf", "Gelu", "Transpose", "Pow"}
