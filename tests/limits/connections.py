"""One clumsy client or one event beside a light client, which must get its answers promptly."""

import time
from contextlib import ExitStack

from examples.local_server import LocalServer
from tests.e2e.support import crowds, models
from tests.e2e.support.blocking import blockable_arguments, blocked
from tests.e2e.support.load import eventually, metric
from tests.e2e.support.outcomes import (
    BUSY,
    LIGHT,
    SERVED,
    encoded,
    is_light_answer,
    light_call,
    light_client,
    outcome_of,
    own_channel,
    send,
    summary,
)
from tests.e2e.support.restarts import restart_in_turn

MOST_LIGHT_SECONDS = 1
MOST_HEAVY_SECONDS = 10


def is_prompt(light):
    return light.all_served and max(light.seconds) < MOST_LIGHT_SECONDS


def double(folder):
    return models.double().save(folder / "double.onnx")


def unread_stream(folder):
    """Another client's reply of 197 MB needs some of the memory that the stream would hold."""
    head = crowds.head().save(folder / "head.onnx")
    with (
        LocalServer(head, double(folder), "--max-memory=1GiB") as server,
        own_channel(server.grpc) as channel,
        light_client(server) as light,
        crowds.unread_stream(server, requests=80),
    ):
        time.sleep(3)
        message, start = encoded("head", crowds.ids(12)), time.monotonic()
        while (heavy := outcome_of(send(channel, message))) == BUSY:
            if time.monotonic() - start > MOST_HEAVY_SECONDS:
                break
            time.sleep(0.1)
        seconds, peak = time.monotonic() - start, server.memory("VmHWM")
    figure = f"{peak / 2**20:,.0f} MiB; a heavy call {heavy} in {seconds:.1f} s; {light}"
    is_served = heavy == SERVED and seconds < MOST_HEAVY_SECONDS
    return figure, peak <= 1 << 30 and is_served and is_prompt(light)


def full_queue(folder):
    with LocalServer(*blockable_arguments(folder), double(folder)) as server, ExitStack() as stack:
        channels = [stack.enter_context(own_channel(server.grpc)) for _ in range(8)]
        message = encoded("blockable", [[1]])
        with blocked(server):
            waiting = [send(channels[index % 8], message) for index in range(4095)]
            eventually(lambda: metric(server, "ragtime_queued_requests") == 4096)
            with light_client(server) as light:
                time.sleep(3)
        outcomes = [outcome_of(call) for call in waiting]
    return f"{light}; the others: {summary(outcomes)}", is_prompt(light) and set(outcomes) == {
        SERVED
    }


def late_messages(folder):
    with LocalServer(double(folder)) as server, crowds.late_calls(server, LIGHT, 100) as finish:
        with light_client(server) as light:
            time.sleep(3)
        served = sum(call.code == "OK" and is_light_answer(call.reply) for call in finish())
    return f"{light}; {served} late calls served", is_prompt(light) and served == 100


def burst_of_connections(folder):
    def new_client():
        with own_channel(server.grpc) as channel:
            return light_call(channel)

    with crowds.server_with_descriptors(1024, double(folder)) as server:
        with crowds.idle_connections(server, 1100):
            start = time.monotonic()
            during, seconds = new_client(), time.monotonic() - start
        after = new_client()
    figure = f"a new client is {during} in {seconds:.2f} s beside them, and {after} after them"
    return figure, during == after == SERVED and seconds < MOST_LIGHT_SECONDS


def rolling_restarts(folder):
    outcomes = restart_in_turn(double(folder), restarts=20)
    return summary(outcomes), outcomes.keys() == {SERVED}


def pings(folder):
    options = [
        ("grpc.keepalive_time_ms", 1000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_time_between_pings_ms", 1000),
    ]
    with (
        LocalServer(*blockable_arguments(folder)) as server,
        own_channel(server.grpc, *options) as channel,
    ):
        with blocked(server):
            call = send(channel, encoded("blockable", [[1]]))
            time.sleep(8)
        result = outcome_of(call)
    return result, result == SERVED


CASES = {
    "A stream that reads none of its 80 replies of 16 MB": unread_stream,
    "4,096 requests that wait for another model": full_queue,
    "100 calls whose messages are 3 s late": late_messages,
    "1,100 connections, with 1,024 descriptors": burst_of_connections,
    "tritonclient through 20 rolling restarts": rolling_restarts,
    "A call of 8 s, whose client pings each second": pings,
}


def measure(folder):
    """Yields each case's name, what was measured, and whether that is within its bounds."""
    for name, case in CASES.items():
        yield name, *case(folder)
