"""Requests over HTTP have the limits, deadlines, priorities and metrics of those over gRPC."""

import gzip
import http.client
import json
import signal
from contextlib import ExitStack, closing

import pytest

from examples.local_server import LocalServer
from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import http_get, post
from tests.e2e.support.load import connect, eventually, metric

PREDICT = "/ragtime/v1/predict"
DOUBLE = {"model": "double", "inputs": [[21]]}
BLOCKABLE = {"model": "blockable", "inputs": [[1]]}


def start(server, body):
    """Returns a connection whose reply has not been read."""
    connection = http.client.HTTPConnection(server.http, timeout=60)
    connection.request("POST", PREDICT, json.dumps(body))
    return connection


def head(*fields):
    return "\r\n".join([f"POST {PREDICT} HTTP/1.1", *fields, "", ""]).encode()


def await_requests(server, count):
    eventually(lambda: metric(server, "ragtime_queued_requests") == count)


def counted(server, outcome, model="blockable"):
    return metric(server, "ragtime_requests_total", model=model, outcome=outcome)


def test_a_deadline_ends_the_wait_and_a_priority_passes_it(server):
    with blocked(server):
        before = counted(server, "DEADLINE_EXCEEDED"), counted(server, "OK")
        assert post(server, PREDICT, BLOCKABLE, {"Ragtime-Timeout": "0.05"}).status_code == 504
        assert post(server, PREDICT, BLOCKABLE, {"Ragtime-Priority": "1"}).status_code == 200
        assert (counted(server, "DEADLINE_EXCEEDED"), counted(server, "OK")) == (
            before[0] + 1,
            before[1] + 1,
        )


@pytest.mark.parametrize(
    "header",
    [
        "Ragtime-Timeout: 0",
        "Ragtime-Timeout: nan",
        "Ragtime-Priority: -1",
        "Content-Encoding: br",
        "Inference-Header-Content-Length: 99",
    ],
)
def test_a_wrong_header_is_named(server, header):
    name, value = header.split(": ")
    reply = post(server, PREDICT, DOUBLE, {name: value})
    assert (reply.status_code, name in reply.text) == (400, True)


def test_a_hang_up_cancels_the_request(server):
    with blocked(server):
        with closing(start(server, BLOCKABLE)):
            await_requests(server, 2)
        await_requests(server, 1)
        assert counted(server, "CANCELLED") >= 1


def test_a_full_queue_says_to_try_again(blockable):
    with (
        LocalServer(*blockable, "--max-queued-requests=2") as server,
        blocked(server),
        closing(start(server, BLOCKABLE)),
    ):
        await_requests(server, 2)
        reply = post(server, PREDICT, BLOCKABLE)
        assert (reply.status_code, "full" in reply.text) == (429, True)


def test_waiting_requests_leave_connections_for_probes(blockable):
    with (
        LocalServer(*blockable, "--max-memory=256MiB", "--threads=2") as server,
        blocked(server),
        ExitStack() as stack,
    ):
        for _ in range(150):
            last = stack.enter_context(closing(start(server, BLOCKABLE)))
        assert last.getresponse().status == 429
        assert http_get(server.http, "/v2/health/live")[0] == 200


@pytest.fixture(scope="module")
def limited(model_folder, text_folder):
    flags = "--max-request-bytes=100KB", "--max-sequences=3", "--max-reply-bytes=1KB"
    with LocalServer(model_folder / "double.onnx", text_folder / "embedder", *flags) as server:
        yield server


@pytest.mark.parametrize(
    ("path", "body", "headers", "words"),
    [
        (PREDICT, bytes(3_000_000), {}, "larger than max"),
        (PREDICT, gzip.compress(bytes(3_000_000)), {"Content-Encoding": "gzip"}, "once inflated"),
        (PREDICT, iter([b" " * 30_000] * 100), {}, "larger than max"),
        (PREDICT, DOUBLE | {"inputs": [[1] * 300]}, {}, "the reply would take"),
        ("/embed", {"inputs": ["a"] * 4}, {}, "4 sequences"),
    ],
    ids=["length", "inflated", "chunks", "reply", "texts"],
)
def test_limits(limited, path, body, headers, words):
    reply = post(limited, path, body, headers)
    assert (reply.status_code, words in reply.text) == (413, True), reply.text
    await_requests(limited, 0)


@pytest.mark.parametrize("size", [1, 1000, 1_000_000])
def test_a_body_may_come_in_chunks(server, size):
    body = json.dumps(DOUBLE).encode() + b" " * (3 * size)
    chunks = (body[i : i + size] for i in range(0, len(body), size))
    assert post(server, PREDICT, chunks).json()["outputs"]["y"]["values"] == [[42]]


def test_a_client_that_asks_first_is_told_to_go_on_or_refused(limited):
    body = json.dumps(DOUBLE).encode()
    with connect(limited.http) as connection:
        connection.sendall(head(f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert b"[[42.0]]" in connection.recv(10_000)
        connection.sendall(head("Content-Length: 200000", "Expect: 100-continue"))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_pipelined_inferences_are_answered_in_order(server):
    bodies = [json.dumps(DOUBLE | {"inputs": [[i]]}).encode() for i in range(600)]
    with connect(server.http) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"".join(head(f"Content-Length: {len(each)}") + each for each in bodies))
        for i in range(600):
            assert stream.readline() == b"HTTP/1.1 200 OK\r\n"
            size = int(http.client.parse_headers(stream)["Content-Length"])
            assert json.loads(stream.read(size))["outputs"]["y"]["values"] == [[2 * i]]


def test_a_stalled_body_gives_its_memory_back(server):
    with connect(server.http) as connection:
        connection.sendall(head("Content-Length: 50000000") + b"{")
        eventually(lambda: metric(server, "ragtime_queued_bytes") >= 100_000_000)
        assert b"stalled" in connection.recv(10_000)
        eventually(lambda: metric(server, "ragtime_queued_bytes") == 0)


def test_a_stopping_server_finishes_what_it_took_and_answers_probes(blockable):
    with LocalServer(*blockable) as server, ExitStack() as stack:
        with blocked(server):
            taken = stack.enter_context(closing(start(server, BLOCKABLE)))
            await_requests(server, 2)
            server.process.send_signal(signal.SIGINT)
            eventually(
                lambda: post(server, PREDICT, BLOCKABLE | {"priority": 1}).status_code == 503
            )
            assert http_get(server.http, "/v2/health/live")[0] == 200
        assert json.load(taken.getresponse())["outputs"]["y"]["values"] == [[1]]
        assert server.process.wait(30) == 0
