"""A sequence's chunks through each protocol, and the rules for their ids and their order."""

import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from tritonclient.grpc import service_pb2, service_pb2_grpc

from examples.local_server import LocalServer
from tests.e2e.sequences.chunks import send
from tests.e2e.sequences.models import recording, total
from tests.e2e.support.calls import (
    assert_same_bits,
    model_infer,
    post,
    refusal,
    triton_inputs,
    triton_refusal,
)


def row(*values):
    return triton_inputs({"x": np.float32([values])})


def test_one_sequence_goes_through_all_protocols(server, client):
    assert total(send(client, "total", "7", [1], start=True)) == 1
    with triton.InferenceServerClient(server.grpc) as other:
        assert other.infer("total", row(2), sequence_id=7).as_numpy("y") == 3
        replies = queue.Queue()
        other.start_stream(lambda result, error: replies.put(error or result))
        other.async_stream_infer("total", row(3), sequence_id="7")
        assert replies.get(timeout=60).as_numpy("y") == 6
    with triton_http.InferenceServerClient(server.http) as other:
        x = triton_http.InferInput("x", [1, 1], "FP32").set_data_from_numpy(np.float32([[4]]))
        assert other.infer("total", [x], sequence_id=7).as_numpy("y") == 10
    body = {"model": "total", "inputs": [[5]], "sequence_id": 7, "sequence_end": True}
    assert post(server, "/ragtime/v1/predict", body).json()["outputs"]["y"]["values"] == [[15]]
    reply = post(server, "/ragtime/v1/predict", body)
    assert reply.status_code == 400 and 'sequence \\"7\\" is not open' in reply.text


def test_ids_and_models_keep_sequences_apart(client):
    names = [
        ("total", "a"),
        ("total", "b"),
        ("total", "a\0"),
        ("total", "\u00e4 b"),
        ("history", "a"),
    ]
    for index, name in enumerate(names):
        send(client, *name, [index], start=True)
    for index, name in enumerate(names[:-1]):
        assert total(send(client, *name, [10], end=True)) == index + 10
    assert send(client, "history", "a", [10], end=True)["all"].values.tolist() == [[4, 10]]


def test_a_second_start_begins_anew(client):
    send(client, "total", "again", [5], start=True)
    assert total(send(client, "total", "again", [1], start=True)) == 1
    assert total(send(client, "total", "again", [1], end=True)) == 2


def test_state_is_returned_only_by_name(server, client):
    assert list(send(client, "total", "named", [4], start=True)) == ["y", "trace"]
    answer = send(client, "total", "named", [1], outputs=[{"name": "after"}])
    assert answer["after"].values.tolist() == [[5, 3]]
    with triton.InferenceServerClient(server.grpc) as other:
        reply = other.infer("total", row(1), sequence_id="named", sequence_end=True).get_response()
        assert [each.name for each in reply.outputs] == ["y", "trace"]
        assert [each.name for each in other.get_model_metadata("total").inputs] == ["x"]
        batching = other.get_model_config("total").config.sequence_batching
        assert batching.max_sequence_idle_microseconds == 60_000_000
    info = client.describe("total")
    assert (list(info.inputs), info.takes_chunks, info.needs_sequence_id) == (["x"], True, True)


def test_an_end_without_inputs_flushes_a_streamed_model(server, client):
    x = recording(9)
    with triton.InferenceServerClient(server.grpc) as other:
        first = other.infer(
            "tagger", triton_inputs({"x": x[None]}), sequence_id=1, sequence_start=True
        )
        rest = other.infer("tagger", [], sequence_id=1, sequence_end=True)
        (whole,) = model_infer(other, "tagger", {"x": x[None]})
        other.infer("total", row(1), sequence_id=1, sequence_start=True)
        closed = other.infer("total", [], sequence_id=1, sequence_end=True, request_id="last")
    assert rest.as_numpy("y").shape == (1, 2, 8)
    assert_same_bits(np.concatenate([first.as_numpy("y"), rest.as_numpy("y")], 1), whole)
    assert_same_bits(whole, client.predict("plain", [x])["y"].values)
    assert (closed.get_response().id, len(closed.get_response().outputs)) == ("last", 0)


