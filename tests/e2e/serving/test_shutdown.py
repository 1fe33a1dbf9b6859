"""Stopping, and restarting replicas in turn."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import http_get
from tests.e2e.support.dns import name_server
from tests.e2e.support.load import bench, eventually, metric, start_predict
from tests.e2e.support.outcomes import LIGHT, SERVED, is_light_answer
from tests.e2e.support.raw_grpc import RawConnection, framed
from tests.e2e.support.restarts import restart_in_turn


def test_sigterm_turns_unready_but_serves_on_until_ctrl_c(model_folder):
    with (
        LocalServer(model_folder / "double.onnx", "--grace-seconds=600") as server,
        Client(server.grpc) as client,
    ):
        server.process.terminate()
        server.wait_for("serving on")
        assert not client.ready()
        assert http_get(server.http, "/v2/health/ready")[0] == 400
        assert http_get(server.http, "/v2/health/live")[0] == 200
        assert client.predict("double", [[1]])["y"].values.tolist() == [[2]]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


def test_accepted_requests_finish_and_idle_streams_do_not_hold_the_exit(blockable):
    with (
        LocalServer(*blockable, "--grace-seconds=0", "--drain-seconds=600") as server,
        grpc.insecure_channel(server.grpc) as channel,
        triton.InferenceServerClient(server.grpc) as idle,
    ):
        idle.start_stream(lambda result, error: None)
        with blocked(server):
            accepted = start_predict(channel, "blockable", [[1] * 384])
            eventually(lambda: metric(server, "ragtime_queued_requests") == 2)
            server.process.terminate()
            server.wait_for("stopping")
            assert not accepted.done()
        assert accepted.result().outputs[0].shape == [1, 384]
        assert server.process.wait(60) == 0


def test_drain_has_an_end(blockable):
    with LocalServer(*blockable, "--drain-seconds=0") as server, blocked(server):
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        server.wait_for("cancelling 1 requests")


def test_a_call_that_crosses_the_first_goaway_is_answered(model_folder):
    """The server names the last call that it takes only once the client has seen the warning."""
    with (
        LocalServer(model_folder / "double.onnx", "--grace-seconds=0") as server,
        RawConnection(server.grpc) as connection,
    ):
        connection.ping()
        connection.answers_pings = False
        server.process.terminate()
        connection.wait_until(lambda: connection.goaways and connection.unanswered_pings)
        call = connection.start()
        connection.send(call, framed(LIGHT), end=True)
        connection.answer_pings()
        connection.wait_until(lambda: connection.closed)
        assert call.code == "OK" and is_light_answer(call.reply)
        assert (connection.goaways[0], connection.goaways[-1]) == (2**31 - 1, call.stream)
        assert server.process.wait(60) == 0


def test_tritonclient_loses_no_call_in_a_rolling_restart(model_folder):
    assert restart_in_turn(model_folder / "double.onnx", restarts=3).keys() == {SERVED}


@contextmanager
def balancing_clients(address):
    """Our Python and C++ clients call "bert" until the block ends, and no call may fail."""
    done = threading.Event()

    def call_from_python():
        with Client(address, balance=True) as client:
            while not done.wait(0.002):
                client.predict("bert", [[1, 2]], outputs=["pooled"])

    with ThreadPoolExecutor(1) as pool:
        python_calls = pool.submit(call_from_python)
        try:
            with bench("bert", "--server", address, "--balance", "--length=1", "--rate=300") as cpp:
                yield
        finally:
            done.set()
            python_calls.result()
    assert cpp["failed"] == {}


def serves_both_clients(server):
    # The Python client sends two steps, and `ragtime bench` one.
    items = metric(server, "ragtime_minibatch_items_sum")
    rows = metric(server, "ragtime_minibatch_rows_sum")
    later = metric(server, "ragtime_minibatch_items_sum")
    return later < rows < 2 * items


def test_replicas_restart_in_turn_without_a_failed_call(model_folder):
    arguments = (model_folder / "bert.onnx", "--grace-seconds=0.2", "--threads=1")
    with ExitStack() as stack:
        replicas = [stack.enter_context(LocalServer(*arguments)) for _ in range(2)]
        with balancing_clients("ipv4:" + ",".join(server.grpc for server in replicas)):
            for turn in (0, 1, 0, 1):
                eventually(lambda: all(map(serves_both_clients, replicas)))
                replicas[turn].process.terminate()
                assert replicas[turn].process.wait(60) == 0
                port = "--grpc-port=" + replicas[turn].grpc.split(":")[1]
                replicas[turn] = stack.enter_context(LocalServer(*arguments, port))


@pytest.mark.parametrize(("count", "grace"), [(2, 0.2), (1, 5)])
def test_replicas_behind_dns_are_replaced_without_a_failed_call(model_folder, count, grace):
    """As in Kubernetes, each replica has a new address, and comes before an old one goes.

    A lone replica's grace period is longer than all the retries of a call.
    """
    arguments = (model_folder / "bert.onnx", f"--grace-seconds={grace}", "--threads=1")
    unused_hosts = (f"127.0.0.{number}" for number in range(2, 255))
    hosts, replicas = [], []

    def add_replica(port):
        host = next(unused_hosts)
        server = LocalServer(*arguments, f"--host={host}", f"--grpc-port={port}")
        replicas.append(stack.enter_context(server))
        hosts.append(host)
        return server.grpc.split(":")[1]

    with ExitStack() as stack, name_server(hosts) as dns:
        port = 0
        for _ in range(count):
            port = add_replica(port)
        with balancing_clients(f"dns://{dns}/replicas.test.:{port}"):
            eventually(lambda: all(map(serves_both_clients, replicas)))
            for _ in range(2 * count):
                add_replica(port)
                oldest = replicas.pop(0)
                oldest.process.terminate()
                hosts.pop(0)
                assert oldest.process.wait(60) == 0
            eventually(lambda: all(map(serves_both_clients, replicas)))
