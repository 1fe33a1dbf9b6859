"""Stopping, and restarting replicas in turn."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import http_get
from tests.e2e.support.load import bench, eventually, metric, start_predict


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


def test_replicas_restart_in_turn_without_a_failed_call(model_folder):
    arguments = (model_folder / "bert.onnx", "--grace-seconds=0.2", "--threads=1")
    done = threading.Event()

    def call_from_python(address):
        calls = 0
        with Client(address, balance=True) as client:
            while not done.is_set():
                calls += len(client.predict("bert", [[1, 2]], outputs=["pooled"]))
        return calls

    def serves_both_clients(server):
        # The Python client sends two steps, and `ragtime bench` one.
        items = metric(server, "ragtime_minibatch_items_sum")
        rows = metric(server, "ragtime_minibatch_rows_sum")
        later = metric(server, "ragtime_minibatch_items_sum")
        return later < rows < 2 * items

    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        replicas = [stack.enter_context(LocalServer(*arguments)) for _ in range(2)]
        address = "ipv4:" + ",".join(server.grpc for server in replicas)
        python_calls = pool.submit(call_from_python, address)
        try:
            with bench(
                "bert", "--server", address, "--balance", "--length=1", "--rate=300"
            ) as result:
                for turn in (0, 1, 0, 1):
                    eventually(lambda: all(map(serves_both_clients, replicas)))
                    replicas[turn].process.terminate()
                    assert replicas[turn].process.wait(60) == 0
                    port = "--grpc-port=" + replicas[turn].grpc.split(":")[1]
                    replicas[turn] = stack.enter_context(LocalServer(*arguments, port))
        finally:
            done.set()
        assert python_calls.result() > 0
    assert result["failed"] == {}
