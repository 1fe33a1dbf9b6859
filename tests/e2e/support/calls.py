"""Ways to call Ragtime and its reference, and to judge their answers."""

import re
import subprocess
import urllib.error
import urllib.request
from collections import Counter
from contextlib import contextmanager

import httpx
import numpy as np
import onnxruntime
import pytest
import tritonclient.grpc as triton
from ragtime_client import RagtimeError
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from examples.local_server import BIN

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
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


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


def post(server, path, body, headers=None):
    """A dictionary is sent as JSON, and anything else as it is."""
    content = {"json" if isinstance(body, dict) else "content": body}
    return httpx.post(
        f"http://{server.http}{path}",
        **content,
        headers=headers,
        timeout=60,
        trust_env=False,
        verify=False,
    )


def run(program, *arguments, **options):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def tls_flags(keys):
    return f"--tls-cert={keys}/server.pem", f"--tls-key={keys}/server.key"


def complaint(*arguments):
    """Why a model does not load."""
    result = run("ragtime-server", "--check", *arguments)
    assert result.returncode == 1
    return result.stderr


def planned_operators(path, *flags):
    """How many steps of each kind a model's plan has."""
    result = run("ragtime-server", "--check", *flags, path)
    assert result.returncode == 0, result.stderr
    return Counter(re.findall(r"^  \S.* = (\S+?)\(", result.stdout, re.M))


def placed_operators(path, *flags):
    """The operator and the device of each step."""
    result = run("ragtime-server", "--check", "--device=opencl", *flags, path)
    assert result.returncode == 0, result.stderr
    return re.findall(r"^  \S.* = (\S+?)\(.*\n.*; on (\w+)$", result.stdout, re.M)


def assert_fused_bert(path, layers):
    steps = planned_operators(path)
    assert steps["ragtime.Attention"] == layers
    assert steps["LayerNormalization"] == 2 * layers + 1
    assert steps["ragtime.Linear"] >= 6 * layers
    assert not steps.keys() & {"MatMul", "Gemm", "Softmax", "Erf", "Gelu", "Transpose", "Pow"}
