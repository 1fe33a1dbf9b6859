"""ModelInfer on padded tensors: the input ragtime.lengths, and the setting lengths_from."""

import numpy as np
import pytest
import tritonclient.grpc as triton

from examples.local_server import LocalServer
from tests.e2e.support import models
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    bert_feed,
    complaint,
    http_get,
    reference,
    triton_inputs,
    triton_refusal,
)
from tests.e2e.support.graphs import Graph

LENGTHS = "ragtime.lengths"


def masked_reshaper():
    g = models.reshaper()
    g.input("mask", "bool", models.TOKENS)
    return g


def image():
    g = Graph()
    return g.output(
        "y", g.ReduceSum(g.input("x", "float32", ["n", "height", "width"]), [1], keepdims=0)
    )


@pytest.fixture(scope="module")
def server(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lengths")
    arguments = {
        "masked_bert": (model_folder / "bert.onnx", "lengths_from=attention_mask"),
        "masked": (masked_reshaper().save(folder / "masked.onnx"), "lengths_from=mask"),
        "image": (image().save(folder / "image.onnx"), "max_rows=99"),
        "line": (folder / "image.onnx", "sequence_axis:x=2"),
    }
    paths = [f"{name}={path}" for name, (path, _) in arguments.items()]
    settings = [f"--set={name}.{setting}" for name, (_, setting) in arguments.items()]
    with LocalServer(model_folder, *paths, *settings, "--max-sequences=100") as running:
        yield running


@pytest.fixture
def infer(server):
    def call(model, feed, outputs=(), **parameters):
        wanted = [triton.InferRequestedOutput(name) for name in outputs]
        inputs = triton_inputs({name: np.asarray(x) for name, x in feed.items()})
        result = client.infer(model, inputs, outputs=wanted, parameters=parameters)
        return {each.name: result.as_numpy(each.name) for each in result.get_response().outputs}

    with triton.InferenceServerClient(server.grpc) as client:
        yield call


def steps(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def padded_text(lengths, width):
    mask = (np.arange(width) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1, models.VOCABULARY, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
def test_each_row_gets_the_bits_of_its_sequence_alone(infer, dtype):
    lengths, width = [3, 9, 1], models.POSITIONS + 5  # Only the real steps have to fit the model.
    feed = padded_text(lengths, width)
    reply = infer("bert", feed | {LENGTHS: np.array(lengths, dtype)}, padding_value="-2.5")
    assert list(reply) == ["hidden", "hidden.mask", "pooled"]
    assert_same_bits(reply["hidden.mask"], feed["attention_mask"].astype(bool))
    assert (reply["hidden"][~reply["hidden.mask"]] == -2.5).all()
    for row, length in enumerate(lengths):
        alone = infer("bert", bert_feed(feed["input_ids"][row, :length]))
        assert_same_bits(reply["hidden"][row, :length], alone["hidden"][0])
        assert_same_bits(reply["pooled"][row], alone["pooled"][0])


def test_outputs_come_batch_first_and_keep_the_width_if_they_keep_the_length(infer):
    x = steps(3, 8, 2)
    reply = infer("reshaper", {"x": x, LENGTHS: [5, 0, 2]})
    assert {name: each.shape for name, each in reply.items()} == {
        "time_first": (3, 8, 2),
        "time_first.mask": (3, 8),
        "time_last": (3, 2, 8),
        "time_last.mask": (3, 8),
        "strided": (3, 3, 2),
        "strided.mask": (3, 3),
        "square": (3, 8, 8),
        "square.mask": (3, 8),
        "mean": (3, 2),
    }
    assert reply["strided.mask"].sum(axis=1).tolist() == [3, 0, 1]
    assert_same_bits(reply["time_last"][2], np.where(np.arange(8) < 2, x[2].T, 0))


def test_inputs_without_steps_and_models_for_a_batch_of_one(infer):
    feed = {"x": np.ones((2, 3), "f"), "each": np.float32([2, 3]), "all": np.float32(10)}
    assert infer("scaler", feed | {LENGTHS: [1, 2]})["y"].tolist() == [[12, 0, 0], [13, 13, 0]]
    assert infer("double_one", {"x": feed["x"], LENGTHS: [1, 2]})["y"].tolist() == [
        [2, 0, 0],
        [2, 2, 0],
    ]


def test_states_are_not_cut_wherever_their_batch_axis_is(infer, model_folder):
    x, state, lengths = steps(6, 3, 5), steps(2, 3, 4), [2, 6, 4]
    reply = infer("time_first_lstm", {"x": x, "h0": state, LENGTHS: lengths})
    session = reference(model_folder / "time_first_lstm.onnx")
    for n, length in enumerate(lengths):
        y, h = session.run(None, {"x": x[:length, [n]], "h0": state[:, [n]]})
        assert_near(reply["y"][n, :length], y[:, 0])
        assert_near(reply["h"][n], h[:, 0])


def test_a_setting_picks_among_several_open_axes(infer):
    feed = {"x": np.ones((2, 3, 4), "f"), LENGTHS: [1, 3]}
    assert infer("line", feed)["y"].tolist() == [[3, 0, 0, 0], [3, 3, 3, 0]]
    with triton_refusal("INVALID_ARGUMENT", 'input "x"', "sequence_axis:x"):
        infer("image", feed)


def test_choosing_outputs(infer):
    feed = {"x": steps(2, 4, 2), LENGTHS: [1, 3]}
    assert list(infer("reshaper", feed, ["strided"])) == ["strided", "strided.mask"]
    assert list(infer("reshaper", feed, ["strided.mask", "strided"])) == ["strided", "strided.mask"]
    assert list(infer("reshaper", feed, ["square.mask", "mean"])) == ["square.mask", "mean"]
    with triton_refusal("INVALID_ARGUMENT", '"mean" has no sequence axis'):
        infer("reshaper", feed, ["mean.mask"])
    with triton_refusal("INVALID_ARGUMENT", '"square.mask" needs the input "ragtime.lengths"'):
        infer("reshaper", {"x": feed["x"]}, ["square.mask"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {LENGTHS: [1, -2]},
            '"ragtime.lengths", sequence 1: length -2 is not from 0 to the 50 steps of "input_ids"',
        ),
        ({LENGTHS: [51, 2]}, '"ragtime.lengths", sequence 0: length 51 is not from 0 to the 50'),
        ({LENGTHS: [2, 41]}, '"input_ids", sequence 1: 41 steps are more than the 40'),
        ({LENGTHS: [1, 2, 3]}, '"input_ids": it has 2 sequences, but "ragtime.lengths" has 3'),
        ({LENGTHS: [1.0, 2.0]}, '"ragtime.lengths" is FP64 [2], but must be integers'),
        ({LENGTHS: [[1, 2]]}, '"ragtime.lengths" is INT64 [1, 2], but must be integers'),
        ({LENGTHS: np.zeros(0, int)}, '"ragtime.lengths" is INT64 [0]'),
        (
            {"token_type_ids": [[0], [0]]},
            '"token_type_ids" has 1 steps, but input "input_ids" has 50',
        ),
        ({"token_type_ids": [[0] * 50, [7] * 50]}, '"token_type_ids", sequence 1: index 7'),
    ],
)
def test_bad_lengths(infer, change, message):
    with triton_refusal("INVALID_ARGUMENT", message):
        infer("bert", padded_text([1, 2], 50) | {LENGTHS: [1, 2]} | change)


def test_limits_and_bad_padding(infer):
    with triton_refusal("RESOURCE_EXHAUSTED", "101 sequences"):
        infer("double", {"x": steps(101, 1), LENGTHS: [1] * 101})
    for value, message in {
        -1: "UINT8 cannot hold the padding value -1",
        "zero": "a number",
    }.items():
        with triton_refusal("INVALID_ARGUMENT", message):
            infer("double_bytes", {"x": np.uint8([[1]]), LENGTHS: [1]}, padding_value=value)


def test_a_client_that_pads_gets_its_answers_without_the_padding_being_computed(server, infer):
    lengths = [3, 9, 1]
    feed = padded_text(lengths, 30)
    before, after = infer("bert", feed), infer("masked_bert", feed)
    real = feed["attention_mask"].astype(bool)
    assert {k: x.shape for k, x in after.items()} == {k: x.shape for k, x in before.items()}
    assert_near(after["hidden"][real], before["hidden"][real])
    assert_near(after["pooled"], before["pooled"])
    metrics = http_get(server.metrics, "/metrics")[1]
    assert (
        f'ragtime_minibatch_rows_sum{{model="masked_bert",version="1"}} {sum(lengths)}\n' in metrics
    )
    assert_same_bits(infer("masked_bert", feed, ["hidden", "hidden.mask"])["hidden.mask"], real)


def test_masks_that_are_not_right_padded_lose_only_their_trailing_zeros(infer):
    feed = padded_text([5] * 3, 5) | {
        "attention_mask": np.array([[0, 0, 1, 1, 1], [1, 0, 1, 0, 0], [0] * 5])
    }
    reply = infer("masked_bert", feed, ["hidden", "hidden.mask"])
    computed = reply["hidden.mask"]
    assert computed.sum(axis=1).tolist() == [5, 3, 5]
    assert_near(reply["hidden"][computed], infer("bert", feed)["hidden"][computed])


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_with_the_setting_every_shape_stays_as_it_was(infer, rows):
    x = steps(rows, 9, 2)
    before = infer("reshaper", {"x": x})
    after = infer("masked", {"x": x, "mask": np.tile(np.arange(9) < 3, (rows, 1))})
    assert {k: x.shape for k, x in after.items()} == {k: x.shape for k, x in before.items()}
    assert_same_bits(after["time_first"][:3], before["time_first"][:3])
    assert not after["time_first"][3:].any()


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        ("bert", "mask", 'there is no input "mask"'),
        ("reshaper", "x", 'input "x" is not a mask'),
    ],
)
def test_the_setting_must_name_a_mask(model_folder, model, name, message):
    assert message in complaint(
        model_folder / f"{model}.onnx", f"--set={model}.lengths_from={name}"
    )
