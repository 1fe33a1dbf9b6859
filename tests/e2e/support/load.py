"""Putting a server under load, and watching it without relying on timing."""

import json
import re
import subprocess
import time
from contextlib import contextmanager

import grpc
from ragtime_client import _messages as pb

from examples.local_server import BIN
from tests.e2e.support.calls import http_get


def eventually(check, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return result


def metric(server, name, **labels):
    """The sum of the series that have these labels."""
    series = re.findall(
        rf"^{name}(\{{.*\}})? (\S+)$", http_get(server.metrics, "/metrics")[1], re.M
    )
    assert series, f"there is no metric {name}"
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    return sum(float(value) for found, value in series if all(each in found for each in wanted))


def start_predict(channel, model, sequences, timeout=None, **fields):
    inputs = [pb.Input(sequences=[pb.Sequence(floats=each) for each in sequences])]
    call = channel.unary_unary("/ragtime.v1.Inference/Predict", None, pb.PredictResponse.FromString)
    request = pb.PredictRequest(model=model, inputs=inputs, **fields)
    return call.future(request.SerializeToString(), timeout=timeout)


@contextmanager
def blocked(server, model="slow"):
    """Keeps all requests for a models.slow waiting, behind minutes of urgent work."""
    with grpc.insecure_channel(server.grpc) as channel:
        call = start_predict(channel, model, [[0] * 384] * 5000, priority=1)
        eventually(lambda: metric(server, "ragtime_queue_items", model=model) > 0)
        try:
            yield channel
        finally:
            call.cancel()


@contextmanager
def bench(*arguments):
    """Runs `ragtime bench` until the block ends. The result is in the dictionary then."""
    command = [BIN / "ragtime", "bench", "--json", "--seconds=600", *map(str, arguments)]
    result = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield result
        finally:
            process.terminate()
            printed, complaint = process.communicate(timeout=60)
        assert process.returncode == 0, complaint
    result.update(json.loads(printed))
