"""Models that store or use their weights in the ways that could make a loader hold them twice.

Each function takes the rows and the columns of the weights, and returns a graph. The graphs take
token ids, and their weights come to one such matrix.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.e2e.support.graphs import Graph


def matrix(rows, columns, dtype="float32", seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind != "f":
        return random.integers(np.iinfo(dtype).min // 2, 128, (rows, columns), dtype)
    values = random.random((rows, columns), np.float32)
    values -= 0.5
    return values.astype(dtype, copy=False)


def start():
    g = Graph()
    return g, g.input("ids", "int64", ["batch", "tokens"])


def features(g, ids, count):
    """Floats of shape [batch, tokens, count] that depend on the ids, and need no matrix."""
    x = g.Unsqueeze(g.Cast(ids, to=TensorProto.FLOAT), [-1])
    return g.Sin(g.Mul(x, np.linspace(0.01, 1, count, dtype=np.float32)))


def product(weights):
    """Makes a layout in which one MatMul reads what `weights` returns."""

    def build(rows, columns):
        g, ids = start()
        return g.output("y", g.MatMul(features(g, ids, rows), weights(g, rows, columns)))

    return build


def as_constant_node(g, rows, columns):
    return g.Constant(value=numpy_helper.from_array(matrix(rows, columns)))


def as_float_data(g, rows, columns):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[rows, columns])
    # Packed floats have the bytes of raw data, under another tag.
    raw = TensorProto(raw_data=matrix(rows, columns).tobytes()).SerializeToString()
    tensor.MergeFromString(bytes([TensorProto.FLOAT_DATA_FIELD_NUMBER << 3 | 2]) + raw[1:])
    g.proto.initializer.append(tensor)
    return "w"


def dequantized(g, rows, columns):
    scales = np.linspace(0.001, 0.002, rows, dtype=np.float32)
    return g.DequantizeLinear(matrix(rows, columns, "int8"), scales, axis=0)


def embedding(rows, columns):
    g, ids = start()
    return g.output("y", g.Gather(matrix(rows, columns), ids))


def scaled_product(rows, columns):
    g, ids = start()
    y = g.MatMul(features(g, ids, rows), matrix(rows, columns))
    return g.output("y", g.Mul(y, np.linspace(1, 2, columns, dtype=np.float32)))


def fp16_product(rows, columns):
    g, ids = start()
    x = g.Cast(features(g, ids, rows), to=TensorProto.FLOAT16)
    return g.output("y", g.MatMul(x, matrix(rows, columns, "float16")))


def int8_product(rows, columns):
    g, ids = start()
    x = g.Cast(g.Mul(g.Abs(features(g, ids, rows)), 100.0), to=TensorProto.UINT8)
    return g.output("y", g.MatMulInteger(x, matrix(rows, columns, "int8")))


def layers(weights):
    """Makes a layout of 32 matrices, each of which `weights` makes of an array."""

    def build(rows, columns):
        g, ids = start()
        x = features(g, ids, rows // 32)
        parts = [g.MatMul(x, weights(g, matrix(rows // 32, columns, seed=i))) for i in range(32)]
        return g.output("y", g.Sum(*parts))

    return build


def convolutions(rows, columns):
    """Has 32 convolutions, each with a batch norm that is folded into its weights."""
    g, ids = start()
    filters, channels = rows // 32, columns // 2
    x = g.Transpose(features(g, ids, channels), perm=[0, 2, 1])
    statistics = [np.linspace(1, 2, filters, dtype=np.float32)] * 4
    parts = []
    for i in range(32):
        y = g.Conv(x, matrix(filters, columns, seed=i).reshape(filters, channels, 2), pads=[1, 0])
        parts.append(g.BatchNormalization(y, *statistics))
    return g.output("y", g.Sum(*parts))


def tied(head, dtype="float32"):
    """Makes a layout in which `head` multiplies by the embedding, given as a name and an array."""

    def build(rows, columns):
        g, ids = start()
        values = matrix(rows, columns, dtype)
        table = g.constant(values)
        x = g.Gather(table, ids)
        return g.output("y", head(g, x, table, values)).output("embedded", x)

    return build


def by_gemm(g, x, table, values):
    bias = np.linspace(0, 1, len(values), dtype=np.float32)
    return g.Gemm(g.Flatten(x, axis=2), table, bias, transB=1)


def by_transpose(g, x, table, values):
    return g.MatMul(x, g.Transpose(table))


def by_copy(g, x, table, values):
    multiply = g.MatMul if values.dtype.kind == "f" else g.MatMulInteger
    return multiply(x, values.T)


def as_it_is(g, x, table, values):
    return g.MatMul(features(g, "ids", len(values)), table)


def branches(g, build):
    """An If whose branches both compute what `build` does, as in a merged decoder."""
    condition = g.Greater(g.ReduceMax("ids", keepdims=0), np.int64(9))
    then = g.subgraph({}, lambda inner: [inner.Relu(build(inner))])
    otherwise = g.subgraph({}, lambda inner: [inner.Neg(build(inner))])
    return g.If(condition, then_branch=then, else_branch=otherwise)


def in_both_branches(dtype="float32", copied=False):
    def build(rows, columns):
        g, ids = start()
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        x = g.Cast(features(g, ids, rows), to=element)
        weights = matrix(rows, columns, dtype)
        weights = weights if copied else g.constant(weights)
        bias = np.linspace(0, 1, columns, dtype=dtype)
        return g.output("y", branches(g, lambda inner: inner.Add(inner.MatMul(x, weights), bias)))

    return build


def merged_decoder(g, x, table, values):
    def decode(inner):
        return by_transpose(inner, inner.Add(x, inner.Gather(table, "ids")), table, values)

    return branches(g, decode)


LAYOUTS = {
    "one matrix": product(lambda g, rows, columns: matrix(rows, columns)),
    "one embedding": embedding,
    "a Constant node": product(as_constant_node),
    "float_data": product(as_float_data),
    "a Transpose": product(lambda g, rows, columns: g.Transpose(matrix(columns, rows))),
    "a folded scale": scaled_product,
    "FP16": fp16_product,
    "int8": int8_product,
    "dequantized int8": product(dequantized),
    "32 layers": layers(lambda g, values: values),
    "32 computed layers": layers(lambda g, values: g.Neg(g.Mul(values, 2.0))),
    "32 convolutions": convolutions,
    "tied, by a Gemm": tied(by_gemm),
    "tied, by a Transpose": tied(by_transpose),
    "tied, by a transposed copy": tied(by_copy),
    "tied, untransposed": tied(as_it_is),
    "tied FP16, by a transposed copy": tied(by_copy, "float16"),
    "tied int8, by a transposed copy": tied(by_copy, "uint8"),
    "both branches of an If": in_both_branches(),
    "both branches, in FP16": in_both_branches("float16"),
    "a copy in each branch": in_both_branches(copied=True),
    "a tied merged decoder": tied(merged_decoder),
}
