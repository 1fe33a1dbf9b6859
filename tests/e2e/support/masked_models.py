"""Small models that take a mask, each in another way."""

import numpy as np
from onnx import TensorProto

from tests.e2e.support.graphs import Graph

WIDTH = 8
TOKENS = ["batch", "steps"]


def embed(g, ids):
    return g.Gather(g.weights(200, WIDTH), ids)


def as_floats(g, mask):
    return g.Cast(mask, to=TensorProto.FLOAT)


def attend(g, queries, keys, bias):
    """`bias` is [batch, keys], and very negative at the keys to ignore."""
    scores = g.MatMul(queries, g.Transpose(keys, perm=[0, 2, 1]))
    return g.MatMul(g.Softmax(g.Add(scores, g.Unsqueeze(bias, [1]))), keys)


def bias_of(g, mask):
    return g.Mul(g.Sub(1.0, as_floats(g, mask)), -1e30)


def encoder(shape=TOKENS, mask="attention_mask", dtype="int64", to_bias=bias_of, positions=None):
    """Returns each step's vector `y`, and its score."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", shape))
    if positions:
        x = g.Add(x, g.weights(positions, WIDTH))
    y = attend(g, x, x, to_bias(g, g.input(mask, dtype, shape)))
    return g.output("y", y).output("score", g.ReduceSum(y, [2], keepdims=0))


def reshaped_to_a_fixed_length():
    """The file says that the length is open, but the exporter wrote it into a Reshape."""
    g = Graph()
    x = g.Reshape(embed(g, g.input("input_ids", "int64", TOKENS)), [-1, WIDTH, WIDTH])
    return g.output("y", attend(g, x, x, bias_of(g, g.input("attention_mask", "int64", TOKENS))))


def looked_up_mask():
    """Newer exporters flatten the mask and look it up by computed indices."""
    g = Graph()
    ids, mask = (g.input(name, "int64", [None, None]) for name in ("input_ids", "attention_mask"))
    rows, steps = (g.Range(0, g.Gather(g.Shape(ids), axis), 1) for axis in (0, 1))
    places = g.Add(g.Mul(g.Unsqueeze(rows, [1]), g.Gather(g.Shape(mask), 1)), steps)
    x = embed(g, ids)
    return g.output("y", attend(g, x, x, bias_of(g, g.Gather(g.Reshape(mask, [-1]), places))))


def seq2seq():
    """The file gives the decoder's steps the name of the encoder's."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", TOKENS))
    bias = bias_of(g, g.input("attention_mask", "int64", TOKENS))
    queries = embed(g, g.input("decoder_input_ids", "int64", TOKENS))
    return g.output("y", attend(g, queries, x, bias)).output("encoded", x)


def decoder():
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", [None, None]))
    keys = g.Concat(g.input("earlier", "float32", [None, None, WIDTH]), x, axis=1)
    bias = bias_of(g, g.input("attention_mask", "int64", [None, None]))
    return g.output("y", attend(g, x, keys, bias)).output("present", keys)


def merged_decoder():
    """Like Optimum's: with a cache, one branch slices the mask, and returns a tensor of no rows."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", [None, None]))
    mask = g.input("encoder_attention_mask", "int64", [None, None])
    encoded = g.input("encoder_hidden_states", "float32", [None, None, WIDTH])
    cache = g.input("cache", "float32", [None, None, WIDTH])

    def attend_to(inner, keys):
        sliced = inner.Slice(mask, [0], inner.Shape(keys, start=1, end=2), [1])
        return attend(inner, x, keys, bias_of(inner, sliced))

    def first(inner):
        keys = inner.Tanh(encoded)
        return attend_to(inner, keys), keys

    def later(inner):
        return attend_to(inner, cache), inner.constant(np.zeros((0, 1, WIDTH), "f"))

    branches = {"then_branch": g.subgraph({}, later), "else_branch": g.subgraph({}, first)}
    y, present = g.If(g.input("use_cache", "bool", [1]), outputs=2, **branches)
    return g.output("y", y).output("present", present)


def convolutions():
    """Only a convolution's result meets the mask. One output has every second step."""
    g = Graph()
    x = g.Transpose(g.input("frames", "float32", [None, None, WIDTH]), perm=[0, 2, 1])
    mask = g.Unsqueeze(as_floats(g, g.input("attention_mask", "int64", [None, None])), [1])
    y = g.Mul(g.Conv(x, g.weights(WIDTH, WIDTH, 3), pads=[1, 1]), mask)
    return g.output("y", y).output("strided", g.Conv(y, g.weights(2, WIDTH, 1), strides=[2]))


