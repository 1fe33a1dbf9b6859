"""Predict on sequences that the caller has padded."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import TensorProto
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support import masked_models as masked
from tests.e2e.support import models
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    model_infer,
    reference,
    refusal,
    run,
)
from tests.e2e.support.load import metric
from tests.e2e.support.masked_models import WIDTH, encoder

POOLS = {
    "mean": lambda y: y.mean(axis=0, dtype=float).astype(y.dtype),
    "max": lambda y: y.max(axis=0),
    "first": lambda y: y[0],
    "last": lambda y: y[-1],
}
GRAPHS = {
    "bert": models.bert(),
    "encoder": encoder(),
    "bool": encoder(dtype="bool"),
    "half": encoder(dtype="float16"),
    "input_mask": encoder(mask="input_mask:0"),
    "inverted": encoder(
        mask="src_key_padding_mask", dtype="bool", to_bias=lambda g, m: g.Where(m, -1e30, 0.0)
    ),
    "additive": encoder(dtype="float32", to_bias=lambda g, m: g.Cast(m, to=TensorProto.FLOAT)),
    "looked_up": masked.looked_up_mask(),
    # As many steps as features, so that no size gives an axis away.
    "fixed": encoder(["batch", WIDTH]),
    "fixed_for_one": encoder([1, WIDTH]),
    "fixed_by_a_table": encoder(positions=WIDTH),
    "fixed_by_a_reshape": masked.reshaped_to_a_fixed_length(),
    "any_name": encoder(mask="src_mask"),
    "one_is_padding": encoder(to_bias=lambda g, m: g.Mul(masked.as_floats(g, m), -1e9)),
    "one_is_real": encoder(mask="key_padding_mask"),
    "shifted": encoder(dtype="float32", to_bias=lambda g, m: g.Mul(g.Add(m, -1.0), 1e4)),
    "logarithm": encoder(dtype="float32", to_bias=lambda g, m: g.Log(g.Add(m, 1e-30))),
    "clipped": encoder(dtype="float32", to_bias=lambda g, m: g.Clip(m, -1e3, 0.0)),
    "pairs": masked.with_pairs_mask(),
    "two_masks": masked.two_masks(),
    "reversed": masked.reversed_output(),
    "prefix": masked.mask_over_a_prefix(),
    "one_new_step": masked.decoder_of_sizes(1, None),
    "fixed_past": masked.decoder_of_sizes(None, 3),
    "unread": masked.unread_encoder_mask(),
    "to_replace": masked.scaled_by("input_mask"),
    "contradicted": masked.scaled_by("attention_mask"),
    "at_least_one": masked.recurrent(lambda g, counts: g.Max(counts, 1)),
    "unknown_mask": encoder(mask="valid"),
    "seq2seq": masked.seq2seq(),
    "decoder": masked.decoder(),
    "merged": masked.merged_decoder(),
    "convolutions": masked.convolutions(),
    "wide_filter": masked.wide_filter(),
    "prompt": masked.with_prompt(),
    "recurrent": masked.recurrent(),
    "by_lengths": masked.by_lengths(),
    "no_mask": masked.no_mask(),
}
# Each has the file of another, and a setting.
SET = {
    "every_step": ("encoder", "none"),
    "named_mask": ("unknown_mask", "valid"),
    "named_lengths": ("by_lengths", "lengths"),
    "named_seq2seq": ("seq2seq", "attention_mask"),
    "named_decoder": ("decoder", "attention_mask"),
    "named_fixed": ("fixed", "attention_mask"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    for name, graph in GRAPHS.items():
        graph.save(folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    paths = [f"{name}={folder}/{file}.onnx" for name, (file, _) in SET.items()]
    settings = [f"--set={name}.lengths_from={value}" for name, (_, value) in SET.items()]
    with LocalServer(folder, *paths, *settings) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc) as connected:
        yield connected


@pytest.fixture(scope="module")
def triton_client(server):
    with triton.InferenceServerClient(server.grpc) as connected:
        yield connected


def bits(text):
    return [int(digit) for digit in text]


def padded(*masks):
    """Ids, with zeros where the masks have them."""
    mask = np.array(masks)
    ids = np.random.default_rng(0).integers(1, 100, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask}


def as_onnx_runtime(folder, name, feed):
    return reference(folder / f"{name}.onnx").run(None, feed)


def steps(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def test_trailing_padding_is_not_computed_and_the_reply_keeps_its_width(server, client):
    lengths, width = [3, 9, 1], models.POSITIONS + 5  # Only the real steps have to fit the model.
    feed = padded(*(np.arange(width) < n for n in np.array(lengths)))
    feed["attention_mask"] = feed["attention_mask"].astype(np.int64)
    hidden, pooled = client.predict("bert", feed, padding_value=-7).values()
    assert metric(server, "ragtime_minibatch_rows_sum", model="bert") == sum(lengths)
    assert_same_bits(hidden.mask, feed["attention_mask"].astype(bool))
    assert hidden.values.shape == (3, width, models.WIDTH)
    assert (hidden.values[~hidden.mask] == -7).all()
    alone = client.predict(
        "bert", [ids[:n] for ids, n in zip(feed["input_ids"], lengths, strict=True)]
    )
    assert_same_bits(hidden.values[hidden.mask], np.concatenate(alone["hidden"].unpadded()))
    assert_same_bits(pooled.values, alone["pooled"].values)


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize(
    ("model", "name", "spell"),
    [
        ("encoder", "attention_mask", lambda mask: mask),
        ("bool", "attention_mask", lambda mask: mask != 0),
        ("half", "attention_mask", lambda mask: mask.astype("float16")),
        ("input_mask", "input_mask:0", lambda mask: mask),
        ("inverted", "src_key_padding_mask", lambda mask: mask == 0),
        ("additive", "attention_mask", lambda mask: np.where(mask, 0, -1e4).astype("f")),
        ("looked_up", "attention_mask", lambda mask: mask),
        ("named_mask", "valid", lambda mask: mask),
        ("any_name", "src_mask", lambda mask: mask),
        ("one_is_padding", "attention_mask", lambda mask: 1 - mask),
        ("one_is_real", "key_padding_mask", lambda mask: mask),
        ("shifted", "attention_mask", lambda mask: mask),
        ("logarithm", "attention_mask", lambda mask: mask),
        ("clipped", "attention_mask", lambda mask: np.where(mask, 0, -100)),
        ("pairs", "attention_mask", lambda mask: np.tril(mask[:, None] * mask[:, :, None] ** 0)),
        (
            "prefix",
            "attention_mask",
            lambda mask: np.pad(mask, [(0, 0), (1, 0)], constant_values=1),
        ),
        ("recurrent", "counts", lambda mask: mask.sum(axis=1)),
        ("named_lengths", "lengths", lambda mask: mask.sum(axis=1)),
    ],
)
def test_each_form_of_mask_gives_the_bits_of_the_unpadded_sequence(
    client, model, name, spell, pool
):
    ids, mask = padded([1, 1, 1, 0, 0], [1, 0, 0, 0, 0], [1] * 5).values()
    ours = client.predict(model, {"input_ids": ids, name: spell(mask)}, reduce=pool)["y"].values
    for row, length in enumerate(mask.sum(axis=1)):
        alone = {"input_ids": ids[[row], :length], name: spell(mask[[row], :length])}
        assert_same_bits(ours[row], POOLS[pool](client.predict(model, alone)["y"].values[0]))


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize(
    "model", ["encoder", "fixed", "fixed_for_one", "fixed_by_a_table", "fixed_by_a_reshape"]
)
def test_reductions_go_over_the_steps_that_the_mask_keeps(client, folder, model, pool):
    feed = padded(*map(bits, ["00000011", "10101000", "11000000", "10000000", "11111111"]))
    y = client.predict(model, feed)["y"]
    assert_same_bits(y.mask, feed["attention_mask"].astype(bool))
    pooled = client.predict(model, feed, outputs="y", reduce=pool)["y"].values
    for row, real in enumerate(y.mask):
        expected = as_onnx_runtime(folder, model, {k: x[[row]] for k, x in feed.items()})[0][0]
        assert_near(y.unpadded()[row], expected[real])
        assert_near(pooled[row], POOLS[pool](expected[real]))


@pytest.mark.parametrize("model", ["encoder", "fixed"])
def test_argmax_and_normalize_along_the_steps_leave_the_padding_out(client, model):
    feed = padded(*map(bits, ["01010101", "00100000", "01100000", "10000001"]))
    score = client.predict(model, feed)["score"]
    hidden = np.where(score.mask, score.values, -np.inf)
    places, shares = client.predict(
        model, feed, outputs="score", reduce="argmax", normalize=True
    ).values()
    assert places.values.tolist() == hidden.argmax(axis=1).tolist()
    np.testing.assert_allclose(shares.values, np.exp(hidden).max(1) / np.exp(hidden).sum(1), 1e-6)
    unit = client.predict(model, feed, outputs="score", normalize=True)["score"]
    np.testing.assert_allclose([np.linalg.norm(row) for row in unit.unpadded()], 1, 1e-6)


def test_argmax_of_each_step_keeps_the_width_and_the_mask(client):
    feed = padded([0, 1, 1, 0, 0], [1, 1, 0, 0, 0])
    places = client.predict("encoder", feed, outputs="y", reduce="argmax", padding_value=-1)["y"]
    assert_same_bits(places.mask, feed["attention_mask"].astype(bool))
    assert places.values[:, 3:].tolist() == [[-1, -1]] * 2


def test_a_sequence_with_no_real_step_gives_the_padding_value(client):
    feed = padded([0, 0, 0])
    assert client.predict("encoder", feed)["y"].mask.tolist() == [[0, 0, 0]]
    pooled = client.predict("encoder", feed, reduce="mean", padding_value=-3)["y"]
    assert pooled.values.tolist() == [[-3] * WIDTH]


def test_none_computes_every_step_as_plain_model_infer_does(client, triton_client, folder):
    feed = padded([1, 1, 0, 0], [0, 1, 1, 1])
    expected = as_onnx_runtime(folder, "encoder", feed)[0]
    y = client.predict("every_step", feed)["y"]
    assert y.mask.all()
    assert_near(y.values, expected)
    assert_near(model_infer(triton_client, "encoder", feed)[0], expected)


@pytest.mark.parametrize("decoder_width", [3, 4, 5])
def test_the_graph_says_which_inputs_are_cut(client, triton_client, folder, decoder_width):
    feed = padded([1, 1, 0, 0]) | {"decoder_input_ids": np.arange(decoder_width)[None] + 1}
    expected = as_onnx_runtime(folder, "seq2seq", feed)[0]
    y, encoded = client.predict("seq2seq", feed).values()
    assert (y.lengths.tolist(), encoded.mask.tolist()) == ([decoder_width], [[1, 1, 0, 0]])
    assert_near(y.values, expected)
    assert_near(model_infer(triton_client, "named_seq2seq", feed)[0], expected)
    with_lengths = feed | {"ragtime.lengths": np.array([2])}
    assert_near(model_infer(triton_client, "seq2seq", with_lengths)[0], expected)


def test_model_infer_does_not_cut_a_model_of_fixed_length(triton_client, folder):
    feed = padded(bits("11000000"), bits("10000000"))
    expected = as_onnx_runtime(folder, "fixed", feed)[0]
    assert_near(model_infer(triton_client, "named_fixed", feed)[0], expected)


@pytest.mark.parametrize("past", [0, 1, 3])
def test_a_decoders_mask_spans_its_past(client, triton_client, folder, past):
    feed = {"input_ids": np.array([[5, 6]]), "earlier": steps(1, past, WIDTH)}
    prediction = client.predict("decoder", feed)
    assert prediction.filled_inputs == ["attention_mask"]
    ones = {"attention_mask": np.ones((1, past + 2), np.int64)}
    assert_near(prediction["y"].values, as_onnx_runtime(folder, "decoder", feed | ones)[0])

    feed |= {
        "input_ids": np.array([[5, 6, 0]]),
        "attention_mask": np.array([[1] * (past + 2) + [0]]),
    }
    y, present = client.predict("decoder", feed).values()
    assert y.mask.tolist() == [[1, 1, 0]]
    assert present.mask.tolist() == feed["attention_mask"].tolist()
    assert_same_bits(y.unpadded()[0], prediction["y"].values[0])
    assert_same_bits(model_infer(triton_client, "named_decoder", feed)[0], y.values)


def test_a_past_that_a_reply_has_padded_needs_its_mask(client):
    first = client.predict("decoder", {"input_ids": [[5, 6], [7]], "earlier": steps(2, 0, WIDTH)})
    feed = {"input_ids": [[8], [9]], "earlier": first["present"].values}
    with refusal("INVALID_ARGUMENT", '"attention_mask", sequence 1', '"earlier" ends in zeros'):
        client.predict("decoder", feed)
    with_mask = client.predict("decoder", feed | {"attention_mask": [[1, 1, 1], [1, 0, 1]]})
    unpadded = client.predict("decoder", feed | {"earlier": first["present"].unpadded()})
    assert_near(with_mask["y"].values, unpadded["y"].values)


def test_padding_in_the_past_is_never_cut(client, folder):
    feed = {
        "input_ids": np.array([[5]]),
        "earlier": steps(1, 3, WIDTH),
        "attention_mask": np.array([[0, 1, 0, 1]]),
    }
    y, present = client.predict("decoder", feed).values()
    assert (y.mask.tolist(), present.mask.tolist()) == ([[1]], [[0, 1, 0, 1]])
    assert_near(y.values, as_onnx_runtime(folder, "decoder", feed)[0])


def test_a_merged_decoders_cache_can_be_fed_back(client):
    feed = {
        "input_ids": [[5], [6]],
        "encoder_attention_mask": [[1, 1, 1, 0], [1, 0, 0, 0]],
        "encoder_hidden_states": steps(2, 4, WIDTH),
        "cache": np.zeros((2, 1, WIDTH), "f"),
        "use_cache": [False, False],
    }
    first = client.predict("merged", feed)
    assert first["present"].mask.tolist() == feed["encoder_attention_mask"]
    feed |= {"cache": first["present"].values, "use_cache": [True, True]}
    later = client.predict("merged", feed)
    assert_same_bits(later["y"].values, first["y"].values)
    assert later["present"].lengths.tolist() == [0, 0]


def test_outputs_that_follow_the_steps_in_another_way(client):
    feed = {"frames": steps(1, 8, WIDTH), "attention_mask": [[1] * 3 + [0] * 5]}
    y, strided = client.predict("convolutions", feed).values()
    assert (y.values.shape, strided.mask.tolist()) == ((1, WIDTH, 8), [[1, 1, 0, 0]])
    alone = client.predict("convolutions", [feed["frames"][0, :3]], reduce="mean")
    for name, pooled in client.predict("convolutions", feed, reduce="mean").items():
        assert_same_bits(pooled.values, alone[name].values)

    feed["attention_mask"] = [[0] * 5 + [1] * 3]
    assert client.predict("convolutions", feed)["y"].mask.tolist() == feed["attention_mask"]
    with refusal("INVALID_ARGUMENT", 'output "strided", sequence 0', "lengths_from=none"):
        client.predict("convolutions", feed, reduce="mean")


def test_padding_that_the_model_needs_is_computed(client, folder):
    feed = padded([1, 1, 0, 0, 0])
    y, highest = client.predict("wide_filter", feed).values()
    assert y.mask.tolist() == [[1, 1, 0, 0, 0]]
    assert_near(highest.values, as_onnx_runtime(folder, "wide_filter", feed)[1])


def test_the_models_own_first_steps_are_real(client):
    y = client.predict("prompt", padded([0, 1, 1, 0]))["y"]
    assert y.mask.tolist() == [[1, 1, 0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("model", "with_padding", "without", "words"),
    [
        ("unknown_mask", {"valid": [[1, 1, 1, 0]]}, {"valid": [[1] * 4]}, "lengths_from=valid"),
        ("to_replace", {"input_mask": [[0, 1, 0, 0]]}, {"input_mask": [[0] * 4]}, "may mark"),
        (
            "contradicted",
            {"attention_mask": [[0, 1, 0, 0]]},
            {"attention_mask": [[0] * 4]},
            "may mark",
        ),
        ("at_least_one", {"counts": [3]}, {"counts": [4]}, "lengths_from=counts"),
        ("by_lengths", {"lengths": [3]}, {"lengths": [4]}, "lengths_from=lengths"),
        ("no_mask", {}, {"input_ids": [[101, 7, 102]]}, "the model has no mask"),
    ],
)
def test_what_may_be_padding_is_not_reduced_in_silence(client, model, with_padding, without, words):
    ids = {"input_ids": [[101, 7, 102, 0]]}
    with refusal("INVALID_ARGUMENT", words):
        client.predict(model, ids | with_padding, reduce="mean")
    assert client.predict(model, ids | with_padding)["y"].values.shape == (1, 4, WIDTH)
    assert client.predict(model, ids | without, reduce="mean")["y"].values.shape == (1, WIDTH)


@pytest.mark.parametrize("model", ["one_is_padding", "shifted", "clipped"])
def test_a_mask_that_is_left_out_hides_nothing_whatever_its_kind(client, model):
    ids = [[5, 6, 7]]
    assert_same_bits(
        client.predict(model, ids)["y"].values, client.predict("encoder", ids)["y"].values
    )


@pytest.mark.parametrize(("model", "ids"), [("one_new_step", [5]), ("fixed_past", [5, 6])])
def test_a_mask_is_filled_in_where_the_past_or_the_new_steps_are_fixed(client, folder, model, ids):
    feed = {"input_ids": np.array([ids]), "earlier": steps(1, 3, WIDTH)}
    ones = {"attention_mask": np.ones((1, 3 + len(ids)), np.int64)}
    assert_near(
        client.predict(model, feed)["y"].values, as_onnx_runtime(folder, model, feed | ones)[0]
    )


def test_a_step_is_real_only_if_all_its_masks_say_so(client):
    feed = padded(bits("011110")) | {"input_mask": [bits("110100")]}
    assert client.predict("two_masks", feed)["y"].mask.tolist() == [bits("010100")]


@pytest.mark.parametrize(
    ("model", "mask"),
    [
        ("pairs", {"attention_mask": np.tri(4, k=-1, dtype=bool)[None]}),
        ("to_replace", {"input_mask": np.array([[0, 0, 1, 1]])}),
        ("unread", {"encoder_attention_mask": np.array([[1, 1, 0, 0]])}),
    ],
)
def test_steps_that_a_mask_does_not_show_to_be_padding_are_kept(client, folder, model, mask):
    feed = {"input_ids": np.array([[5, 6, 7, 8]])} | mask
    y = client.predict(model, feed)["y"]
    assert y.mask.all()
    assert_near(y.values, as_onnx_runtime(folder, model, feed)[0])


def test_an_output_in_reverse_order_does_not_get_the_masks_order(client):
    with refusal("INVALID_ARGUMENT", 'output "backwards"', "cannot be cut"):
        client.predict("reversed", padded([0, 1, 1]), reduce="mean")


def test_a_mask_of_another_width_cuts_nothing(client):
    with refusal("INVALID_ARGUMENT", "cannot broadcast"):
        client.predict("encoder", {"input_ids": [[5, 6, 7]], "attention_mask": [[1, 0]]})


def test_check_says_what_a_mask_is_for(folder):
    for name, line in {
        "seq2seq": '"attention_mask" marks the padding of "input_ids", which is cut',
        "fixed": '"attention_mask" marks the padding of "input_ids", which this model must compute',
    }.items():
        assert line in run("ragtime-server", "--check", folder / f"{name}.onnx").stdout
