"""A sequence stays on its replica, behind HAProxy or with a client that balances."""

import asyncio
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import AsyncClient, Client

from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import send
from tests.e2e.sequences.models import total
from tests.e2e.support.calls import http_get, post, refusal, tls_flags, triton_inputs
from tests.e2e.support.load import eventually, metric

CONFIGURATION = Path(__file__).resolve().parents[3] / "deploy/haproxy.cfg"


@pytest.fixture
def replicas(stateful):
    flags = *stateful, "--grace-seconds=3", "--drain-seconds=600"
    with LocalServer(*flags) as first, LocalServer(*flags) as second:
        yield first, second


class Proxy:
    def __init__(self, listeners):
        self.grpc, self.http = (f"127.0.0.1:{each.getsockname()[1]}" for each in listeners)


@contextmanager
def haproxy(replicas):
    """Runs the configuration that the manual gives. The proxy inherits its listening sockets."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        descriptors = [each.fileno() for each in listeners]
        env = {"GRPC_BIND": f"fd@{descriptors[0]}", "HTTP_BIND": f"fd@{descriptors[1]}"}
        for name, server in zip("AB", replicas, strict=True):
            env |= {f"{name}_GRPC": server.grpc, f"{name}_HTTP": server.http}
        command = ["/usr/sbin/haproxy", "-db", "-f", CONFIGURATION]
        process = stack.enter_context(subprocess.Popen(command, env=env, pass_fds=descriptors))
        stack.callback(process.terminate)
        proxy = Proxy(listeners)
        eventually(lambda: http_get(proxy.http, "/v2/health/ready")[0] == 200)
        yield proxy


def open_sequences(replicas):
    return [metric(each, "ragtime_open_sequences") for each in replicas]


def test_haproxy_spreads_sequences_and_keeps_each_on_its_replica(replicas):
    with haproxy(replicas) as proxy, Client(proxy.grpc) as client, ExitStack() as stack:
        sequences = [stack.enter_context(client.sequence("total")) for _ in range(20)]
        sequences.append(stack.enter_context(client.sequence("total", id="\u00e4, " * 25)))
        for count in range(1, 6):
            assert [total(each.send([1])) for each in sequences] == [count] * 21
        assert min(open_sequences(replicas)) > 0

        # Other clients send the header themselves, over either protocol.
        with triton.InferenceServerClient(proxy.grpc) as other:
            for number in range(1, 7):
                inputs = triton_inputs({"x": np.float32([[1]])})
                headers = {"ragtime-sequence": str(number)}
                other.infer(
                    "total", inputs, sequence_id=number, sequence_start=True, headers=headers
                )
        for number in (2, 1, 3, 6, 5, 4):
            body = {"model": "total", "inputs": [[1]], "sequence_id": number, "sequence_end": True}
            headers = {"Ragtime-Sequence": str(number)}
            assert post(proxy, "/ragtime/v1/predict", body, headers).json()["outputs"]["y"][
                "values"
            ] == [[2]]


def test_a_stopping_replica_behind_haproxy_finishes_its_sequences(replicas):
    stopping, other = replicas
    with haproxy(replicas) as proxy, Client(proxy.grpc) as client:
        with ExitStack() as stack:
            sequences = [stack.enter_context(client.sequence("total")) for _ in range(10)]
            for each in sequences:
                each.send([1])
            left = metric(stopping, "ragtime_open_sequences")
            stopping.process.send_signal(signal.SIGTERM)
            stopping.wait_for(f"waiting for {left:.0f} open sequences")
            for _ in range(10):
                stack.enter_context(client.sequence("total")).send([1])
            assert open_sequences(replicas) == [left, 20 - left]
            assert [total(each.send([1])) for each in sequences] == [2] * 10
        assert stopping.process.wait(timeout=60) == 0
        assert metric(other, "ragtime_open_sequences") == 0


def test_a_chunk_that_reaches_another_replica_is_refused(replicas):
    with Client(replicas[0].grpc) as first, Client(replicas[1].grpc) as second:
        send(first, "total", "a", [1], start=True)
        with refusal("INVALID_ARGUMENT", "never started on this server"):
            send(second, "total", "a", [1])


def test_a_client_that_balances_keeps_each_sequence_on_its_replica(replicas):
    address = "ipv4:" + ",".join(each.grpc for each in replicas)

    async def in_asyncio():
        async with AsyncClient(address, balance=True) as client, client.sequence("total") as each:
            return [total(await each.send([1])) for _ in range(6)]

    assert asyncio.run(in_asyncio()) == [1, 2, 3, 4, 5, 6]
    with Client(address, balance=True) as client, ExitStack() as stack:
        sequences = [stack.enter_context(client.sequence("total")) for _ in range(40)]
        for count in (1, 2, 3):
            assert [total(each.send([1])) for each in sequences] == [count] * 40
        left = open_sequences(replicas)[0]
        assert 0 < left < 40

        replicas[0].process.send_signal(signal.SIGTERM)
        replicas[0].wait_for("waiting for")
        for _ in range(20):
            stack.enter_context(client.sequence("total")).send([1])
        assert open_sequences(replicas) == [left, 60 - left]
        assert [total(each.send([1])) for each in sequences] == [4] * 40
    assert replicas[0].process.wait(timeout=60) == 0


def test_a_sequence_outlasts_its_connections_and_checks_the_servers_name(stateful, keys):
    with LocalServer(*stateful, *tls_flags(keys), "--max-connection-seconds=0.1") as server:
        options = {"balance": True, "ca_cert": keys / "ca.pem"}
        with Client(f"dns:///{server.grpc}", **options) as client, client.sequence("total") as each:
            assert [total(each.send([1])) for _ in range(2000)] == list(range(1, 2001))
        # The certificate is for 127.0.0.1, which is the address that this name leads to.
        named = server.grpc.replace("127.0.0.1", "localhost")
        with Client(named, **options) as client, refusal("UNAVAILABLE"):
            client.sequence("total").send([1])
