"""Clients that are deaf, late, many or restless. tests/limits has these cases at full size."""

import socket

import pytest

from examples.local_server import LocalServer
from tests.e2e.support import crowds
from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import http_get
from tests.e2e.support.load import endpoint, eventually, metric, takes_all_descriptors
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


def new_client(server):
    with own_channel(server.grpc) as channel:
        return light_call(channel)


def test_an_unread_stream_gives_way_to_a_client_that_needs_its_memory(tmp_path, model_folder):
    head = crowds.head().save(tmp_path / "head.onnx")
    with (
        LocalServer(head, model_folder / "double.onnx", "--max-memory=512MiB") as server,
        crowds.unread_stream(server, requests=80),
        own_channel(server.grpc) as channel,
    ):
        assert new_client(server) == SERVED
        eventually(lambda: outcome_of(send(channel, encoded("head", crowds.ids(4)))) == SERVED)


def test_a_full_queue_for_one_model_leaves_room_for_another(blockable, model_folder):
    with (
        LocalServer(*blockable, model_folder / "double.onnx", "--max-queued-requests=64") as server,
        own_channel(server.grpc) as channel,
    ):
        message = encoded("blockable", [[1]])
        with blocked(server):
            waiting = [send(channel, message) for _ in range(63)]
            eventually(lambda: metric(server, "ragtime_queued_requests") == 64)
            assert outcome_of(send(channel, message)) == BUSY
            assert new_client(server) == SERVED
            assert light_call(channel) == SERVED
        assert {outcome_of(call) for call in waiting} == {SERVED}


def test_late_messages_hold_up_nobody_and_are_answered(server):
    with crowds.late_calls(server, LIGHT, 100) as finish:
        assert new_client(server) == SERVED
        assert all(call.code == "OK" and is_light_answer(call.reply) for call in finish())


@pytest.mark.parametrize(("method", "length"), [(PREDICT, 2**31), (MODEL_READY, 65_537)])
def test_an_oversized_message_is_refused_by_its_prefix(server, method, length):
    with RawConnection(server.grpc) as connection:
        call = connection.start(method)
        connection.send(call, prefix(length))
        connection.wait_until(lambda: call.code)
        assert outcome(call.code, call.details) == TOO_LARGE
        assert is_light_answer(connection.finish(connection.start(), framed(LIGHT)).reply)


@takes_all_descriptors
def test_idle_connections_make_room_for_new_ones(blockable, model_folder):
    with (
        crowds.server_with_descriptors(256, *blockable, model_folder / "double.onnx") as server,
        own_channel(server.grpc) as channel,
    ):
        with blocked(server):
            waiting = send(channel, encoded("blockable", [[1]]))
            eventually(lambda: metric(server, "ragtime_queued_requests") == 2)
            with crowds.idle_connections(server, 300) as connections:
                assert new_client(server) == SERVED
                assert http_get(server.http, "/v2/health/ready")[0] == 200
                connections[0].wait_until(lambda: connections[0].closed)
        assert outcome_of(waiting) == SERVED
        assert new_client(server) == SERVED


def test_pings_do_not_end_a_long_call(server):
    with RawConnection(server.grpc) as connection:
        with blocked(server):
            call = connection.start()
            connection.send(call, framed(encoded("blockable", [[1]])), end=True)
            for _ in range(100):
                connection.ping()
        connection.wait_until(lambda: call.code)
        assert (call.code, connection.pongs, connection.goaways) == ("OK", 100, [])


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_every_interface_means_ipv6_too(model_folder, host):
    with LocalServer(model_folder / "double.onnx", "--host=0.0.0.0") as server:
        with own_channel(
            f"{host}:{endpoint(server.grpc)[1]}", ("grpc.enable_http_proxy", 0)
        ) as channel:
            assert light_call(channel) == SERVED
        assert http_get(f"{host}:{endpoint(server.http)[1]}", "/v2/health/ready")[0] == 200
