"""The HTTP port: its probes, its limits, and clients that are slow or wrong."""

import http.client
import json
import resource
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from examples.local_server import LocalServer
from tests.e2e.support.calls import http_get
from tests.e2e.support.load import connect, half_sent_requests, takes_all_descriptors

LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: a\r\n"
CHUNKED = LIVE + b"Transfer-Encoding: chunked\r\n"


def descriptors(server):
    return [int(each.name) for each in Path(f"/proc/{server.process.pid}/fd").iterdir()]


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("/v2", 200, {"name": "ragtime"}),
        ("/v2/health/live", 200, {"live": True}),
        ("/v2/health/ready", 200, {"ready": True}),
        ("/v2/models/double/ready", 200, {"name": "double", "ready": True}),
        ("/v2/models/double/versions/1/ready", 200, {"ready": True}),
        ("/v2/models/double/versions/2/ready", 404, {"ready": False}),
        ("/v2/models/%22%0A%FF/ready", 404, {"name": '"\n\ufffd'}),
        ("/v2/models/a+b%20c/ready?verbose=1", 404, {"name": "a+b c"}),
        ("/v2/models/%64ouble/ready", 200, {"ready": True}),
        ("/v3", 404, {"error": 'this port has no route "/v3"'}),
        (
            "/v2/models/double",
            200,
            {"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, -1]}]},
        ),
        ("/v2/models/double/versions/1", 200, {"versions": ["1"]}),
        ("/v2/models/double/versions/2", 404, {}),
    ],
)
def test_http_route(server, path, status, body):
    found, text = http_get(server.http, path)
    assert found == status
    assert {key: json.loads(text)[key] for key in body} == body


def test_probe_does_not_queue_behind_silent_connections(server):
    with ExitStack() as stack:
        first = stack.enter_context(connect(server.http))
        for _ in range(12):
            stack.enter_context(connect(server.http))
            assert http_get(server.http, "/v2/health/live")[0] == 200
        first.sendall(b"GET /v2/health/live HTTP/1.1\r\n\r\n")  # It was not timed out to make room.
        assert first.recv(12) == b"HTTP/1.1 200"


def test_one_connection_serves_many_requests(server):
    with closing(http.client.HTTPConnection(server.http, timeout=30)) as connection:
        connection.connect()
        first_socket = connection.sock
        for method, status, body in [
            ("GET", 200, b'{"live":true}'),
            ("HEAD", 200, b""),
            ("POST", 405, b"takes only GET and HEAD"),
            ("GET", 200, b'{"live":true}'),
        ]:
            connection.request(method, "/v2/health/live")
            reply = connection.getresponse()
            assert (reply.status, body in reply.read()) == (status, True)
            assert reply.getheader("Allow") == ("GET, HEAD" if status == 405 else None)
        assert connection.sock is first_socket


@pytest.mark.parametrize("last", [LIVE + b"Connection: close\r\n", LIVE.replace(b"1.1", b"1.0")])
def test_pipelined_requests_are_answered_until_one_closes(server, last):
    with connect(server.http) as connection:
        connection.sendall(LIVE + b"\r\n" + last + b"\r\n" + LIVE + b"\r\n")
        assert read_to_end(connection).count(b'{"live":true}') == 2


@pytest.mark.parametrize(
    ("request_bytes", "status", "words"),
    [
        (LIVE + b"A: b\r\n" * 5000 + b"\r\n", 431, "over 16384 bytes"),
        (b"GET /" + b"a" * 100_000, 431, "over 16384 bytes"),
        (LIVE + b"Content-Length: 3000000\r\n\r\n" + bytes(3_000_000), 413, "up to 16384 bytes"),
        (LIVE + b"Content-Length: 20000\r\nExpect: 100-continue\r\n\r\n", 413, "a body of"),
        (CHUNKED + b"\r\n8000\r\n" + bytes(0x8000), 413, "a body of"),
        (CHUNKED + b"\r\nxyz\r\n", 400, "chunk"),
        (CHUNKED + b"\r\n1;" + b"a" * 40_000, 400, "over 16384 bytes"),
        (CHUNKED + b"Content-Length: 5\r\n\r\n0\r\n\r\n", 400, "Content-Length"),
        (LIVE + b"Transfer-Encoding: chunked, gzip\r\n\r\n", 400, "Transfer-Encoding"),
        (b"\x16\3\1", 400, "does not have TLS"),
        (LIVE + b"Content-Length: -1\r\n\r\n", 400, "Content-Length"),
        (b"hello\r\n\r\n", 400, "not HTTP/1.1"),
        (b"GET /%zz HTTP/1.0\r\n\r\n", 400, "percent-encode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal_names_its_cause(server, request_bytes, status, words):
    with connect(server.http) as connection:
        connection.sendall(request_bytes)
        header, _, body = read_to_end(connection).partition(b"\r\n\r\n")
    assert int(header.split()[1]) == status
    assert words in json.loads(body)["error"]


def test_a_request_that_keeps_trickling_in_is_cut_off(server):
    with connect(server.http) as connection:
        connection.sendall(LIVE)
        connection.settimeout(0.5)
        with suppress(ConnectionError):
            for _ in range(240):
                connection.sendall(b"A: b\r\n")
                with suppress(TimeoutError):
                    assert connection.recv(1) == b""
                    return
            pytest.fail("the connection is still open")


def test_slow_clients_cannot_keep_out_probes_or_hold_up_the_exit(model_folder):
    with ExitStack() as outlives_the_server, LocalServer(model_folder / "double.onnx") as server:
        outlives_the_server.enter_context(half_sent_requests(server.http, 3000))
        assert http_get(server.http, "/v2/health/ready")[0] == 200
        assert len(descriptors(server)) < 1100


@takes_all_descriptors
def test_the_port_comes_back_after_the_descriptors_ran_out(model_folder):
    with LocalServer(model_folder / "double.onnx") as server:
        pid = server.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        in_use = max(descriptors(server)) + 1
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (in_use + 5, limits[1]))
        with half_sent_requests(server.http, 50):
            assert http_get(server.http, "/v2/health/ready")[0] == 200
