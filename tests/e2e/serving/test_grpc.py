"""gRPC's protocol: compression, limits on messages, health watches and reflection."""

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from ragtime_client import Client
from tritonclient.grpc import service_pb2, service_pb2_grpc

from examples.local_server import LocalServer
from tests.e2e.api.test_streams import raw_request
from tests.e2e.support.calls import triton_inputs


@pytest.fixture(scope="module")
def strict(model_folder):
    with (
        LocalServer(model_folder / "double.onnx", "--max-request-bytes=1MB") as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
@pytest.mark.parametrize("steps", [100, 3_000_000])
def test_compressed_requests(server, algorithm, steps):
    x = np.random.default_rng(0).integers(0, 9, (1, steps)).astype(np.float32)
    with triton.InferenceServerClient(server.grpc) as client:
        result = client.infer("double", triton_inputs({"x": x}), compression_algorithm=algorithm)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x)


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_limits_on_a_message_hold_once_it_is_inflated(strict, compression):
    calls = [
        strict.ModelInfer.future(raw_request("double", 300_000), compression=compression),
        strict.ModelReady.future(
            service_pb2.ModelReadyRequest(name="a" * 70_000), compression=compression
        ),
    ]
    for call in calls:
        assert call.code().name == "RESOURCE_EXHAUSTED"
        assert "larger than max" in call.details()
    assert strict.ModelInfer(raw_request("double", 200_000), compression=compression).outputs
    request = service_pb2.ModelReadyRequest(name="a" * 60_000)
    assert not strict.ModelReady(request, compression=compression).ready


def test_a_stream_answers_what_came_before_an_oversized_message(strict):
    requests = [raw_request("double", steps, str(steps)) for steps in (1, 200_000, 300_000, 2)]
    call = strict.ModelStreamInfer(iter(requests))
    assert [next(call).infer_response.id for _ in range(2)] == ["1", "200000"]
    with pytest.raises(grpc.RpcError, match="larger than max"):
        next(call)


def test_unknown_method_is_named_as_text(server):
    with grpc.insecure_channel(server.grpc) as channel:
        call = channel.unary_unary("/ragtime.v1.Inference/100%25é").future(b"")
        assert call.code().name == "UNIMPLEMENTED"
        assert call.details() == 'this port has no method "/ragtime.v1.Inference/100%25é"'


def test_metadata_may_end_with_a_space(strict):
    assert strict.ServerLive(service_pb2.ServerLiveRequest(), metadata=[("user", "a ")]).live


def test_a_connection_that_leaks_calls_leaves_room_for_others(model_folder):
    with (
        LocalServer(model_folder / "double.onnx", "--max-memory=128MiB") as server,
        grpc.insecure_channel(server.grpc, [("grpc.use_local_subchannel_pool", 1)]) as leaky,
        Client(server.grpc) as client,
    ):
        watches = []
        with pytest.raises(grpc.RpcError, match="too many open calls"):
            while len(watches) < 10_000:
                watches.append(
                    health_pb2_grpc.HealthStub(leaky).Watch(health_pb2.HealthCheckRequest())
                )
                next(watches[-1])
        assert client.predict("double", [[1] * 5000])["y"].values.shape == (1, 5000)


def test_thousands_of_cancellations_keep_their_connection(server):
    with grpc.insecure_channel(server.grpc) as channel:
        stub = health_pb2_grpc.HealthStub(channel)
        request = health_pb2.HealthCheckRequest()
        states = []
        grpc.channel_ready_future(channel).result(60)
        channel.subscribe(states.append)
        for _ in range(3000):
            watch = stub.Watch(request)
            next(watch)
            watch.cancel()
    assert states[0] == grpc.ChannelConnectivity.READY
    assert grpc.ChannelConnectivity.CONNECTING not in states


def test_health_watches_follow_the_shutdown(model_folder):
    with (
        LocalServer(model_folder / "double.onnx", "--grace-seconds=600") as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        stub = health_pb2_grpc.HealthStub(channel)
        ready, started, unknown = (
            stub.Watch(health_pb2.HealthCheckRequest(service=name))
            for name in ("readiness", "startup", "other")
        )
        status = health_pb2.HealthCheckResponse
        assert next(ready).status == next(started).status == status.SERVING
        assert next(unknown).status == status.SERVICE_UNKNOWN
        check = stub.Check.future(health_pb2.HealthCheckRequest(service="other"))
        assert check.code().name == "NOT_FOUND"

        server.process.terminate()
        assert next(ready).status == status.NOT_SERVING
        server.process.terminate()
        with pytest.raises(grpc.RpcError, match="the server is stopping"):
            next(started)


def test_reflection_is_enough_to_make_the_messages(server):
    with grpc.insecure_channel(server.grpc) as channel:
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        method = pool.FindServiceByName("inference.GRPCInferenceService").methods_by_name
        assert "config" in method["ModelConfig"].output_type.fields_by_name
        with pytest.raises(KeyError):
            pool.FindServiceByName("no.Such")
