"""Heavy traffic to a server whose only limit is --max-memory=1GiB.

Each case gets a server of its own. Its peak resident size must stay within the limit, the traffic
must end in the ways that the case allows, and a light client beside it must get all its answers.
"""

import gzip
import json
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from ragtime_client import _messages as pb
from tritonclient.grpc import service_pb2

from bench.models.vision import Recogniser
from examples import minilm
from examples.local_server import LocalServer
from tests.e2e.support import crowds, models
from tests.e2e.support.calls import post
from tests.e2e.support.graphs import Graph
from tests.e2e.support.load import bench, connect, eventually, metric
from tests.e2e.support.outcomes import (
    BUSY,
    SERVED,
    TOO_LARGE,
    encoded,
    outcome,
    outcome_of,
    own_channel,
    send,
    summary,
)
from tests.e2e.support.raw_grpc import MODEL_READY, PREDICT, RawConnection, framed, prefix
from tests.e2e.text import folders

LIMIT = 1 << 30
MB = 1_000_000


def relu():
    g = Graph()
    return g.output("y", g.Relu(g.input("x", "float32", models.TOKENS)))


def pooler():
    """Takes a transformer's three inputs, of which the server fills in two."""
    g = Graph()
    ids, mask, types = (
        g.input(name, "int64", models.TOKENS)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    x = g.Tanh(g.Add(g.Gather(g.weights(100, 32), ids), g.Gather(g.weights(2, 32), types)))
    x = g.Mul(x, g.Unsqueeze(g.Cast(mask, to=1), [2]))
    return g.output("y", g.ReduceSum(x, [1], keepdims=0))


def saved(build):
    return lambda folder: build().save(folder / "m.onnx")


def floats(megabytes):
    return encoded("m", [np.resize(np.float32([-1, 2, 3]), megabytes * MB // 4)])


def one_byte_ids():
    sequences = [pb.Sequence(integers=each) for each in crowds.ids(2000, 500)]
    inputs = [pb.Input(name="input_ids", sequences=sequences)]
    return pb.PredictRequest(model="m", inputs=inputs).SerializeToString()


def texts(short):
    return encoded("m", [[101, 7592, 2088, 102]] * short + [[101, *[7592] * 510, 102]])


def photo(height, width):
    return encoded("m", [np.random.default_rng(0).random((3, height, width), np.float32)])


def by_grpc(server, message):
    """Each way of calling returns the outcome, and the checksum of the reply if there is one."""
    with own_channel(server.grpc) as channel:
        call = send(channel, message)
        return outcome_of(call), None if call.exception() else zlib.crc32(call.result())


def ended(call):
    return outcome(call.code, call.details), zlib.crc32(call.reply) if call.code == "OK" else None


def slowly(server, message):
    with RawConnection(server.grpc) as connection:
        call = connection.start()
        connection.send(call, prefix(len(message)))
        connection.send_slowly(call, message, bytes_per_second=3 * MB)
        return ended(connection.finish(call))


def at_once(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


def checked(results, call_alone):
    """Returns the outcomes. Each reply must be the one that the call gets on an idle server."""
    answers = {answer for _, answer in results} - {None}
    if answers:
        assert answers == {call_alone()[1]}, "an answer is wrong"
    return [name for name, _ in results]


def clients(count, make_message, call=by_grpc):
    def traffic(server):
        message = make_message()
        results = at_once(count, lambda: call(server, message))
        return checked(results, lambda: by_grpc(server, message))

    return traffic


def gzipping_clients(count, make_message, method=PREDICT):
    def traffic(server):
        message = make_message()
        data = framed(gzip.compress(message, compresslevel=1), compressed=True)

        def call():
            with RawConnection(server.grpc) as connection:
                return ended(connection.finish(connection.start(method, "gzip"), data))

        return checked(at_once(count, call), call)

    return traffic


def huge_message(server):
    with RawConnection(server.grpc) as connection:
        call = connection.start()
        connection.send(call, prefix(1200 * MB))
        return [ended(connection.finish(call, bytes(1200 * MB)))[0]]


def long_name():
    return service_pb2.ModelReadyRequest(name="a" * 300 * MB).SerializeToString()


def outcome_of_status(status):
    return {200: SERVED, 413: TOO_LARGE, 429: BUSY}.get(status, f"failed with {status}")


def chunked_posts(server):
    def upload():
        with connect(server.http) as uploader:
            uploader.sendall(b"POST /embed HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
            for _ in range(400):
                uploader.sendall(b"%x\r\n%b\r\n" % (MB, bytes(MB)))
            status = int(uploader.recv(1024).split()[1])
        return outcome_of_status(status)

    return at_once(4, upload)


def posts(count, path, make_body):
    def traffic(server):
        body = json.dumps(make_body() | {"model": "m"}, separators=(",", ":")).encode()

        def call():
            reply = post(server, path, body)
            checksum = zlib.crc32(reply.content) if reply.is_success else None
            return outcome_of_status(reply.status_code), checksum

        return checked(at_once(count, call), call)

    return traffic


def embedder(folder):
    return folders.embedder(folder / "embedder") / "model.onnx"


@dataclass
class Case:
    model: Callable  # Takes a folder, and returns the model's file.
    traffic: Callable  # Takes the server, and returns the outcomes.
    # The calls may end in these ways, and one at least in a way other than as busy.
    allowed: tuple = (SERVED, BUSY)
    flags: tuple = ()


def detector(_folder):
    return Recogniser().file().with_name("PP-OCRv6_det_small.onnx")


CASES = {
    "32 requests of 7 KB, with replies of 115 MB": Case(
        saved(crowds.head), clients(32, lambda: encoded("m", crowds.ids(7)))
    ),
    "85 requests of a million one-byte ids, which become 24 MB": Case(
        saved(pooler), clients(85, one_byte_ids)
    ),
    "One message of 1.2 GB": Case(saved(relu), huge_message, (TOO_LARGE,)),
    "64 clients that each send 30 MB at 3 MB/s": Case(
        saved(relu), clients(64, lambda: floats(30), slowly)
    ),
    "Four gzipped messages of 300 MB to ModelReady": Case(
        saved(relu), gzipping_clients(4, long_name, MODEL_READY), (TOO_LARGE,)
    ),
    "32 gzipped requests of 50 MB": Case(saved(relu), gzipping_clients(32, lambda: floats(50))),
    "Four chunked POSTs of 400 MB": Case(saved(relu), chunked_posts, (TOO_LARGE, BUSY)),
    "16 JSON requests of a million numbers": Case(
        saved(relu), posts(16, "/ragtime/v1/predict", lambda: {"inputs": [[1] * 1000] * 1000})
    ),
    "16 texts of a million tokens to /tokenize, with replies of 60 MB": Case(
        embedder, posts(16, "/tokenize", lambda: {"inputs": "." * MB})
    ),
    "16 requests of 60,000 texts to /embed": Case(
        embedder, posts(16, "/embed", lambda: {"inputs": ["a"] * 60_000})
    ),
    "MiniLM: 600 short texts and one of 512 tokens": Case(
        lambda _: minilm.fetch_model(), clients(1, lambda: texts(600))
    ),
    "One message of 480 MB to a Relu": Case(
        saved(relu), clients(1, lambda: floats(480)), (SERVED, TOO_LARGE)
    ),
    "Eight 8-megapixel photos to PP-OCR's detector, on 8 threads": Case(
        detector, clients(8, lambda: photo(2464, 3264)), (SERVED, BUSY, TOO_LARGE), ("--threads=8",)
    ),
    "Eight 2-megapixel photos to it": Case(
        detector, clients(8, lambda: photo(1216, 1632)), flags=("--threads=8",)
    ),
}


def run(case, folder):
    served = f"m={case.model(folder)}", models.double().save(folder / "double.onnx")
    with LocalServer(*served, "--max-memory=1GiB", *case.flags) as server:
        # This client has its own process, since Python's threads wait while one copies a reply.
        with bench("double", "--server", server.grpc, "--length=8", "--rate=50") as light:
            eventually(lambda: metric(server, "ragtime_requests_total", model="double") > 1)
            outcomes = case.traffic(server)
        peak = server.memory("VmHWM")
    went_well = set(outcomes) <= set(case.allowed) and set(outcomes) != {BUSY}
    refused = sum(light["failed"].values())
    figure = (
        f"{peak / 2**20:,.0f} MiB; {summary(outcomes)}; "
        f"light calls: {light['succeeded']:,} served, {refused:,} refused, "
        f"p99 {light['latency_ms']['p99']:,.0f} ms"
    )
    return figure, peak <= LIMIT and went_well and refused == 0


def measure(folder):
    """Yields each case's name, what was measured, and whether that is within its bounds."""
    for name, case in CASES.items():
        yield name, *run(case, folder)
