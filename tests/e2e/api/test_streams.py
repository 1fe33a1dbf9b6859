"""ModelStreamInfer, and Triton's asynchronous clients."""

import asyncio
import queue
import threading

import grpc
import numpy as np
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.e2e.support.blocking import blocked
from tests.e2e.support.calls import triton_inputs
from tests.e2e.support.load import eventually, metric


def row(*values):
    return triton_inputs({"x": np.float32([values])})


def raw_request(model, steps, name=""):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, steps]}
    return service_pb2.ModelInferRequest(
        model_name=model, id=name, inputs=[tensor], raw_input_contents=[bytes(4 * steps)]
    )


def test_errors_are_replies_and_the_stream_stays_open(server):
    replies = queue.Queue()
    with triton.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: replies.put(error or result))
        client.async_stream_infer("double", row(1), request_id="a")
        client.async_stream_infer("triple", row(2))
        client.async_stream_infer("double", triton_inputs({"x": np.int32([[1]])}))
        client.async_stream_infer("double", row(4), enable_empty_final_response=True)
        first, unknown, wrong, last = (replies.get(timeout=60) for _ in range(4))
    assert (first.get_response().id, first.as_numpy("y").tolist()) == ("a", [[2]])
    assert 'NOT_FOUND: there is no model "triple"' in str(unknown)
    assert 'INVALID_ARGUMENT: double: input "x": got INT32' in str(wrong)
    assert last.as_numpy("y").tolist() == [[8]]
    assert last.get_response().parameters["triton_final_response"].bool_param


def test_replies_keep_the_order_of_the_requests(server):
    kinds = [("slow", 20), ("double", 1), ("triple", 1), ("double", 50_000)]
    requests = [raw_request(*kinds[index % 4], name=str(index)) for index in range(400)]
    with grpc.insecure_channel(server.grpc) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        replies = list(stub.ModelStreamInfer(iter(requests)))
    assert [reply.infer_response.id for reply in replies] == [each.id for each in requests]
    assert [bool(reply.error_message) for reply in replies] == [False, False, True, False] * 100


def test_requests_of_one_stream_wait_together_and_leave_with_their_client(server):
    done = threading.Event()

    def requests():
        yield from [raw_request("blockable", 1)] * 1000
        done.wait()

    with blocked(server) as channel:
        call = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer(requests())
        try:
            # The blocker, and as many as one stream may have unanswered.
            eventually(lambda: metric(server, "ragtime_queued_requests") == 1 + 128)
            call.cancel()
            eventually(lambda: metric(server, "ragtime_queued_requests") == 1)
        finally:
            done.set()
    eventually(lambda: metric(server, "ragtime_queued_bytes") == 0)


def test_callbacks(server):
    results = queue.Queue()
    with triton.InferenceServerClient(server.grpc) as client:
        for value in range(50):
            client.async_infer("double", row(value), lambda result, error: results.put(result))
        answers = {results.get(timeout=60).as_numpy("y").item() for _ in range(50)}
    assert answers == set(range(0, 100, 2))


def test_asyncio(server):
    async def requests():
        for value in range(3):
            yield {"model_name": "double", "inputs": row(value)}

    async def main():
        async with triton_aio.InferenceServerClient(server.grpc) as client:
            results = [result async for result, _ in client.stream_infer(requests())]
            return [*results, await client.infer("double", row(3))]

    assert [result.as_numpy("y").item() for result in asyncio.run(main())] == [0, 2, 4, 6]
