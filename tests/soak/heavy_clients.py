"""The clients of a soak that compete for memory and connections. See clients.py for the form."""

import gzip
import time
import zlib

import numpy as np
from ragtime_client import _messages as pb

from tests.e2e.support import crowds
from tests.e2e.support.outcomes import (
    BUSY,
    LIGHT,
    SERVED,
    TOO_LARGE,
    encoded,
    is_light_answer,
    light_call,
    outcome,
    outcome_of,
    own_channel,
    send,
)
from tests.e2e.support.raw_grpc import MODEL_READY, PREDICT, RawConnection, framed, prefix

MB = 1_000_000


def greedy(scene, random):
    """Asks for up to 1 GB of replies at once."""
    message, checksum = scene.heavy[random.integers(len(scene.heavy))]
    with own_channel(scene.server.grpc) as channel:
        calls = [send(channel, message) for _ in range(random.integers(1, 17))]
        outcomes = set(map(outcome_of, calls))
        assert outcomes <= {SERVED, BUSY}, outcomes
        assert all(call.exception() or zlib.crc32(call.result()) == checksum for call in calls)
    time.sleep(random.uniform(0, 2))
    return "partly refused as busy" if BUSY in outcomes else SERVED


def large_input(random):
    return np.resize(random.random(1000, np.float32), random.integers(5 * MB))


def judge_doubling(call, x):
    result = outcome(call.code, call.details)
    assert result in (SERVED, BUSY), result
    if result == SERVED:
        assert pb.PredictResponse.FromString(bytes(call.reply)).outputs[0].data == (x + x).tobytes()
    return result


def slow(scene, random):
    """Sends up to 20 MB at 10 MB/s."""
    x = large_input(random)
    with RawConnection(scene.server.grpc) as connection:
        call = connection.start()
        connection.send_slowly(call, framed(encoded("double", [x])), bytes_per_second=10 * MB)
        return judge_doubling(connection.finish(call), x)


def compressing(scene, random):
    x = large_input(random)
    encoding, library = [("gzip", gzip), ("deflate", zlib)][random.integers(2)]
    data = framed(library.compress(encoded("double", [x]), 1), compressed=True)
    time.sleep(0.5)
    with RawConnection(scene.server.grpc) as connection:
        return judge_doubling(connection.finish(connection.start(PREDICT, encoding), data), x)


def late(scene, random):
    """The server cancels a call that stalls for long, if others lack memory."""
    delay = random.uniform(0, 4)
    with crowds.late_calls(scene.server, LIGHT, random.integers(1, 100)) as finish:
        time.sleep(delay)
        calls = finish()
    outcomes = {outcome(call.code, call.details) for call in calls}
    assert outcomes <= {SERVED, BUSY}, outcomes
    assert all(is_light_answer(call.reply) for call in calls if call.code == "OK")
    return "partly refused as busy" if BUSY in outcomes else SERVED


def hoarding(scene, random):
    """Asks for large replies on a stream, and reads none."""
    with crowds.unread_stream(scene.server, requests=random.integers(1, 40)):
        time.sleep(random.uniform(0, 4))
    time.sleep(random.uniform(0, 4))
    return "left"


def oversized(scene, random):
    """Its message is too large as it is, or only once it is inflated."""
    method, encoding, data = [
        (PREDICT, "identity", prefix(2**31) + bytes(MB)),
        (MODEL_READY, "identity", framed(bytes(MB))),
        (MODEL_READY, "gzip", framed(gzip.compress(bytes(MB)), compressed=True)),
    ][random.integers(3)]
    with RawConnection(scene.server.grpc) as connection:
        call = connection.finish(connection.start(method, encoding), data)
    assert outcome(call.code, call.details) == TOO_LARGE, call
    time.sleep(0.2)
    return TOO_LARGE


def swarming(scene, random):
    with (
        crowds.idle_connections(scene.server, random.integers(1, 500)),
        own_channel(scene.server.grpc) as channel,
    ):
        assert light_call(channel) == SERVED
    time.sleep(2)
    return "outlasted"
