"""Small decoders with random weights, in each form that exporters write."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from tests.e2e.support.graphs import Graph

VOCABULARY = 260
WIDTH = 64
LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Sizes:
    heads: int = 4
    key_heads: int = 2
    size: int = 16
    layers: int = 2
    context: int = 400


class Decoder(Graph):
    """Its weights fit BF16 exactly if `is_narrow`, and have 4 or 8 bits if `bits` says so."""

    def __init__(self, sizes, opset=21, is_narrow=False, bits=None, prefix=""):
        super().__init__(opset, prefix=prefix)
        self.sizes, self.is_narrow, self.bits = sizes, is_narrow, bits

    def matrix(self, rows, columns, spread=1.0):
        values = self.random.normal(0, spread / np.sqrt(rows), (rows, columns)).astype(np.float32)
        return (values.view(np.uint32) & 0xFFFF0000).view(np.float32) if self.is_narrow else values

    def linear(self, x, rows, columns, spread=1.0):
        if self.bits is None:
            return self.MatMul(x, self.matrix(rows, columns, spread))
        blocks = self.random.integers(
            256, size=(columns, rows // 32, 4 * self.bits), dtype=np.uint8
        )
        scales = (
            self.random.uniform(2, 5, columns * rows // 32) * spread / np.sqrt(rows) / 2**self.bits
        )
        sizes = {"K": rows, "N": columns, "bits": self.bits, "block_size": 32}
        return self.node("com.microsoft.MatMulNBits", x, blocks, np.float32(scales), **sizes)

    def embed(self, ids):
        if self.bits != 4:
            return self.Gather(self.matrix(VOCABULARY, WIDTH, 16), ids)
        blocks = self.random.integers(256, size=(VOCABULARY, WIDTH // 32, 16), dtype=np.uint8)
        table = self.Reshape(blocks, [VOCABULARY, WIDTH // 2])
        scales = np.float32(self.random.uniform(0.1, 0.3, (VOCABULARY, WIDTH // 32)))
        return self.node("com.microsoft.GatherBlockQuantized", table, ids, scales, block_size=32)

    def rms_norm(self, x):
        mean = self.ReduceMean(self.Pow(x, 2.0), [-1])
        scale = np.float32(self.random.uniform(0.5, 1.5, WIDTH))
        return self.Mul(scale, self.Mul(x, self.Div(1.0, self.Sqrt(self.Add(mean, 1e-5)))))

    def pasts(self, layer, kind="", length="past"):
        shape = ["batch", self.sizes.key_heads, length, self.sizes.size]
        names = [f"past_key_values.{layer}.{kind}{part}" for part in ("key", "value")]
        return [self.input(name, "float32", shape) for name in names]

    def presents(self, layer, keys, values, kind=""):
        self.output(f"present.{layer}.{kind}key", keys)
        self.output(f"present.{layer}.{kind}value", values)

    def split(self, x, heads):
        return self.Transpose(self.Reshape(x, [0, 0, heads, self.sizes.size]), perm=[0, 2, 1, 3])

    def project(self, x, heads):
        return self.split(self.linear(x, WIDTH, heads * self.sizes.size, 1.5), heads)

    def repeat(self, x):
        heads, groups = self.sizes.heads, self.sizes.heads // self.sizes.key_heads
        if groups == 1:
            return x
        batch, length = self.Shape(x, end=1), self.Shape(x, start=2, end=3)
        shape = self.Concat(
            batch, [self.sizes.key_heads, groups], length, [self.sizes.size], axis=0
        )
        repeated = self.Expand(self.Unsqueeze(x, [2]), shape)
        return self.Reshape(
            repeated, self.Concat(batch, [heads], length, [self.sizes.size], axis=0)
        )

    def attend(self, q, k, v, mask=None):
        scores = self.MatMul(q, self.Transpose(self.repeat(k), perm=[0, 1, 3, 2]))
        scores = self.Mul(scores, self.sizes.size**-0.5)
        weights = self.Softmax(scores if mask is None else self.Add(scores, mask))
        mixed = self.Transpose(self.MatMul(weights, self.repeat(v)), perm=[0, 2, 1, 3])
        return self.Reshape(mixed, [0, 0, self.sizes.heads * self.sizes.size])

    def mask(self, positions, attention_mask, window=None, slope=None):
        """Hides later tokens, and those outside the window. A slope weighs keys by distance."""
        keys = self.Range(0, self.Squeeze(self.Shape(attention_mask, start=1)), 1)
        distances = self.Sub(self.Unsqueeze(positions, [1, 3]), keys)
        real = self.Unsqueeze(self.Cast(attention_mask, to=TensorProto.BOOL), [1, 2])
        seen = self.And(self.GreaterOrEqual(distances, 0), real)
        if window:
            seen = self.And(seen, self.Less(distances, window))
        bias = self.Mul(self.Cast(distances, to=TensorProto.FLOAT), -slope) if slope else 0.0
        return self.Where(seen, bias, LOWEST)

    def angles(self, count):
        size = self.sizes.size
        return np.float32(np.outer(np.arange(count), 1e4 ** (-np.arange(0, size, 2) / size)))

    def stack(self, x, attention):
        """`attention` takes a layer's number and its input."""
        for layer in range(self.sizes.layers):
            mixed = attention(layer, self.rms_norm(x))
            x = self.Add(x, self.linear(mixed, self.sizes.heads * self.sizes.size, WIDTH))
            normed = self.rms_norm(x)
            gate, up = self.linear(normed, WIDTH, 96), self.linear(normed, WIDTH, 96)
            x = self.Add(
                x, self.linear(self.Mul(self.Mul(gate, self.Sigmoid(gate)), up), 96, WIDTH)
            )
        return self.linear(self.rms_norm(x), WIDTH, VOCABULARY, 2)

    def token_inputs(self, *names):
        lengths = {"attention_mask": "total"}
        return [self.input(name, "int64", ["batch", lengths.get(name, "new")]) for name in names]


