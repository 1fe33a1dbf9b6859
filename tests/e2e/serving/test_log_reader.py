"""A log that nobody reads stops nothing."""

import re
import signal
import subprocess

import pytest
from ragtime_client import Client

from examples.local_server import BIN
from tests.e2e.support.calls import refusal

# Each refused request logs a line. This many overflow the pipe, and then the server's own queue.
REQUESTS = 6000


@pytest.fixture
def unread(model_folder):
    """A server at the level `debug`, whose log is read only until it is ready, and its client."""
    ports = [f"--{name}-port=0" for name in ("grpc", "http", "metrics")]
    command = [BIN / "ragtime-server", model_folder / "double.onnx", "--log-level=debug", *ports]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while "info ready" not in log and process.poll() is None:
                log += process.stderr.readline()
            with Client(re.search(r"gRPC on (\S+),", log)[1]) as client:
                yield process, client
        finally:
            process.kill()


def call_many_times(client, count):
    for _ in range(count):
        with refusal("NOT_FOUND"):
            client.predict("absent" * 15, [[1]], timeout=60)
    assert client.predict("double", [[1]], timeout=60)["y"].values.tolist() == [[2]]
    assert client.ready()


def test_the_server_serves_on_and_later_counts_the_lost_lines(unread):
    process, client = unread
    call_many_times(client, REQUESTS)
    process.send_signal(signal.SIGINT)
    log = process.stderr.read()
    assert process.wait(60) == 0
    dropped = sum(map(int, re.findall(r"warning (\d+) lines of the log were dropped", log)))
    assert dropped > 0
    assert log.count(" debug NOT_FOUND") + dropped in range(REQUESTS, REQUESTS + 5)


def test_the_server_exits_although_its_log_is_stalled(unread):
    process, client = unread
    call_many_times(client, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0


def test_the_server_outlives_its_logs_reader(unread):
    process, client = unread
    process.stderr.close()
    call_many_times(client, 20)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
