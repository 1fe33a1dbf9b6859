"""The Open Inference Protocol, through Triton's own client."""

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    bert_feed,
    model_infer,
    reference,
    triton_inputs,
)


@pytest.fixture(scope="module")
def triton_client(server):
    with triton.InferenceServerClient(server.grpc) as connected:
        yield connected


@pytest.fixture(scope="module")
def stub(server):
    with grpc.insecure_channel(server.grpc) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def test_liveness_and_readiness(triton_client):
    assert triton_client.is_server_live()
    assert triton_client.is_server_ready()
    assert triton_client.is_model_ready("bert")
    assert triton_client.is_model_ready("bert", "1")
    assert not triton_client.is_model_ready("bert", "2")
    assert not triton_client.is_model_ready("bart")


def test_metadata(triton_client):
    assert triton_client.get_server_metadata().name == "ragtime"
    model = triton_client.get_model_metadata("bert")
    assert (model.name, model.versions, model.platform) == ("bert", ["1"], "onnx_onnxv1")
    assert [(x.name, x.datatype, x.shape) for x in [model.inputs[0], *model.outputs]] == [
        ("input_ids", "INT64", [-1, -1]),
        ("hidden", "FP32", [-1, -1, 24]),
        ("pooled", "FP32", [-1, 5]),
    ]
    with pytest.raises(InferenceServerException, match="NOT_FOUND"):
        triton_client.get_model_metadata("bart")


@pytest.mark.parametrize("model", ["bert", "new_bert"])
def test_padded_batch_gets_exactly_onnxs_result(triton_client, model_folder, model):
    ids = np.array([[5, 6, 7, 8], [9, 10, 0, 0], [0, 0, 0, 0]])
    feed = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids % 2}
    expected = reference(model_folder / f"{model}.onnx").run(None, feed)
    for ours, theirs in zip(model_infer(triton_client, model, feed), expected, strict=True):
        assert_near(ours, theirs)


def test_both_services_give_the_same_bits(triton_client, client):
    hidden, _ = model_infer(triton_client, "bert", bert_feed([4, 5, 6]))
    assert_same_bits(hidden, client.predict("bert", [[4, 5, 6]])["hidden"].values)


def test_reply_echoes_the_id_and_holds_the_chosen_outputs(triton_client):
    inputs, outputs = triton_inputs(bert_feed([1])), [triton.InferRequestedOutput("pooled")]
    reply = triton_client.infer("bert", inputs, outputs=outputs, request_id="7").get_response()
    assert (reply.id, reply.model_name, reply.model_version) == ("7", "bert", "1")
    assert [output.name for output in reply.outputs] == ["pooled"]
    assert list(map(len, reply.raw_output_contents)) == [20]


def request_for(raw=(), name="x", datatype="FP32", shape=(1, 2), **contents):
    tensor = {"name": name, "datatype": datatype, "shape": shape, "contents": contents}
    return service_pb2.ModelInferRequest(
        model_name="double", inputs=[tensor], raw_input_contents=raw
    )


def test_typed_and_empty_tensors_get_raw_answers(stub):
    reply = stub.ModelInfer(request_for(fp32_contents=[1, 2]))
    assert reply.raw_output_contents == [np.float32([2, 4]).tobytes()]
    assert stub.ModelInfer(request_for([b""], shape=(1, 0))).raw_output_contents == [b""]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (request_for([bytes(8)], name="z"), 'no input "z"'),
        (request_for([bytes(8)], datatype="INT32"), "got INT32, but the model takes FP32"),
        (request_for([bytes(8)], datatype="TEXT"), '"TEXT"'),
        (request_for([bytes(8)], shape=[2]), "rank 1"),
        (request_for([bytes(7)]), "7 bytes"),
        (request_for([b""], shape=[2**32, 2**32]), "4294967296"),
        (request_for([bytes(8)] * 2), "2 raw contents"),
        (request_for([bytes(8)], fp32_contents=[1, 2]), "cannot be mixed"),
        (request_for(int_contents=[1, 2]), "got 0 values"),
        (service_pb2.ModelInferRequest(model_name="double"), '"x" is missing'),
    ],
)
def test_invalid_request(stub, message, words):
    with pytest.raises(grpc.RpcError) as caught:
        stub.ModelInfer(message)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert words in caught.value.details()
