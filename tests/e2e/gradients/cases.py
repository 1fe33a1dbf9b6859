"""Small functions, which between them use every rule of differentiation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.e2e.support.graphs import Graph


class TypedGraph(Graph):
    """Its weights, and the floats that it is given, have its own type."""

    def __init__(self, dtype, opset=21):
        super().__init__(opset)
        self.dtype = np.dtype(dtype)

    def constant(self, value, name=None):
        is_float = np.asarray(value).dtype.kind == "f"
        return super().constant(np.asarray(value, self.dtype) if is_float else value, name)


@dataclass(frozen=True)
class Function:
    build: Callable
    """It takes a graph and the inputs' names to a value, or to a list of them."""
    shapes: tuple
    """A size that is a string is left open in the dynamic form of the model."""
    opset: int = 21
    domain: Callable = lambda x: x
    """It takes normally distributed values to those that the function is tried on."""


def function(build, *shapes, **options):
    return Function(build, shapes, **options)


def node(op, *shapes, opset=21, domain=Function.domain, more=(), **attributes):
    """One node of variables, and then of the constants in `more`."""
    return Function(lambda g, *xs: g.node(op, *xs, *more, **attributes), shapes, opset, domain)


def positive(x):
    return np.abs(x) + 0.5


def within_one(x):
    return np.tanh(x) * 0.9