def rotary(sizes, is_narrow=False, is_causal=True, **mask_options):
    """As Optimum exports Llama, with rotated halves and repeated heads."""
    g = Decoder(sizes, is_narrow=is_narrow)
    ids, attention_mask, positions = g.token_inputs("input_ids", "attention_mask", "position_ids")
    mask = g.mask(positions, attention_mask, **mask_options) if is_causal else None
    angles = g.Mul(g.Unsqueeze(g.Cast(positions, to=1), [1, 3]), np.tile(g.angles(2)[1], 2))
    cos, sin, half = g.Cos(angles), g.Sin(angles), sizes.size // 2

    def rotate(x):
        first, second = g.Slice(x, [0], [half], [3]), g.Slice(x, [half], [2**62], [3])
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(second), first, axis=-1), sin))

    def attention(layer, x):
        past_keys, past_values = g.pasts(layer)
        keys = g.Concat(past_keys, rotate(g.project(x, sizes.key_heads)), axis=2)
        values = g.Concat(past_values, g.project(x, sizes.key_heads), axis=2)
        g.presents(layer, keys, values)
        return g.attend(rotate(g.project(x, sizes.heads)), keys, values, mask)

    return g.output("logits", g.stack(g.embed(ids), attention))


def learned_positions(sizes):
    """As Optimum exports GPT-2, with one product for queries, keys and values."""
    g = Decoder(sizes)
    ids, attention_mask, positions = g.token_inputs("input_ids", "attention_mask", "position_ids")
    mask = g.mask(positions, attention_mask)

    def attention(layer, x):
        packed = g.linear(x, WIDTH, 3 * sizes.heads * sizes.size, 1.5)
        q, *new = (
            g.split(each, sizes.heads) for each in g.Split(packed, axis=2, num_outputs=3, outputs=3)
        )
        keys, values = (g.Concat(*pair, axis=2) for pair in zip(g.pasts(layer), new, strict=True))
        g.presents(layer, keys, values)
        return g.attend(q, keys, values, mask)

    x = g.Add(g.embed(ids), g.Gather(g.matrix(sizes.context, WIDTH, 16), positions))
    return g.output("logits", g.stack(x, attention))


