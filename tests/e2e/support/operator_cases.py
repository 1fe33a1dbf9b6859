"""Single nodes over their axes, broadcasts, types and opsets."""

from itertools import combinations, permutations, product

import numpy as np
from onnx import helper, numpy_helper

from tests.e2e.support.case import RANDOM, Case, positive, values

FLOATS = ["float32", "float64"]
WIDE = [*FLOATS, "int32", "int64"]
BROADCASTS = [
    ((2, 3, 19), (2, 3, 19)),
    ((2, 3, 19), (19,)),
    ((2, 3, 19), (3, 1)),
    ((2, 1, 4), (5, 1)),
    ((4,), (2, 3, 4)),
    ((3, 1), (1, 1, 1, 7)),
    ((2, 3), ()),
    ((), (2, 3)),
    ((), ()),
    ((0, 3), (1, 3)),
]


def elementwise():
    edges = np.array([0, -0.0, 1e-20, 30, -30, 100, -100, np.inf, -np.inf, np.nan], np.float32)
    for op in "Abs Erf Exp IsNaN Log Neg Reciprocal Relu Sigmoid Sqrt Tanh".split():
        yield Case(op, values(3, 37))
        yield Case(op, values())
        yield Case(op, edges)
    for op in "Abs Exp Log Neg Relu Sigmoid Sqrt Tanh".split():
        yield Case(op, values(3, 5, dtype="float64"))
    for op in ("Abs", "Neg", "Relu"):
        yield Case(op, values(3, 5, dtype="int32"))
    for approximate in ("none", "tanh"):
        yield Case("Gelu", values(3, 37), approximate=approximate)
    yield Case("Not", values(2, 5, dtype="bool"))
    yield Case("Identity", values(2, 5, dtype="float16"))
    yield Case("Dropout", values(2, 5), np.float32(0.5), outputs=2)
    yield Case("Dropout", values(2, 5), opset=10, ratio=0.3)
    yield Case("Clip", values(4, 5), opset=7, min=-1.0, max=0.5)
    for dtype, (low, high) in product(
        ("float32", "int64"), [(-1, 2), (None, 1), (0, None), (2, 1)]
    ):
        bounds = (None if bound is None else np.array(bound, dtype) for bound in (low, high))
        yield Case("Clip", values(4, 5, dtype=dtype), *bounds)
    for source, target in permutations([*WIDE, "bool", "int8"], 2):
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        yield Case("Cast", values(3, 5, dtype=source), to=to)
    yield Case("CastLike", values(3, 5), values(1, dtype="int64"))


def broadcasting():
    comparisons = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]
    for a, b in BROADCASTS:
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
            yield Case(op, values(*a), positive(*b))
        for op in comparisons:
            yield Case(op, values(*a, dtype="int64"), values(*b, dtype="int64"))
        for op in ("And", "Or", "Xor"):
            yield Case(op, values(*a, dtype="bool"), values(*b, dtype="bool"))
        yield Case("Pow", positive(*a), values(*b))
        yield Case("Where", values(*a, dtype="bool"), values(*b), values(*a))
        yield Case("Where", values(*b, dtype="bool"), values(*a), values())
    for op, dtype in product(["Add", "Sub", "Mul", "Div", "Max", "Min", *comparisons], WIDE):
        yield Case(op, values(3, 5, dtype=dtype), positive(5, dtype=dtype))
    for op in ("Max", "Min"):
        yield Case(op, values(2, 3))
        yield Case(op, values(2, 3), values(3), values(4, 1, 1))
    for exponent in (np.float32(2), np.float32(3), np.int64(2)):
        yield Case("Pow", values(3, 5), exponent)
    yield Case("Pow", values(3, 5, dtype="int64"), np.int64(3))