def wide_filter():
    """It needs three steps, so a shorter text cannot do without its padding."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", TOKENS))
    x = g.Mul(x, g.Unsqueeze(as_floats(g, g.input("attention_mask", "int64", TOKENS)), [2]))
    filtered = g.Conv(g.Transpose(x, perm=[0, 2, 1]), g.weights(2, WIDTH, 3))
    return g.output("y", x).output("highest", g.ReduceMax(filtered, [2], keepdims=0))


def with_prompt():
    """Two steps of the model's own come before the caller's."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", [1, None]))
    mask = g.Concat([[1, 1]], g.input("attention_mask", "int64", [1, None]), axis=1)
    x = g.Concat(g.weights(1, 2, WIDTH), x, axis=1)
    return g.output("y", attend(g, x, x, bias_of(g, mask)))


def recurrent(to_lengths=lambda g, counts: counts):
    g = Graph()
    x = g.Transpose(embed(g, g.input("input_ids", "int64", TOKENS)), perm=[1, 0, 2])
    lengths = g.Cast(to_lengths(g, g.input("counts", "int64", ["batch"])), to=TensorProto.INT32)
    weights = g.weights(1, 3 * WIDTH, WIDTH), g.weights(1, 3 * WIDTH, WIDTH)
    return g.output("y", g.Squeeze(g.GRU(x, *weights, None, lengths, hidden_size=WIDTH), [1]))


def by_lengths():
    g = Graph()
    ids = g.input("input_ids", "int64", TOKENS)
    steps = g.Range(0, g.Gather(g.Shape(ids), 1), 1)
    real = g.Less(steps, g.Unsqueeze(g.input("lengths", "int64", ["batch"]), [1]))
    x = embed(g, ids)
    return g.output("y", attend(g, x, x, bias_of(g, real)))


def no_mask():
    g = Graph()
    return g.output("y", embed(g, g.input("input_ids", "int64", TOKENS)))


def with_pairs_mask():
    """A mask of queries by keys, as PyTorch's scaled_dot_product_attention takes it."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", TOKENS))
    seen = g.input("attention_mask", "bool", [*TOKENS, "steps"])
    scores = g.Where(seen, g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), -1e30)
    return g.output("y", g.MatMul(g.Softmax(scores), x))


def two_masks():
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", TOKENS))
    first, second = (g.input(name, "int64", TOKENS) for name in ("attention_mask", "input_mask"))
    return g.output("y", attend(g, x, x, g.Add(bias_of(g, first), bias_of(g, second))))


def scaled_by(name):
    """The mask only clears values, as one of steps to replace would."""
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", TOKENS))
    keep = g.Sub(1.0, as_floats(g, g.input(name, "int64", TOKENS)))
    return g.output("y", g.Mul(x, g.Unsqueeze(keep, [2])))


def reversed_output():
    g = encoder()
    return g.output("backwards", g.Slice("y", [-1], [-(2**62)], [1], [-1]))


def mask_over_a_prefix():
    """The caller's mask also covers a first step that is the model's own."""
    g = Graph()
    x = g.Concat(g.weights(1, 1, WIDTH), embed(g, g.input("input_ids", "int64", [1, None])), axis=1)
    return g.output("y", attend(g, x, x, bias_of(g, g.input("attention_mask", "int64", [1, None]))))


def decoder_of_sizes(new, past):
    g = Graph()
    x = embed(g, g.input("input_ids", "int64", [None, new]))
    keys = g.Concat(g.input("earlier", "float32", [None, past, WIDTH]), x, axis=1)
    bias = bias_of(g, g.input("attention_mask", "int64", [None, None]))
    return g.output("y", attend(g, x, keys, bias))


def unread_encoder_mask():
    g = no_mask()
    g.input("encoder_attention_mask", "int64", ["batch", "source"])
    return g
