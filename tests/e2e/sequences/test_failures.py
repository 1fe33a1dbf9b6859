"""A chunk that fails, is cancelled or loses its reply changes nothing."""

import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from ragtime_client import Client, Prediction, RagtimeError

from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import joined, send, start_sending
from tests.e2e.sequences.models import recording, total
from tests.e2e.support.blocking import BLOCKER_VALUE, blockable_model, sleep_plugin
from tests.e2e.support.calls import assert_same_bits, refusal
from tests.e2e.support.load import eventually, metric


def test_a_chunk_that_fails_in_the_model(client):
    with client.sequence("lookup") as sequence:
        assert sequence.send([0, 1])["y"].values.tolist() == [[1, 11]]
        with refusal("INVALID_ARGUMENT", "index 3"):
            sequence.send([2, 3], end=True)
        assert sequence.send([2])["y"].values.tolist() == [[111]]


def test_a_start_that_fails_opens_nothing_and_replaces_nothing(client):
    with refusal("INVALID_ARGUMENT"):
        send(client, "lookup", "failed", [9], start=True)
    with refusal("INVALID_ARGUMENT", "is not open"):
        send(client, "lookup", "failed", [0])
    send(client, "lookup", "failed", [1], start=True)
    with refusal("INVALID_ARGUMENT"):
        send(client, "lookup", "failed", [9], start=True)
    assert total(send(client, "lookup", "failed", [0], end=True)) == 11


def test_a_chunk_whose_reply_is_too_large(stateful):
    with LocalServer(*stateful, "--max-reply-bytes=1000") as server, Client(server.grpc) as client:
        sequence = client.sequence("history")
        sequence.send([1])
        with refusal("RESOURCE_EXHAUSTED"):
            sequence.send(np.ones(300, np.float32))
        assert sequence.send([2])["all"].values.tolist() == [[1, 2]]


@pytest.fixture
def slow_server(tmp_path, model_folder):
    """Its model sums its chunks, and takes hours over one that holds BLOCKER_VALUE."""
    g = blockable_model()
    after = g.Add(g.input("before", "float32", ["batch", 1]), g.ReduceSum("y", [1]))
    g.output("after", after).output("total", after).save(tmp_path / "m.onnx")
    flags = sleep_plugin(), "--set=m.state:before=after", "--max-queued-requests=128"
    with LocalServer(tmp_path / "m.onnx", model_folder / "double.onnx", *flags) as server:
        yield server


def test_cancelled_chunks_that_run_or_wait_leave_the_state(slow_server):
    def queued(count):
        eventually(lambda: metric(slow_server, "ragtime_queued_requests") == count)

    with Client(slow_server.grpc) as client, grpc.insecure_channel(slow_server.grpc) as channel:
        send(client, "m", "a", [1], start=True)
        running = start_sending(channel, "m", "a", [BLOCKER_VALUE] * 384)
        queued(1)
        waiting = []
        for value in (10, 100, 1000):
            waiting.append(start_sending(channel, "m", "a", [value]))
            queued(1 + len(waiting))
        with refusal("DEADLINE_EXCEEDED"):
            send(client, "m", "a", [5], end=True, timeout=0.2)
        waiting.pop(1).cancel()
        queued(3)
        assert not any(each.done() for each in waiting)
        running.cancel()
        totals = [Prediction(each.result())["total"].values.item() for each in waiting]
        assert totals == [11, 1011]


def test_a_long_line_for_one_sequence_shuts_no_other_model_out(slow_server):
    with Client(slow_server.grpc) as client, grpc.insecure_channel(slow_server.grpc) as channel:
        running = start_sending(channel, "m", "a", [BLOCKER_VALUE] * 384, start=True)
        eventually(lambda: metric(slow_server, "ragtime_queued_requests") == 1)
        line = [start_sending(channel, "m", "a", [1]) for _ in range(300)]
        assert line[-1].code().name == "RESOURCE_EXHAUSTED"
        assert client.predict("double", [[1]], timeout=60)["y"].values == 2
        running.cancel()
        assert {each.code().name for each in line} == {"INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"}


def test_a_numbered_chunk_can_be_repeated_but_not_skipped(client):
    assert total(send(client, "total", "counted", [1], start=True, number=1)) == 1
    for value in (10, 10, 20):
        assert total(send(client, "total", "counted", [value], number=2)) == 1 + value
    with refusal("FAILED_PRECONDITION", "is at chunk 3, but this is chunk 4", "missing"):
        send(client, "total", "counted", [1], number=4)
    assert total(send(client, "total", "counted", [100], number=3)) == 121
    with refusal("FAILED_PRECONDITION", "can no longer be repeated"):
        send(client, "total", "counted", [1], number=2)
    for _ in range(2):
        assert total(send(client, "total", "counted", [1000], number=4, end=True)) == 1121
    with refusal("INVALID_ARGUMENT", "is not open"):
        send(client, "total", "counted", [1], number=5)


def test_sequences_keep_their_bits_through_random_deadlines(client):
    """Some deadlines pass after the server has committed the chunk."""

    def stream(seed):
        chance, x, answers, misses = random.Random(seed), recording(300, seed), [], 0
        with client.sequence("tagger") as sequence:
            while len(answers) < 100:
                chunk = x[3 * len(answers) :][:3]
                try:
                    answers.append(sequence.send(chunk, timeout=10 ** chance.uniform(-4, -0.5)))
                except RagtimeError as error:
                    assert error.code.name in ("DEADLINE_EXCEEDED", "CANCELLED")
                    misses += 1
        whole = client.predict("tagger", [x])["y"].values[0]
        assert_same_bits(joined([*answers, sequence.close()])["y"], whole)
        return misses

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(stream, range(8))) > 0
