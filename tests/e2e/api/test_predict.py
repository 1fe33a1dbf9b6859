"""ragtime.v1.Inference, through the Python client."""

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import assert_near, bert_feed, reference
from tests.e2e.support.company import minibatches, predict_in_company
from tests.e2e.support.graphs import Graph

FRAMES = [np.arange(2 * steps, dtype=np.float32).reshape(steps, 2) for steps in (3, 1)]


@pytest.mark.parametrize("model", ["bert", "new_bert"])
def test_each_sequence_gets_onnx_runtimes_answer(client, model_folder, model):
    random = np.random.default_rng(0)
    ids = [random.integers(0, models.VOCABULARY, n) for n in (7, 1, models.POSITIONS, 16, 17)]
    types = [each % 2 for each in ids]
    prediction = client.predict(model, {"input_ids": ids, "token_type_ids": types})

    assert prediction.filled_inputs == ["attention_mask"]
    session = reference(model_folder / f"{model}.onnx")
    for index, pair in enumerate(zip(ids, types, strict=True)):
        hidden, pooled = session.run(None, bert_feed(*pair))
        assert_near(prediction["hidden"].unpadded()[index], hidden[0])
        assert_near(prediction["pooled"].values[index], pooled[0])


@pytest.mark.parametrize("model", ["double", "double_one"])
def test_reply_is_padded_and_masked(client, model):
    prediction = client.predict(model, [[1, 2, 3], [], [4.5]], padding_value=-1)
    assert (prediction.model, prediction.version, list(prediction)) == (model, "1", ["y"])
    output = prediction["y"]
    assert output.values.dtype == np.float32
    assert output.values.tolist() == [[2, 4, 6], [-1, -1, -1], [9, -1, -1]]
    assert output.mask.tolist() == [[1, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert output.lengths.tolist() == [3, 0, 1]
    assert [each.tolist() for each in output.unpadded()] == [[2, 4, 6], [], [9]]


def test_mask_depends_on_the_model_not_on_the_lengths(client):
    prediction = client.predict("bert", [[1, 2], [3, 4]])
    assert prediction["hidden"].mask.tolist() == [[1, 1], [1, 1]]
    assert prediction["pooled"].mask is None
    assert prediction["pooled"].lengths is None
    assert prediction.filled_inputs == ["attention_mask", "token_type_ids"]


def test_caller_chooses_outputs_padding_and_mask(client):
    padding = {"time_last": np.nan, "strided": 9}
    chosen = client.predict("reshaper", FRAMES, outputs=padding, padding_value=padding, mask=False)
    assert list(chosen) == ["time_last", "strided"]
    assert np.isnan(chosen["time_last"].values[1, :, 1:]).all()
    assert chosen["strided"].values[1].tolist() == [[0, 1], [9, 9]]
    assert chosen["strided"].mask is None


def test_output_axes_are_traced(client):
    prediction = client.predict("reshaper", FRAMES)
    found = {name: (y.values.shape, y.sequence_axis) for name, y in prediction.items()}
    assert found == {
        "time_first": ((2, 3, 2), 1),
        "time_last": ((2, 2, 3), 2),
        "strided": ((2, 2, 2), 1),
        "square": ((2, 3, 3), 1),
        "mean": ((2, 2), None),
    }
    assert prediction["time_first"].values[0].tolist() == FRAMES[0].tolist()
    assert prediction["time_last"].mask.tolist() == [[1, 1, 1], [1, 0, 0]]
    assert prediction["strided"].lengths.tolist() == [2, 1]
    assert prediction["square"].shapes == [(3, 3), (1, 1)]
    assert prediction["mean"].values.tolist() == [[2, 3], [0, 1]]


def test_lengths_may_depend_on_data(client):
    places = client.predict("nonzero", [[0, 5, 0, 7], [0, 0], [1]], padding_value=-1)["places"]
    assert places.values.tolist() == [[10, 30], [-1, -1], [0, -1]]
    assert places.mask.tolist() == [[1, 1], [0, 0], [1, 0]]


def test_scalars_come_per_sequence_or_per_request(client):
    output = client.predict("scaler", {"x": [[1, 2], [3]], "each": [10, 100], "all": [0.5]})["y"]
    assert output.values.tolist() == [[10.5, 20.5], [300.5, 0]]


def test_arrays_may_be_strided_or_big_endian(client):
    sequences = [np.arange(6, dtype=np.float32)[::2], np.array([1, 2], ">f4")]
    assert client.predict("double", sequences)["y"].values.tolist() == [[0, 4, 8], [2, 4, 0]]


def test_large_request_spreads_over_minibatches_and_keeps_its_order(client):
    sequences = [np.full(1 + index % 700, index, np.float32) for index in range(3000)]
    before = minibatches(client, "double")
    output = client.predict("double", sequences)["y"]
    assert (minibatches(client, "double") - before).total() > 1
    assert output.values.nbytes > 4 << 20  # gRPC's usual limit.
    for sequence, result in zip(sequences, output.unpadded(), strict=True):
        assert np.array_equal(result, 2 * sequence)


def test_nans_that_meet_have_the_same_bits_in_any_company(tmp_path):
    g = Graph()
    weights = np.full((3, 64), 0x7FC00001, np.uint32).view(np.float32)
    g.output("y", g.MatMul(g.input("x", "float32", [*models.TOKENS, 3]), weights))
    rows = [np.full((n, 3), 0xFFC00002, np.uint32).view(np.float32) for n in range(1, 15)]
    with LocalServer(g.save(tmp_path / "m.onnx")) as server, Client(server.grpc) as client:
        alone = [client.predict("m", [each]) for each in rows]
        for prediction in [predict_in_company(client, "m", rows), *alone]:
            y = np.concatenate(prediction["y"].unpadded())
            assert set(y.view(np.uint32).flat) == {0x7FC00000}


def test_describe(client):
    info = client.describe("bert")
    assert info.max_length == models.POSITIONS
    assert [port.optional for port in info.inputs.values()] == [False, True, True]
    hidden = info.outputs["hidden"]
    assert (hidden.datatype, hidden.shape, hidden.sequence_axis) == ("FP32", (-1, models.WIDTH), 1)
    assert client.describe("double").max_length is None


def test_unclear_sequence_axis_is_not_guessed_but_can_be_set(tmp_path):
    g = Graph()
    g.output("y", g.Relu(g.input("x", "float32", ["batch", "height", "width"])))
    path = g.save(tmp_path / "guess.onnx")
    images = [np.ones((2, 3), np.float32), np.ones((1, 1), np.float32)]
    with (
        LocalServer(path, f"told={path}", "--set", "told.sequence_axis:x=2") as server,
        Client(server.grpc) as client,
    ):
        assert client.predict("guess", images)["y"].mask is None
        assert 'guess: output "y" gets no mask' in server.log
        assert client.predict("told", images)["y"].mask.tolist() == [[1, 1, 1], [1, 0, 0]]


def test_batch_axis_can_be_set(tmp_path):
    g = Graph()
    g.output("y", g.CumSum(g.input("x", "float32", ["steps", "batch"]), 0))
    with (
        LocalServer(g.save(tmp_path / "sums.onnx"), "--set", "sums.batch_axis=1") as server,
        Client(server.grpc) as client,
    ):
        output = client.predict("sums", [[1, 2, 3], [4]])["y"]
        assert output.values.tolist() == [[1, 3, 6], [4, 0, 0]]