def products():
    for a, b in [
        ((5, 7), (7, 3)),
        ((2, 13, 70), (70, 67)),
        ((2, 3, 4, 5), (2, 3, 5, 6)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((4, 5), (2, 5, 6)),
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((3, 0), (0, 4)),
        ((0, 3), (3, 4)),
    ]:
        yield Case("MatMul", values(*a), values(*b))
    for flip_a, flip_b, bias in product((0, 1), (0, 1), [None, (), (5,), (1, 5), (3, 1), (3, 5)]):
        a, b = values(*(3, 4)[:: 1 - 2 * flip_a]), values(*(4, 5)[:: 1 - 2 * flip_b])
        c = [] if bias is None else [values(*bias)]
        yield Case("Gemm", a, b, *c, transA=flip_a, transB=flip_b)
    yield Case("Gemm", values(3, 4), values(4, 5), values(5), alpha=0.5, beta=-2.0)


def over_axes():
    shape = (2, 3, 19)
    for axis in range(-3, 3):
        yield Case("Softmax", values(*shape), axis=axis)
        yield Case("Softmax", values(*shape), axis=axis, opset=11)
        scale, bias = values(*shape[axis:]), values(*shape[axis:])
        yield Case("LayerNormalization", values(*shape), scale, bias, axis=axis, outputs=3)
        yield Case("LayerNormalization", values(*shape), scale, axis=axis, epsilon=0.5)
        for exclusive, reverse in product((0, 1), (0, 1)):
            yield Case("CumSum", values(*shape), axis, exclusive=exclusive, reverse=reverse)
    yield Case("Softmax", values(*shape), opset=11)
    yield Case("Softmax", np.array([[0, -np.inf, 1], [1e4, -3.4e38, 1e4]], np.float32))
    yield Case("LayerNormalization", values(*shape), values(3, 19), values(1))
    yield Case("CumSum", values(2, 5, dtype="int64"), np.int32(1))
    subsets = [list(axes) for size in (1, 2, 3) for axes in combinations((0, -2, 2), size)]
    for op in "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum".split():
        for axes, keep in product(subsets, (0, 1)):
            yield Case(op, values(2, 3, 5), axes, keepdims=keep)
        yield Case(op, values(2, 3, 5))
        yield Case(op, values(2, 3, 5), opset=11, axes=[-1])
        yield Case(op, values(2, 3, dtype="int32"), [1])
        yield Case(op, values(2, 3), np.array([], np.int64), noop_with_empty_axes=1)
    for op in ("ReduceSum", "ReduceProd", "ReduceMax"):
        yield Case(op, values(2, 0), [1])


def reshaping():
    x = values(2, 3, 4)
    for shape in ([4, 6], [0, -1], [-1], [2, 0, 2, 2], [1, -1, 0]):
        yield Case("Reshape", x, shape)
    yield Case("Reshape", values(0, 3), [3, 0], allowzero=1)
    yield Case("Reshape", values(1, 1), np.array([], np.int64))
    for axis in range(-3, 4):
        yield Case("Flatten", x, axis=axis)
    for axes in ([0], [-2], [2, 0]):
        yield Case("Squeeze", values(1, 3, 1, 2), axes)
        yield Case("Squeeze", values(1, 3, 1, 2), opset=11, axes=axes)
        yield Case("Unsqueeze", x, axes)
        yield Case("Unsqueeze", x, opset=11, axes=axes)
    yield Case("Squeeze", values(1, 3, 1, 2))
    for order in permutations(range(4)):
        yield Case("Transpose", values(2, 3, 4, 5), perm=order)
    for dtype in ("bool", "float16", "int64"):
        yield Case("Transpose", values(2, 3, 4, dtype=dtype))
    for a, b in BROADCASTS:
        yield Case("Expand", values(*a), np.array(b, np.int64))
    for bounds in ({}, {"start": 1}, {"end": -1}, {"start": -9, "end": 9}, {"start": 2, "end": 1}):
        yield Case("Shape", x, **bounds)
    yield Case("Size", x)


def selecting():
    x = values(4, 5, 6)
    for axis in range(-3, 3):
        size = x.shape[axis]
        for shape in ((), (3,), (2, 2), (0,)):
            yield Case("Gather", x, RANDOM.integers(-size, size, shape), axis=axis)
        yield Case("GatherElements", x, RANDOM.integers(-size, size, (3, 4, 5)), axis=axis)
        yield Case("Concat", x, np.take(x, [1], axis), np.take(x, [], axis), x, axis=axis)
        yield Case("Split", x, [1, 0, size - 1], axis=axis, outputs=3)
        yield Case("Split", x, axis=axis, num_outputs=2, outputs=2)
        for start, end, step in [
            (1, 3, 1),
            (-1, -99, -1),
            (0, 2**63 - 1, 2),
            (3, 1, 1),
            (9, 0, -2),
        ]:
            yield Case("Slice", x, [start], [end], [axis], [step])
    yield Case("Gather", RANDOM.integers(0, 6, 3), np.int32([2, 0]))
    yield Case("Slice", x, [1, 0], [3, -1])
    yield Case("Slice", x, *np.int32([[1, -2], [3, 9], [2, 0]]))
    yield Case("Slice", x, opset=9, starts=[1], ends=[-1], axes=[1])
    yield Case("Split", x, opset=11, axis=1, split=[2, 3], outputs=2)
    yield Case("Split", x, opset=13, outputs=2)
    for shape, batch_dims in [((1,), 0), ((3,), 0), ((2, 3, 2), 0), ((4, 2, 1), 1), ((4, 5, 1), 2)]:
        yield Case("GatherND", x, RANDOM.integers(-4, 4, shape), batch_dims=batch_dims)
    for dtype, shape in product(("bool", "float32", "int64"), [(7,), (3, 4), (2, 3, 4), (0, 2)]):
        yield Case("NonZero", values(*shape, dtype="bool").astype(dtype))


def ranking():
    for dtype, axis in product(WIDE, [0, -1]):
        x = values(3, 4, 6, dtype=dtype).round()  # With ties.
        for op, last in product(["ArgMax", "ArgMin"], [0, 1]):
            yield Case(op, x, axis=axis, keepdims=last, select_last_index=last)
        for k, largest in [(1, 1), (3, 0), (0, 1)]:
            yield Case("TopK", x, [k], axis=axis, largest=largest, outputs=2)
    yield Case("TopK", values(2, 5), opset=9, k=2, outputs=2)
    for reduction, dtype in product(["none", "add", "mul", "max", "min"], ["float32", "int64"]):
        indices = [[0, -1, 2], [3, 3 if reduction != "none" else 0, 1]]
        data, updates = values(2, 4, dtype=dtype), values(2, 3, dtype=dtype)
        yield Case("ScatterElements", data, indices, updates, axis=1, reduction=reduction)


def doubles():
    for op, dtype, axis in product(["Softmax", "LogSoftmax"], FLOATS, [0, 1, -1]):
        yield Case(op, values(2, 3, 5, dtype=dtype), axis=axis)
        yield Case(op, values(2, 3, 5, dtype=dtype), axis=axis, opset=11)
    for a, b in [((2, 3, 4), (4, 5)), ((4,), (2, 4, 5)), ((2, 0), (0, 3))]:
        yield Case("MatMul", values(*a, dtype="float64"), values(*b, dtype="float64"))
    for dtype in ("int32", "int64"):
        yield Case("MatMul", values(2, 3, 4, dtype=dtype), values(4, 5, dtype=dtype))
    operands = [values(*shape, dtype="float64") for shape in [(4, 3), (5, 4), (5,)]]
    yield Case("Gemm", *operands, transA=1, transB=1, alpha=0.5, beta=2.0)


def generating():
    for dtype, bounds in product(WIDE, [(0, 7, 1), (10, -3, -4), (5, 5, 1), (5, 0, 2)]):
        yield Case("Range", *np.array(bounds, dtype))
    for shape in ([2, 3], [0], []):
        yield Case("ConstantOfShape", np.array(shape, np.int64))
    for value in (np.int64([7]), np.array([True])):
        yield Case("ConstantOfShape", [2, 3], value=numpy_helper.from_array(value))


def quantizing():
    x = values(2, 6, 19) * 9
    for dtype in ("uint8", "int8", "int16", "uint16"):
        codes = positive(2, 6, 19, dtype=dtype)
        for shape, options in [
            ((), {}),
            ((6,), {}),
            ((19,), {"axis": -1}),
            ((2, 2, 19), {"block_size": 4}),
        ]:
            scale, zero = positive(*shape) / 16, positive(*shape, dtype=dtype)
            yield Case("QuantizeLinear", x, scale, zero, **options)
            yield Case("DequantizeLinear", codes, scale, zero, **options)
    yield Case("QuantizeLinear", np.float32([0.5, 1.5, 2.5, -3, 300]), np.float32(1))
    yield Case("DequantizeLinear", values(3, 4, dtype="int32"), np.float32(0.5))
    for each in (x, abs(x), -abs(x), x * 0):
        yield Case("DynamicQuantizeLinear", each, outputs=3)
    a, b = positive(2, 6, 19, dtype="uint8"), positive(6, 1, dtype="uint8")
    codings = [(np.float32(scale), np.uint8(zero)) for scale, zero in [(0.5, 3), (2, 0), (0.25, 9)]]
    yield Case("com.microsoft.QLinearWhere", x > 0, a, *codings[0], b, *codings[1], *codings[2])
    for dtype in ("float32", "float64", "int32"):
        yield Case("Sign", values(3, 19, dtype=dtype).round())


def large():
    """Tensors of many blocks, which threads share."""
    x = values(3, 70, 9, 37)
    for other in [(37,), (9, 1), (70, 1, 37), (3, 1, 1, 1), ()]:
        yield Case("Sub", values(*other), x)
        yield Case("Where", values(*other, dtype="bool"), x, values(*other))
    yield Case("Less", values(9, 4099), values(9, 1))
    yield Case("Pow", positive(9, 4099), values(4099))
    yield Case("Sin", x * 1000)
    yield Case("LogSoftmax", values(9, 4099))
    for order in permutations(range(1, 4)):
        yield Case("Transpose", x, perm=[0, *order])
    for axis in range(4):
        yield Case("Concat", x, x, axis=axis)
        yield Case("Gather", x, RANDOM.integers(-3, 3, 11), axis=axis)
        yield Case("CumSum", x, axis)
        yield Case("ArgMax", x, axis=axis)
        yield Case("TopK", x, [2], axis=axis, outputs=2)
    for op, axes in product(("ReduceMean", "ReduceMax"), ([1], [3], [1, 2], [0, 2], [1, 3])):
        yield Case(op, x, axes)
    yield Case("ReduceL2", values(3, 9001), [1])
    yield Case("ReduceSum", values(21, 3001), [0])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case("Pad", x, [0, 5, 2, 1, 0, 3, 0, 7], mode=mode)
    for mode in ("nearest", "linear"):
        yield Case("Resize", x, None, np.float32([1, 1, 2.5, 3]), mode=mode)
    yield Case("Slice", x, [60, 1], [2, 36], [1, 3], [-1, 2])
    yield Case("Tile", x, [1, 1, 2, 2])
    yield Case("DFT", values(2, 700, 16, 1), None, np.int64(2), onesided=1)


FAMILIES = (
    elementwise,
    broadcasting,
    products,
    over_axes,
    reshaping,
    selecting,
    ranking,
    doubles,
    generating,
    quantizing,
    large,
)
CASES = [case for family in FAMILIES for case in family()]
