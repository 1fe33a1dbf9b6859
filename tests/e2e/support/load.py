"""Putting a server under load, and watching it without relying on timing."""

import json
import re
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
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


takes_all_descriptors = pytest.mark.skipif(
    BIN.parent.name == "asan",
    reason="UBSan opens a pipe to check an object's type, and reports a fault if it cannot",
)


def endpoint(address):
    host, port = address.split(":")
    return host, int(port)


def connect(address):
    return socket.create_connection(endpoint(address), timeout=60)


@contextmanager
def half_sent_requests(address, count):
    """Yields this many connections, each of which has sent the start of an HTTP request."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        connections = []
        for _ in range(count):
            connections.append(stack.enter_context(connect(address)))
            with suppress(ConnectionError):  # The server may have closed it to make room.
                connections[-1].sendall(b"GET /v2/health/live HTTP/1.1\r\n")
        yield connections
