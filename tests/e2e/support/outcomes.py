"""Calls to a server that may lack room for them, and the names of the ways in which they end."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import grpc
from ragtime_client import _messages as pb
from ragtime_client._requests import encode_request

SERVED, BUSY, TOO_LARGE = "served", "refused as busy", "refused as too large"
LOST = 300  # Seconds after which a reply counts as lost.


def outcome(code, details):
    """One of the three names above, or else the error itself."""
    if code == "OK":
        return SERVED
    if code == "RESOURCE_EXHAUSTED":
        if "the server is full" in details or "the server is busy" in details:
            return BUSY
        if "too large" in details or "larger than max" in details:
            return TOO_LARGE
    return f"failed with {code}: {details}"


def summary(outcomes):
    return ", ".join(f"{count:,} {name}" for name, count in Counter(outcomes).most_common())


def encoded(model, sequences):
    return encode_request(model, "", 0, sequences, []).SerializeToString()


def own_channel(address, *options):
    """gRPC's channels to one address would otherwise share a connection."""
    own = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
    return grpc.insecure_channel(address, [*own, *options])


def send(channel, message):
    return channel.unary_unary("/ragtime.v1.Inference/Predict").future(message, timeout=LOST)


def outcome_of(call):
    return outcome(call.code().name, call.details())


LIGHT = encoded("double", [[1.0] * 8])


def is_light_answer(reply):
    return pb.PredictResponse.FromString(bytes(reply)).outputs[0].data == b"\0\0\0\x40" * 8


def light_call(channel):
    """Sends eight values to the model "double", and returns the outcome."""
    call = send(channel, LIGHT)
    assert call.exception() or is_light_answer(call.result())
    return outcome_of(call)


@dataclass
class LightCalls:
    outcomes: list = field(default_factory=list)
    seconds: list = field(default_factory=list)

    @property
    def all_served(self):
        return set(self.outcomes) == {SERVED}

    def __str__(self):
        return f"light calls: {summary(self.outcomes)}, the slowest in {max(self.seconds):.2f} s"


@contextmanager
def light_client(server):
    """Until the block ends, makes a light call every 20 ms on a connection of its own."""
    calls, done = LightCalls(), threading.Event()

    def keep_calling():
        while not calls.outcomes or not done.wait(0.02):
            start = time.monotonic()
            calls.outcomes.append(light_call(channel))
            calls.seconds.append(time.monotonic() - start)

    with own_channel(server.grpc) as channel, ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_calling)
        try:
            yield calls
        finally:
            done.set()
        running.result()
