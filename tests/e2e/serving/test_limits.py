"""Limits, priorities and deadlines."""

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import refusal, triton_inputs
from tests.e2e.support.load import eventually, metric, start_predict


@pytest.mark.parametrize(
    ("flag", "model", "fits", "too_much", "words"),
    [
        ("--max-request-bytes=1KiB", "double", [[1] * 900], [[1] * 1100], "1024"),
        ("--max-reply-bytes=1kB", "double", [[1] * 190], [[1] * 210], "limit of 1000"),
        ("--max-sequences=3", "double", [[1]] * 3, [[1]] * 4, "4 sequences"),
        ("--max-request-memory=1MB", "expander", [[300, 300]], [[600, 600]], "1000000"),
        ("--max-request-memory=1MB", "double", [[]] * 1000, [[]] * 10_000, "decoding the message"),
    ],
)
def test_limit_on_one_request(model_folder, flag, model, fits, too_much, words):
    with LocalServer(model_folder / f"{model}.onnx", flag) as server, Client(server.grpc) as client:
        with refusal("RESOURCE_EXHAUSTED", words):
            client.predict(model, too_much)
        assert len(client.predict(model, fits)["y"].values) == len(fits)


def test_defaults_take_256_megabytes_each_way(client):
    sequence = np.ones(256 << 20, np.uint8)
    output = client.predict("double_bytes", [sequence], mask=False)["y"].values
    assert output.shape == (1, sequence.size)
    assert output.min() == output.max() == 2


def test_full_server_refuses_and_recovers(blockable):
    with (
        LocalServer(*blockable, "--max-queued-requests=1") as server,
        Client(server.grpc) as client,
    ):
        with blocked(server):
            with refusal("RESOURCE_EXHAUSTED", "the server is full", "1 requests"):
                client.predict("blockable", [[1]])
            assert client.ready()
        eventually(lambda: metric(server, "ragtime_queued_requests") == 0)
        assert client.predict("blockable", [[1]])["y"].values.shape == (1, 1)


def test_small_requests_are_refused_once_they_hold_their_bytes(blockable):
    with (
        LocalServer(*blockable, "--max-queued-bytes=1MB") as server,
        blocked(server) as channel,
    ):
        calls = [start_predict(channel, "blockable", [[1] * 384] * 50) for _ in range(10)]
        eventually(lambda: any(call.done() for call in calls))
        refused = next(call for call in calls if call.done())
        assert refused.code().name == "RESOURCE_EXHAUSTED"
        assert "the server is full: its requests hold" in refused.details()


def test_reply_past_its_limit_is_refused_before_anything_runs(model_folder):
    with (
        LocalServer(model_folder / "reshaper.onnx", "--max-reply-bytes=10MB") as server,
        Client(server.grpc) as client,
    ):
        with refusal("RESOURCE_EXHAUSTED", "the reply would take 16000000 bytes"):
            client.predict("reshaper", [np.zeros((2000, 2), np.float32)], outputs=["square"])
        assert metric(server, "ragtime_minibatch_items_count") == 0


def test_large_requests_wait_for_the_queue_and_small_ones_pass_them(model_folder, blockable):
    large = [np.ones(500_000, np.float32)]
    with (
        LocalServer(model_folder / "double.onnx", *blockable, "--max-queued-bytes=5MB") as server,
        Client(server.grpc) as client,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        with blocked(server):
            waiting = start_predict(channel, "double", large)
            eventually(lambda: metric(server, "ragtime_memory_wanted_bytes") > 0)
            assert client.predict("double", [[1]])["y"].values.item() == 2
            assert not waiting.done()
        assert waiting.result().outputs[0].shape == [1, 500_000]


def test_priority_lets_a_request_pass(server):
    inputs = triton_inputs({"x": np.float32([[1]])})
    with (
        triton.InferenceServerClient(server.grpc) as client,
        grpc.insecure_channel(server.grpc) as own,
    ):
        with blocked(server):
            ordinary = start_predict(own, "blockable", [[1] * 384])
            eventually(lambda: metric(server, "ragtime_queued_requests") == 2)
            assert client.infer("blockable", inputs, priority=1).as_numpy("y").shape == (1, 1)
            assert not ordinary.done()
        assert ordinary.result().outputs[0].shape == [1, 384]


def test_deadline_and_cancellation_free_their_work(blockable):
    with LocalServer(*blockable) as server:
        with blocked(server) as channel:
            late = start_predict(channel, "blockable", [[1] * 384] * 100, timeout=1)
            assert late.code().name == "DEADLINE_EXCEEDED"
            eventually(lambda: metric(server, "ragtime_queued_requests") == 1)
        eventually(lambda: metric(server, "ragtime_queued_requests") == 0)
        assert metric(server, "ragtime_queue_items") == 0
        assert metric(server, "ragtime_requests_total", outcome="OK") == 0
        assert metric(server, "ragtime_requests_total", outcome="CANCELLED") >= 1