def cell(op, gates, *, states, lengths=None, peepholes=False, steps=5, batch=3, **attributes):
    """The variables are the input and the initial states."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    units, features = 5, 4

    def build(g, x, *initial):
        shapes = [(gates * units, features), (gates * units, units), (2 * gates * units,)]
        inputs = [*(g.weights(directions, *each) for each in shapes), lengths, *initial]
        if peepholes:
            inputs.append(g.weights(directions, 3 * units))
        return g.node(op, x, *inputs, outputs=2 + (op == "LSTM"), hidden_size=units, **attributes)

    x, state = (str(steps), str(batch), features), (directions, str(batch), units)
    if attributes.get("layout"):
        x, state = (x[1], x[0], x[2]), (state[1], state[0], state[2])
    return Function(build, (x, *[state] * states))


def convolution(x, weights, op="Conv", **attributes):
    """Once with constant weights, and once with them and the bias as variables."""
    filters = weights[0] if op == "Conv" else weights[1] * attributes.get("group", 1)

    def fixed(g, x):
        return g.node(op, x, g.weights(*weights), g.weights(filters), **attributes)

    both = {"": Function(fixed, (x,))}
    if attributes.get("auto_pad") is None or "strides" not in attributes:
        both["_weights"] = node(op, x, weights, (filters,), **attributes)
    return both


def nested(g, x, other):
    lengths = np.int64([3, 0, 4])
    steps = g.ToSequence(x, lengths)
    mixed = g.Mul(g.MatMul(steps, g.weights(2, 3)), g.ToSequenceLike(other, steps))
    scores = g.MatMul(mixed, g.Transpose(mixed, perm=[0, 2, 1]))
    total = g.ReduceSum(mixed, [1, 2], keepdims=0)
    return [
        g.UnpackSequence(g.Softmax(mixed, axis=1), padding_value=7.0),
        g.UnpackSequence(g.Mul(g.Tanh(scores), 0.5)),
        g.UnpackSequence(total),
    ]


def picked(g, x, other, index):
    """Most of it needs only the step that is picked at its end."""
    mixed = g.CumSum(g.CumSum(x, 1), 1, reverse=1)
    hidden = g.Add(g.Gelu(g.MatMul(mixed, g.weights(6, 6))), other)
    shared = g.Tanh(x)
    normal = g.LayerNormalization(g.Mul(g.Add(hidden, shared), g.weights(4, 1)), g.weights(6))
    return [g.Gather(normal, index, axis=1), g.Gather(shared, -1 - index, axis=1)]


IMAGE = ("2", 4, "7", "6")
LENGTHS = np.int32([5, 0, 2])
MASK = np.array([[True, True, False, True], [False] * 4, [True, False, False, False]])

CONVOLUTIONS = {
    "plain": convolution(IMAGE, (3, 4, 3, 2)),
    "pointwise": convolution(IMAGE, (3, 4, 1, 1)),
    "padded": convolution(IMAGE, (3, 4, 3, 3), pads=[1, 0, 2, 1], dilations=[2, 1]),
    "overpadded": convolution(IMAGE, (3, 4, 2, 1), pads=[3, 1, 0, 2]),
    "strided": convolution(IMAGE, (3, 4, 3, 2), strides=[2, 3], pads=[1, 0, 0, 1]),
    "sparse": convolution(IMAGE, (3, 4, 1, 2), strides=[4, 3], dilations=[1, 2]),
    "groups": convolution(IMAGE, (6, 2, 3, 3), group=2, pads=[1] * 4),
    "strided_groups": convolution(IMAGE, (6, 2, 3, 3), group=2, strides=[2, 1]),
    "depthwise": convolution(IMAGE, (4, 1, 3, 3), group=4, pads=[1] * 4),
    "depthwise_strided": convolution(IMAGE, (4, 1, 3, 3), group=4, pads=[1] * 4, strides=[2, 2]),
    "depthwise_doubled": convolution(IMAGE, (8, 1, 3, 3), group=4, strides=[2, 2]),
    "same": convolution(IMAGE, (3, 4, 2, 4), auto_pad="SAME_LOWER"),
    "same_upper": convolution(IMAGE, (3, 4, 4, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    "same_lower": convolution(IMAGE, (3, 4, 4, 3), auto_pad="SAME_LOWER", strides=[2, 2]),
    "1d": convolution(("2", 3, "11"), (2, 3, 4), strides=[3], pads=[2, 1]),
    "3d": convolution(("1", 2, "4", "3", "5"), (2, 2, 2, 2, 3), strides=[1, 1, 2]),
    "transposed": convolution(IMAGE, (4, 3, 3, 2), "ConvTranspose"),
    "transposed_strided": convolution(
        IMAGE,
        (4, 3, 3, 2),
        "ConvTranspose",
        strides=[2, 3],
        pads=[1, 0, 2, 1],
        output_padding=[1, 2],
        group=2,
    ),
    "transposed_depthwise": convolution(
        IMAGE, (4, 1, 3, 2), "ConvTranspose", group=4, strides=[2, 1]
    ),
    "transposed_spare": convolution(
        ("1", 2, "4"), (2, 2, 2), "ConvTranspose", dilations=[3], output_padding=[2]
    ),
    "transposed_same": convolution(
        IMAGE, (4, 2, 3, 3), "ConvTranspose", auto_pad="SAME_UPPER", strides=[2, 2]
    ),
}

POOLS = {
    "apart": {"kernel_shape": [2, 2], "strides": [2, 2]},
    "overlapping": {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 1, 1, 0]},
    "ceil": {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
    "dilated": {"kernel_shape": [2, 2], "dilations": [2, 3]},
    "same": {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
}

OF_ANY_NUMBER = (
    "Abs Asinh Atan Celu Cos Cosh Dropout Elu Erf Exp Gelu HardSigmoid HardSwish Identity "
    "LeakyRelu Mish Neg Relu Selu Shrink Sigmoid Sin Sinh Softplus Softsign Tanh ThresholdedRelu"
).split()
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Sum SumSquare".split()

FUNCTIONS = {
    **{op: node(op, ("3", "9"), domain=lambda x: 2.5 * x) for op in OF_ANY_NUMBER},
    **{op: node(op, ("7",), domain=positive) for op in ("Log", "Reciprocal", "Sqrt")},
    **{op: node(op, ("7",), domain=within_one) for op in ("Acos", "Asin", "Atanh", "Tan")},
    **{f"{op}_alpha": node(op, ("7",), alpha=0.7) for op in ("Celu", "Elu", "HardSigmoid", "Selu")},
    "Acosh": node("Acosh", ("7",), domain=lambda x: positive(x) + 1),
    "Gelu_tanh": node("Gelu", ("9",), approximate="tanh"),
    "LeakyRelu_negative": node("LeakyRelu", ("9",), alpha=-0.5),
    "Swish": node("Swish", ("9",), opset=24, alpha=1.7),
    "Swish_spelt": function(lambda g, x: g.Mul(x, g.Sigmoid(x)), ("9",)),
    "Gelu_spelt": function(
        lambda g, x: g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), ("9",)
    ),
    "Cast": function(lambda g, x: g.CastLike(g.Tanh(g.Cast(x, to=11)), x), ("5",)),
    "Clip": node("Clip", ("20",), more=(-0.5, 0.8)),
    "Clip_low": node("Clip", ("20",), more=(-0.5,)),
    "Clip_bounds": function(
        lambda g, x, a: g.Clip(x, g.Neg(g.Abs(a)), g.Add(g.Abs(a), 0.1)), ("20",), ()
    ),
    # Broadcasting. An open size of 1 is found to broadcast only when the model runs.
    **{
        f"{op}_{name}": node(op, *shapes)
        for op in ("Add", "Max", "Min", "Mul", "Sub")
        for name, shapes in {
            "same": [("3", "4")] * 2,
            "crossed": [("2", "1", 4), ("3", 1)],
            "scalar": [(), ("2", "3")],
        }.items()
    },
    "Div": node("Div", ("2", "1", 4), ("3", "1"), domain=positive),
    "Pow": node("Pow", ("2", "1", 4), ("3", "1"), domain=positive),
    "Pow_square": node("Pow", ("6",), more=(2,)),
    "Pow_zero": function(lambda g, x: g.Add(x, g.Pow(g.Relu(x), 0.0)), ("6",)),
    "Max_three": node("Max", ("3", "4"), ("4",), ("3", "1")),
    "Mean": node("Mean", ("3", "4"), ("4",), ("3", "1")),
    "PRelu": node("PRelu", IMAGE, (4, 1, 1)),
    "Where": function(lambda g, a, b: g.Where(g.Greater(a, b), a, g.Exp(b)), ("3", "4"), ("4",)),
    "twice": function(lambda g, x: g.Mul(x, g.Add(x, x)), ("5",)),
    "unused": function(lambda g, x, _: g.Tanh(x), ("5",), ("2",)),
    "Expand": node("Expand", ("3", "1"), more=([2, 3, 4],)),
    # Products.
    "MatMul": node("MatMul", ("3", "4"), ("4", "5")),
    "MatMul_batches": node("MatMul", ("2", "1", "3", "4"), ("5", "4", "2")),
    "MatMul_shared": node("MatMul", ("2", "3", "4"), ("4", "2")),
    "MatMul_row": node("MatMul", ("4",), ("2", "4", "3")),
    "MatMul_column": node("MatMul", ("2", "3", "4"), ("4",)),
    "MatMul_vectors": node("MatMul", ("4",), ("4",)),
    "MatMul_weights": function(
        lambda g, x: g.Relu(g.Add(g.MatMul(x, g.weights(20, 18)), g.weights(18))), ("2", "3", 20)
    ),
    **{
        f"Gemm_{a}{b}": node(
            "Gemm",
            ("4", "3") if a else ("3", "4"),
            ("5", "4") if b else ("4", "5"),
            ("5",),
            transA=a,
            transB=b,
            alpha=0.5,
            beta=2.0,
        )
        for a in (0, 1)
        for b in (0, 1)
    },
    "Einsum": node("Einsum", ("2", "3", "4"), ("2", "5", "4"), equation="bij,bkj->bki"),
    **{
        f"Conv_{name}{kind}": each
        for name, both in CONVOLUTIONS.items()
        for kind, each in both.items()
    },
    # Pools and reductions.
    **{
        f"{op}_{name}": node(op, IMAGE, **attributes)
        for op in ("MaxPool", "AveragePool")
        for name, attributes in POOLS.items()
    },
    "AveragePool_counted": node("AveragePool", IMAGE, count_include_pad=1, **POOLS["overlapping"]),
    "MaxPool_wide": node("MaxPool", ("1", 70, "4"), kernel_shape=[3], pads=[1, 1]),
    "MaxPool_3d": node("MaxPool", ("1", 2, "3", "4", "3"), kernel_shape=[2, 2, 2]),
    "GlobalAveragePool": node("GlobalAveragePool", IMAGE),
    "GlobalMaxPool": node("GlobalMaxPool", IMAGE),
    **{f"Reduce{op}": node(f"Reduce{op}", ("2", "3", "4"), more=([-1, 0],)) for op in REDUCTIONS},
    **{
        f"Reduce{op}_dropped": node(f"Reduce{op}", ("2", "3", "4"), more=([-2],), keepdims=0)
        for op in REDUCTIONS
    },
    "ReduceMean_all": node("ReduceMean", ("2", "3"), keepdims=0),
    "ReduceMean_old": node("ReduceMean", ("2", "3"), opset=13, axes=[1]),
    "ReduceMax_none": node("ReduceMax", ("2", "3"), noop_with_empty_axes=1),
    "CumSum": node("CumSum", ("3", "4"), more=(1,)),
    "CumSum_reversed": node("CumSum", ("3", "4"), more=(0,), reverse=1, exclusive=1),
    "Softmax": node("Softmax", ("2", "3", "4"), axis=1),
    "Softmax_old": node("Softmax", ("2", "3", "4"), opset=11),
    "LogSoftmax": node("LogSoftmax", ("2", "3", "4")),
    # Norms and attention.
    "LayerNormalization": node("LayerNormalization", ("2", "3", 21), (21,), (21,)),
    "LayerNormalization_axes": node("LayerNormalization", ("2", 3, 4), (3, 1), (4,), axis=1),
    "RMSNormalization": node("RMSNormalization", ("2", "3", 6), (6,), opset=23),
    "InstanceNormalization": node("InstanceNormalization", IMAGE, (4,), (4,)),
    "GroupNormalization": node("GroupNormalization", IMAGE, (4,), (4,), num_groups=2),
    "GroupNormalization_old": node("GroupNormalization", IMAGE, (2,), (2,), opset=18, num_groups=2),
    "BatchNormalization": node(
        "BatchNormalization", IMAGE, (4,), (4,), more=([0.1, 0.2, -1, 0], [1.0, 2, 0.5, 3])
    ),
    "LpNormalization": node("LpNormalization", ("3", "4")),
    "LRN": node("LRN", IMAGE, size=3, alpha=0.5),
    "Attention": node("Attention", ("2", 4, "3", 5), ("2", 2, "4", 5), ("2", 2, "4", 3), opset=23),
    "Attention_causal": node("Attention", *[("1", 2, "4", 3)] * 3, opset=23, is_causal=1),
    "Attention_masked": node(
        "Attention", ("1", 2, "3", 5), *[("1", 2, "4", 5)] * 2, opset=23, more=(MASK,)
    ),
    "Attention_bias": node(
        "Attention", ("1", 2, "3", 5), *[("1", 2, "4", 5)] * 2, ("3", "4"), opset=23
    ),
    "RotaryEmbedding": node("RotaryEmbedding", ("1", 2, "3", 4), *[("1", "3", 2)] * 2, opset=23),
    # Shapes and indexing.
    "Reshape": node("Reshape", ("2", "3", "4"), more=([0, -1, 2],)),
    "Flatten": node("Flatten", ("2", "3", "4"), axis=2),
    "Squeeze": node("Squeeze", ("2", 1, "4"), more=([1],)),
    "Unsqueeze": node("Unsqueeze", ("2", "4"), more=([0, -1],)),
    "Transpose": node("Transpose", ("2", "3", "4"), perm=[1, 2, 0]),
    "Transpose_reversed": node("Transpose", ("2", "3", "4")),
    "Concat": node("Concat", ("2", "3"), ("2", "1"), ("2", "4"), axis=-1),
    "Split": function(lambda g, x: g.Split(x, [1, 3, 2], axis=1, outputs=3)[::2], ("2", "6")),
    "DepthToSpace": node("DepthToSpace", IMAGE, blocksize=2),
    "Gather": node("Gather", ("3", "4", "2"), more=([[0, -1], [3, 0]],), axis=1),
    "Gather_first": node("Gather", ("3", "4", "2"), more=(0,), axis=1),
    "Gather_last": node("Gather", ("3", "4", "2"), more=([-1],), axis=-2),
    "Gather_found": function(lambda g, x: g.Gather(x, g.ArgMax(x, keepdims=0)), ("3", "4")),
    "GatherElements": node("GatherElements", ("2", "3"), more=([[0, 0], [-1, 1]],), axis=1),
    "GatherND": node("GatherND", ("2", "3", "2"), more=([[1], [1]],), batch_dims=1),
    "TopK": function(lambda g, x: g.TopK(x, [2], axis=0, outputs=2)[0], ("5", "3")),
    "Slice": node("Slice", ("5", "6"), more=([1, -4], [2**62, -1])),
    "Slice_clamped": node("Slice", ("5", "6"), more=([-99], [3], [1])),
    "Slice_steps": node("Slice", ("5", "6"), more=([-1], [-99], [1], [-2])),
    "Slice_old": node("Slice", ("5", "6"), opset=9, starts=[2], ends=[5], axes=[1]),
    "Tile": node("Tile", ("2", "3"), more=([2, 3],)),
    "Pad": node("Pad", ("3", "4"), more=([1, -1, 0, 2], 3.0)),
    **{
        f"Pad_{mode}": node("Pad", ("3", "4"), more=([2, 1], None, [1]), mode=mode)
        for mode in ("edge", "reflect", "wrap")
    },
    "Resize": node("Resize", IMAGE, more=(None, None, [2, 4, 10, 4])),
    "Trilu": node("Trilu", ("3", "4")),
    **{
        f"Scatter_{reduction}": function(
            lambda g, x, u, r=reduction: [
                g.ScatterElements(x, [[2, 0, 1], [1, 2, 0]], u, reduction=r),
                g.ScatterND(x, [[2], [0]], u, reduction=r),
            ],
            ("3", "3"),
            ("2", "3"),
        )
        for reduction in ("none", "add")
    },
    # Recurrent cells.
    **{
        f"{op}_{name}": cell(op, gates, **({"states": 1 + (op == "LSTM")} | options))
        for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1))
        for name, options in {
            "bare": {"states": 0},
            "lengths": {"direction": "bidirectional", "lengths": LENGTHS},
            "reversed": {"direction": "reverse", "layout": 1, "lengths": LENGTHS},
            "batch_first": {"direction": "bidirectional", "layout": 1},
            "clipped": {"clip": 0.6},
            "crowded": {"steps": 2, "batch": 123, "states": 0},
        }.items()
    },
    "LSTM_peepholes": cell("LSTM", 4, states=2, peepholes=True, direction="bidirectional"),
    "LSTM_coupled": cell("LSTM", 4, states=2, peepholes=True, input_forget=1),
    "GRU_linear": cell("GRU", 3, states=1, linear_before_reset=1, direction="bidirectional"),
    "GRU_other": cell("GRU", 3, states=1, activations=["HardSigmoid", "Softsign"]),
    "LSTM_other": cell("LSTM", 4, states=2, activations=["Softplus", "Elu", "LeakyRelu"]),
    **{
        f"RNN_{name}": cell(
            "RNN", 1, states=1, activations=[name], activation_alpha=[0.4], activation_beta=[0.3]
        )
        for name in ("Affine", "Relu", "ScaledTanh", "ThresholdedRelu")
    },
    **{
        f"picked_{index}": function(
            lambda g, x, y, index=index: picked(g, x, y, index), ("2", "4", 6), ("2", "1", 6)
        )
        for index in (0, -1, 2)
    },
    "nested": function(nested, ("3", "5", 2), ("3", "6", 3)),
}
