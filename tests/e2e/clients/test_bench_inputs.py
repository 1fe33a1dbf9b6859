"""What `ragtime bench` makes up when it is given no files."""

import numpy as np
import pytest
from ragtime_client import _messages as pb
from ragtime_client._datatypes import dtype_of

from tests.e2e.support.calls import run
from tests.e2e.support.stand_in import port, stand_in


def made_up(*inputs, max_length=0):
    """The shape of each input that is sent, and the values in it."""
    model = pb.DescribeResponse(inputs=inputs, max_length=max_length)
    with stand_in(model, pb.PredictResponse()) as (address, requests):
        result = run("ragtime", "bench", "m", "--server", address, "--seconds=.001", "--rate=1")
    assert result.returncode == 0, result.stderr
    return {
        each.name: (
            list(each.sequences[0].shape.sizes),
            set(np.frombuffer(each.sequences[0].data, dtype_of(each.datatype)).tolist()),
        )
        for each in requests[0].inputs
    }


def test_masks_and_lengths_keep_every_step():
    assert made_up(
        port("tokens", "INT32", [-1]),
        port("input_mask", "FP16", [-1]),
        port("src_key_padding_mask", "BOOL", [-1]),
        port("lengths", "INT64", []),
        port("scale", "FP32", []),
        port("token_type_ids", "INT64", [-1], optional=True),
        max_length=10,
    ) == {
        "tokens": ([10], {0}),
        "input_mask": ([10], {1}),
        "src_key_padding_mask": ([10], {False}),
        "lengths": ([], {10}),
        "scale": ([], {0}),
    }


@pytest.mark.parametrize(("declared", "steps"), [(-1, 16), (1, 1)])
def test_a_decoder_starts_with_an_empty_past(declared, steps):
    assert made_up(
        port("input_ids", "INT64", [declared]),
        port("decoder_attention_mask", "INT64", [-1]),
        port("encoder_attention_mask", "INT64", [-1]),
        port("past_key_values.0.decoder.key", "FP32", [2, -1, 4]),
        port("past_key_values.0.encoder.key", "FP32", [2, -1, 4]),
    ) == {
        "input_ids": ([steps], {0}),
        "decoder_attention_mask": ([steps], {1}),
        "encoder_attention_mask": ([16], {1}),
        "past_key_values.0.decoder.key": ([2, 0, 4], set()),
        "past_key_values.0.encoder.key": ([2, 16, 4], {0}),
    }


@pytest.mark.parametrize("model", ["bert", "scaler", "time_first_lstm", "nonzero"])
def test_a_real_server_takes_them(server, model):
    result = run("ragtime", "bench", model, "--server", server.grpc, "--seconds=.01")
    assert result.returncode == 0, result.stderr


def test_files_of_unequal_counts_are_not_paired_up(server):
    text = '{"x": [[1], [2], [3]], "each": [1, 2], "all": 0}'
    result = run("ragtime", "bench", "scaler", "-", "--server", server.grpc, input=text)
    assert 'input "each" has 2 sequences, but another has 3' in result.stderr
