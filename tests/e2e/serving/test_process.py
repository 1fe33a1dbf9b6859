"""The server as an operator sees it: flags, ports, probes and reflection."""

import os
import socket
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import http_get, refusal, run
from tests.e2e.support.load import endpoint

SERVICES = ["ragtime.v1.Inference", "inference.GRPCInferenceService", "grpc.health.v1.Health"]


def health(server, service=""):
    with grpc.insecure_channel(server.grpc) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        reply = health_pb2_grpc.HealthStub(channel).Check(request)
    return reply.ServingStatus.Name(reply.status)


def test_probes_of_a_ready_server(server):
    assert http_get(server.http, "/v2/health/live")[0] == 200
    assert http_get(server.http, "/v2/health/ready")[0] == 200
    assert http_get(server.http, "/metrics")[0] == 404
    assert health(server) == health(server, "ragtime.v1.Inference") == "SERVING"


def test_ports_open_before_models_load(tmp_path):
    pipe = tmp_path / "slow.onnx"
    os.mkfifo(pipe)  # Loading waits until the test writes to it.
    with LocalServer(pipe, wait=False) as server, Client(server.grpc) as client:
        try:
            assert http_get(server.http, "/v2/health/live")[0] == 200
            assert http_get(server.http, "/v2/health/ready")[0] == 400
            assert health(server) == health(server, "readiness") == "NOT_SERVING"
            assert health(server, "liveness") == "SERVING"
            assert http_get(server.http, "/v2/models/slow/ready")[0] == 400
            with refusal("UNAVAILABLE", "slow: ", "still loading"):
                client.predict("slow", [[1]])
        finally:
            pipe.write_bytes(models.double().model().SerializeToString())
        server.wait_for("info ready")
        assert health(server) == "SERVING"
        assert client.predict("slow", [[1]])["y"].values.tolist() == [[2]]


def test_reflection_describes_every_service(server):
    ask = reflection_pb2.ServerReflectionRequest
    questions = [ask(list_services=""), *(ask(file_containing_symbol=name) for name in SERVICES)]
    with grpc.insecure_channel(server.grpc) as channel:
        stub = reflection_pb2_grpc.ServerReflectionStub(channel)
        listing, *files = stub.ServerReflectionInfo(iter(questions))
    assert {service.name for service in listing.list_services_response.service} >= set(SERVICES)
    assert all(reply.file_descriptor_response.file_descriptor_proto for reply in files)


def test_clients_that_never_send_their_message_do_not_block_others(server, client):
    with ExitStack() as stack:
        channel = stack.enter_context(grpc.insecure_channel(server.grpc))
        ours, theirs = map(stack.enter_context, socket.socketpair())
        call = channel.stream_unary("/ragtime.v1.Inference/Predict")
        stalled = [call.future(iter(lambda: theirs.recv(1), b"")) for _ in range(12)]
        assert client.predict("double", [[1]], timeout=60)["y"].values.tolist() == [[2]]
        assert not any(each.done() for each in stalled)
        ours.close()
        assert {each.code().name for each in stalled} == {"CANCELLED"}


@pytest.mark.parametrize("port", ["grpc", "http", "metrics"])
def test_port_in_use_stops_a_second_server(server, model_folder, port):
    ports = {"grpc": 0, "http": 0, "metrics": 0, port: endpoint(getattr(server, port))[1]}
    flags = [f"--{name}-port={number}" for name, number in ports.items()]
    result = run("ragtime-server", model_folder / "double.onnx", *flags)
    assert result.returncode == 1
    assert f"--{port}-port: cannot listen on port {ports[port]}" in result.stderr


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--threads=0", "--threads"),
        ("--max-request-bytes=3GB", "--max-request-bytes"),
        ("--max-queued-bytes=lots", "--max-queued-bytes"),
        ("--device=gpu", "--device"),
        ("--grpc-port=70000", "--grpc-port"),
        ("--set=double.rows=1", "the keys are"),
        ("--set=double.max_rows=none", "not a positive integer"),
        ("--set=other.max_rows=1", "the name of a model"),
        ("--set=double.sequence_axis:z=1", '"z", which is no input or output'),
        ("missing.onnx", '"missing.onnx" does not exist'),
    ],
)
def test_bad_flag(model_folder, flag, words):
    result = run("ragtime-server", "--check", model_folder / "double.onnx", flag)
    assert result.returncode in (1, 2)
    assert words in result.stderr


def test_instruction_set_can_be_lowered(model_folder):
    def check(isa):
        environment = os.environ | {"RAGTIME_ISA": isa}
        return run("ragtime-server", "--check", model_folder / "double.onnx", env=environment)

    lowest = "neon" if os.uname().machine == "aarch64" else "baseline"
    assert f"on cpu ({lowest})" in check(lowest).stdout
    refused = check("mmx")
    assert refused.returncode == 1
    assert "RAGTIME_ISA" in refused.stderr
    assert lowest in refused.stderr
