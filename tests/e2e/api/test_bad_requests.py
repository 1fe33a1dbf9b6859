"""A bad request gets an error that names its cause, and costs the others nothing."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from ragtime_client import RagtimeError
from ragtime_client import _messages as pb
from ragtime_client._requests import encode_request

from tests.e2e.support.calls import assert_same_bits, refusal

GOOD = [1, 2, 3]
PREDICT = "/ragtime.v1.Inference/Predict"


@pytest.mark.parametrize(
    ("model", "inputs", "words"),
    [
        ("bert", {"ids": [GOOD]}, ['no input "ids"', '"input_ids"']),
        ("bert", {"attention_mask": [GOOD]}, ['"input_ids" is missing']),
        ("bert", {"input_ids": []}, ['"input_ids" has no sequences']),
        ("bert", {}, ["no sequences"]),
        ("bert", [np.float32(GOOD)], ['"input_ids", sequence 0', "FP32", "INT64"]),
        ("bert", [np.float64([0.5])], ['"input_ids", sequence 0', "INT64 cannot hold 0.5"]),
        ("bert", [GOOD, [1.5]], ['"input_ids", sequence 1', "INT64 cannot hold 1.5"]),
        ("bert", [GOOD, [GOOD]], ['"input_ids", sequence 1', "rank 2", "without the batch axis"]),
        ("bert", [GOOD, [1] * 41], ['"input_ids", sequence 1', "41 steps", "the 40"]),
        ("bert", [GOOD, GOOD, [100]], ['"input_ids", sequence 2', "100", '"word_embeddings"']),
        ("bert", [[-101]], ['"input_ids", sequence 0', "-101"]),
        ("bert", {"input_ids": [GOOD], "token_type_ids": [[0, 2, 0]]}, ['"token_type_ids"']),
        ("bert", {"input_ids": [GOOD], "token_type_ids": [[0, 0]]}, ["sequence 0", "[1, 2, 24]"]),
        ("bert", {"input_ids": [GOOD] * 2, "attention_mask": [GOOD]}, ["has 1 seq", "has 2"]),
        ("double_bytes", [[255], [256]], ['"x", sequence 1', "UINT8 cannot hold 256"]),
        ("reshaper", [[[1, 2, 3]]], ['"x", sequence 0', "[1, 3]", "[-1, 2]"]),
        ("expander", [[2, -3]], ["sequence 0", "-3"]),
    ],
)
def test_invalid_input(client, model, inputs, words):
    with refusal("INVALID_ARGUMENT", f"{model}: ", *words):
        client.predict(model, inputs)


@pytest.mark.parametrize(
    ("sequence", "words"),
    [
        (pb.Sequence(shape=pb.Shape(sizes=[3]), data=bytes(16)), ["16 bytes", "24"]),
        (pb.Sequence(data=bytes(9)), ["9 bytes"]),
        (pb.Sequence(shape=pb.Shape(sizes=[3]), integers=[1]), ["got 1 values", "takes 3"]),
        (pb.Sequence(shape=pb.Shape(sizes=[2**32, 2**32])), ["4294967296"]),
        (pb.Sequence(shape=pb.Shape(sizes=[2**61 + 1]), data=bytes(8)), [str(2**61 + 1)]),
        (pb.Sequence(shape=pb.Shape(sizes=[-1]), data=bytes(8)), ["[-1]"]),
        (pb.Sequence(data=bytes(8), integers=[1]), ["only one of"]),
    ],
)
def test_invalid_encoding(server, sequence, words):
    sequences = [pb.Sequence(integers=GOOD), sequence]
    inputs = [pb.Input(name="input_ids", datatype="INT64", sequences=sequences)]
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(PREDICT)(
            pb.PredictRequest(model="bert", inputs=inputs).SerializeToString()
        )
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    for word in ['bert: input "input_ids", sequence 1: ', *words]:
        assert word in caught.value.details()


def test_raw_data_must_have_the_models_type(server):
    request = encode_request("bert", "", 0, [np.float32(GOOD)], [])
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(PREDICT)(request.SerializeToString())
    for word in ['"input_ids", sequence 0', "FP32", "INT64"]:
        assert word in caught.value.details()


@pytest.mark.parametrize(
    ("method", "code"), [(PREDICT, "INVALID_ARGUMENT"), (PREDICT + "ion", "UNIMPLEMENTED")]
)
def test_message_that_is_no_request(server, method, code):
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(method)(b"\xff\xff\xff")
    assert caught.value.code().name == code


def test_unknown_model_version_or_output(client):
    with refusal("NOT_FOUND", 'no model "bart"', '"bert"'):
        client.predict("bart", [GOOD])
    with refusal("NOT_FOUND", 'no version "2"'):
        client.predict("bert", [GOOD], version="2")
    with refusal("INVALID_ARGUMENT", 'no output "logits"', '"hidden"'):
        client.predict("bert", [GOOD], outputs=["logits"])
    with refusal("INVALID_ARGUMENT", 'output "y"', "UINT8", "-1"):
        client.predict("double_bytes", [GOOD], padding_value=-1)


def test_names_from_a_request_stay_short_plain_text(client):
    with refusal("NOT_FOUND", r'no model "a\n\x1b[31m', '"...'):
        client.predict("a\n\x1b[31m" + "b" * 100_000, [GOOD])


@pytest.mark.parametrize(
    ("model", "sequences", "words"),
    [
        ("expander", [[2**40, 2**40]], ["sequence 0"]),
        ("expander", [[2**15, 2**15 + 1]], ["sequence 0", "bytes"]),
        ("expander", [[20_000, 1], [1, 20_000]], ["the reply would take"]),
        ("double", [[1]] * (2**16 + 1), ["65537 sequences"]),
    ],
)
def test_input_past_a_limit(client, model, sequences, words):
    with refusal("RESOURCE_EXHAUSTED", *words):
        client.predict(model, sequences)


def test_text_is_refused_where_numbers_are_needed(client):
    with refusal("INVALID_ARGUMENT", 'input "input_ids", sequence 1', "send them as texts"):
        client.predict("bert", {"input_ids": [GOOD, "hello"]})


def test_failures_in_mid_run_and_lapsed_deadlines_spare_their_neighbours(client):
    def ids_for(index):
        return [index % 50] * (1 + index % 23)

    def call(index):
        kind = index % 3
        sequences = [ids_for(index), [50]] if kind == 1 else [ids_for(index)]
        timeout = index * 2e-5 if kind == 2 else None
        try:
            return client.predict("late_lookup", sequences, timeout=timeout)["y"].values
        except RagtimeError as error:
            return error

    with ThreadPoolExecutor(32) as pool:
        outcomes = list(pool.map(call, range(600)))

    for index, outcome in enumerate(outcomes):
        if index % 3 == 1:
            assert outcome.code.name == "INVALID_ARGUMENT"
            assert 'input "ids", sequence 1: index 50 is outside' in outcome.message
        elif index % 3 == 2 and isinstance(outcome, RagtimeError):
            assert outcome.code.name in ("DEADLINE_EXCEEDED", "CANCELLED")
        else:
            assert_same_bits(outcome, client.predict("late_lookup", [ids_for(index)])["y"].values)