def group_query(sizes, bits=None, **attributes):
    """As ONNX Runtime GenAI writes it, which leaves the size of a past's heads open."""
    g = Decoder(sizes, bits=bits)
    ids, attention_mask = g.token_inputs("input_ids", "attention_mask")
    last_keys = g.Cast(g.Sub(g.ReduceSum(attention_mask, [1], keepdims=0), 1), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(attention_mask), 1), to=TensorProto.INT32)
    tables = [g.constant(each(g.angles(sizes.context))) for each in (np.cos, np.sin)]
    attributes |= {"num_heads": sizes.heads, "kv_num_heads": sizes.key_heads, "do_rotary": 1}

    def attention(layer, x):
        packed = g.linear(x, WIDTH, (sizes.heads + 2 * sizes.key_heads) * sizes.size, 1.5)
        inputs = packed, None, None, *g.pasts(layer), last_keys, total, *tables, None, None, None
        for past in g.proto.input[-2:]:
            past.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
        y, *presents = g.node("com.microsoft.GroupQueryAttention", *inputs, outputs=3, **attributes)
        g.presents(layer, *presents)
        return y

    return g.output("logits", g.stack(g.embed(ids), attention))


def standard(sizes):
    """With the operators of opset 23."""
    g = Decoder(sizes, opset=23)
    ids, attention_mask, positions = g.token_inputs("input_ids", "attention_mask", "position_ids")
    mask = g.mask(positions, attention_mask)
    tables = [g.constant(each(g.angles(sizes.context))) for each in (np.cos, np.sin)]

    def attention(layer, x):
        q, k = (
            g.RotaryEmbedding(g.project(x, n), *tables, positions)
            for n in (sizes.heads, sizes.key_heads)
        )
        y, *presents = g.Attention(
            q, k, g.project(x, sizes.key_heads), mask, *g.pasts(layer), outputs=3
        )
        g.presents(layer, *presents)
        return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, sizes.heads * sizes.size])

    return g.output("logits", g.stack(g.embed(ids), attention))


def encoder(takes_features):
    g = Decoder(Sizes())
    if takes_features:
        features = g.input("input_features", "float32", ["batch", 8, "frames"])
        x = g.linear(g.Transpose(features, perm=[0, 2, 1]), 8, WIDTH)
    else:
        x = g.embed(g.token_inputs("input_ids")[0])
    return g.output("last_hidden_state", g.Tanh(g.linear(x, WIDTH, WIDTH)))


def merged(sizes):
    """A decoder of Optimum's for after an encoder. Its branches have the same weights."""
    g = Decoder(sizes)
    (ids,) = g.token_inputs("input_ids")
    states = g.input("encoder_hidden_states", "float32", ["batch", "source", WIDTH])
    own = [g.pasts(layer, "decoder.") for layer in range(sizes.layers)]
    cross = [g.pasts(layer, "encoder.", "source") for layer in range(sizes.layers)]

    def branch(is_first):
        b = Decoder(sizes, prefix="first/" if is_first else "later/")
        presents = []

        def attention(layer, x):
            pair = [b.project(x, sizes.key_heads) for _ in range(2)]
            source = [b.project(states, sizes.key_heads) for _ in range(2)]
            if not is_first:
                pair = [b.Concat(*each, axis=2) for each in zip(own[layer], pair, strict=True)]
            presents.extend(
                pair + (source if is_first else [b.Identity(np.zeros((0, 4, 1, 16), "f"))] * 2)
            )
            x = b.Add(x, b.attend(b.project(x, sizes.heads), *pair))
            return b.attend(b.project(x, sizes.heads), *(source if is_first else cross[layer]))

        position = [0] if is_first else b.Shape(own[0][0], start=2, end=3)
        x = b.Add(b.embed(ids), b.Gather(b.matrix(sizes.context, WIDTH, 16), position))
        logits = b.stack(x, attention)
        for index, value in enumerate([logits, *presents]):
            b.output(f"{b.prefix}y{index}", value)
        return b.proto

    branches = {"then_branch": branch(False), "else_branch": branch(True)}
    logits, *presents = g.If(
        g.input("use_cache_branch", "bool", [1]), outputs=1 + 4 * sizes.layers, **branches
    )
    g.output("logits", logits)
    for layer in range(sizes.layers):
        g.presents(layer, *presents[4 * layer : 4 * layer + 2], "decoder.")
        g.presents(layer, *presents[4 * layer + 2 : 4 * layer + 4], "encoder.")
    return g