@pytest.mark.parametrize(
    ("model", "sequence_id", "fields", "words"),
    [
        ("total", "", {}, "total: the model keeps state between requests"),
        ("total", "never", {}, 'total: sequence "never" is not open'),
        ("total", "never", {"end": True}, "is not open"),
        ("lookup", "", {"start": True}, "need a sequence_id"),
        ("total", "x" * 129, {"start": True}, "129 bytes"),
        ("total", "a", {"start": True, "number": 2}, "starts with chunk 1"),
        ("plain", "a", {"start": True}, "keeps no state"),
        ("plain", "a", {}, "stream=true"),
        ("lookup", "a", {"start": True, "outputs": [{"reduction": "MEAN"}]}, "cover the chunk"),
        ("lookup", "a", {"start": True, "outputs": [{"normalize": True}]}, "cover the chunk"),
    ],
)
def test_refusals(client, model, sequence_id, fields, words):
    with refusal("INVALID_ARGUMENT", words):
        send(client, model, sequence_id, [1], **fields)


def test_a_chunk_is_a_batch_of_one(server):
    body = {"model": "total", "inputs": [[1], [2]], "sequence_id": "two", "sequence_start": True}
    assert "a batch of one, but this has 2" in post(server, "/ragtime/v1/predict", body).text


def test_a_caller_cannot_send_the_state(server):
    inputs = triton_inputs({"x": np.float32([[1]]), "before": np.float32([[1, 1]])})
    with (
        triton.InferenceServerClient(server.grpc) as other,
        triton_refusal("INVALID_ARGUMENT", 'no input "before"'),
    ):
        other.infer("total", inputs, sequence_id=2, sequence_start=True)


@pytest.mark.parametrize(
    "parameters",
    [{"sequence_id": 1.5}, {"sequence_id": True}, {"sequence_id": 1, "sequence_start": 1}],
)
def test_parameters_of_the_wrong_type(server, parameters):
    inputs = [{"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1]}]
    reply = post(server, "/v2/models/total/infer", {"inputs": inputs, "parameters": parameters})
    assert reply.status_code == 400 and "must be" in reply.text


def stream_request(model, sequence_id, x, start=False, end=False):
    parameters = {"sequence_id": {"int64_param": sequence_id}}
    parameters |= {"sequence_start": {"bool_param": start}, "sequence_end": {"bool_param": end}}
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
    return service_pb2.ModelInferRequest(
        model_name=model, parameters=parameters, inputs=[tensor], raw_input_contents=[x.tobytes()]
    )


def streamed_replies(server, requests, **options):
    with grpc.insecure_channel(server.grpc) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        return list(stub.ModelStreamInfer(iter(requests), timeout=100, **options))


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_a_stream_keeps_the_order_of_large_and_small_chunks(server, compression):
    """A large message is parsed on another thread, and takes longer."""
    requests, expected, traces = [], [], [0.0] * 3
    for index in range(180):
        x = np.zeros([1, 1_200_000 if index % 20 == 4 else 300_000 if index % 7 == 0 else 1], "f")
        x[0, 0] = index
        requests.append(stream_request("total", 100 + index % 3, x, index < 3, index >= 177))
        traces[index % 3] = np.float32(traces[index % 3] / 2 + index)
        expected.append(traces[index % 3])
    replies = streamed_replies(server, requests, compression=compression)
    assert [each.error_message for each in replies] == [""] * 180
    contents = [each.infer_response.raw_output_contents[1] for each in replies]
    assert np.frombuffer(b"".join(contents), np.float32).tolist() == expected


def test_streams_that_send_ahead_wait_for_a_full_queue_and_lose_no_chunk(stateful):
    def stream(sequence_id):
        x = recording(50)[None]
        requests = [stream_request("tagger", sequence_id, x, i == 0) for i in range(200)]
        return {each.error_message for each in streamed_replies(server, requests)}

    with (
        LocalServer(*stateful, "--max-queued-requests=64") as server,
        ThreadPoolExecutor(8) as pool,
    ):
        assert list(pool.map(stream, range(1, 9))) == [{""}] * 8


def test_a_stream_goes_on_after_a_bad_chunk_and_reuses_an_id(server):
    one, bad = np.float32([[1]]), np.float32([1])
    chunks = [(one, True), (bad,), (one,), (one, False, True), (one,), (one, True, True)]
    replies = streamed_replies(server, [stream_request("total", 200, *each) for each in chunks])
    totals = [
        each.error_message[:16] or np.frombuffer(each.infer_response.raw_output_contents[0], "f")[0]
        for each in replies
    ]
    assert totals == [1, "INVALID_ARGUMENT", 2, 3, "INVALID_ARGUMENT", 1]
