"""Convolutions, pools and their neighbours as single nodes, on seeded random geometry."""

from itertools import product

import numpy as np

from tests.e2e.support.case import Case, positive, values

RANDOM = np.random.default_rng(5)


def ints(low, high, count):
    return RANDOM.integers(low, high + 1, count).tolist()


def geometry(rank, dilates=True):
    """The attributes, and an image's size that fits them."""
    kernel, strides = ints(1, 5 if rank < 3 else 3, rank), ints(1, 3, rank)
    attributes = {"kernel_shape": kernel, "strides": strides}
    padding = RANDOM.choice(["pads", "pads", "pads", "SAME_UPPER", "SAME_LOWER", "VALID"])
    if padding == "pads":
        attributes["pads"] = [int(RANDOM.integers(size)) for size in kernel * 2]
    else:
        attributes["auto_pad"] = str(padding)
    if padding.startswith(
        "SAME"
    ):  # ONNX Runtime takes no dilation here, and crops for wide strides.
        attributes["strides"] = list(map(min, strides, kernel))
    elif dilates:
        attributes["dilations"] = ints(1, 2, rank)
    spans = (np.array(kernel) - 1) * attributes.get("dilations", 1) + 1
    return attributes, (spans + ints(0, 9 if rank < 3 else 2, rank)).tolist()


def convolutions():
    for rank, (groups, channels, filters), _ in product(
        [1, 2, 3], [(1, 3, 20), (1, 17, 5), (2, 3, 9), (19, 1, 1), (6, 1, 3)], range(3)
    ):
        attributes, size = geometry(rank)
        x = values(ints(1, 2, 1)[0], groups * channels, *size)
        weights = values(groups * filters, channels, *attributes["kernel_shape"]) / 16
        bias = values(groups * filters) if RANDOM.random() < 0.7 else None
        yield Case("Conv", x, weights, bias, group=groups, **attributes)
    for stride, groups in product([1, 2], [1, 2]):
        yield Case(
            "Conv",
            values(2, 4, 3, 5),
            values(6, 4 // groups, 1, 1),
            values(6),
            strides=[stride] * 2,
            group=groups,
        )
    yield Case("Conv", values(1, 2, 1, 2), values(2, 1, 3, 1), group=2, pads=[4, 3, 4, 3])


def transposed_convolutions():
    for rank, groups, _ in product([1, 2, 3], [1, 3], range(4)):
        attributes, size = geometry(rank)
        if "pads" in attributes:
            attributes["output_padding"] = [int(RANDOM.integers(s)) for s in attributes["strides"]]
        weights = values(groups * 2, 5, *attributes["kernel_shape"]) / 8
        yield Case(
            "ConvTranspose",
            values(2, groups * 2, *size),
            weights,
            values(groups * 5),
            group=groups,
            **attributes,
        )
    for rank, channels in product([1, 2, 3], [2, 19]):
        attributes, size = geometry(rank)
        yield Case(
            "ConvTranspose",
            values(2, channels, *size),
            values(channels, 1, *attributes["kernel_shape"]),
            values(channels),
            group=channels,
            **attributes,
        )
    for shape in ([9, 7], [8, 6], [10, 8]):
        yield Case(
            "ConvTranspose",
            values(1, 2, 3, 3),
            values(2, 3, 3, 3),
            strides=[3, 2],
            output_shape=shape,
        )


def pools():
    for rank, dtype, outputs in product(
        [1, 2, 3], ["float16", "float32", "float64", "int8", "uint8"], [1, 2]
    ):
        attributes, size = geometry(rank)
        if "pads" in attributes:
            attributes["ceil_mode"] = ints(0, 1, 1)[0]
        x = values(2, 7, *size, dtype=dtype).round()  # With ties.
        yield Case(
            "MaxPool", x, opset=22, outputs=outputs, storage_order=ints(0, 1, 1)[0], **attributes
        )
    for opset in (7, 8, 10, 11, 12):
        attributes, size = geometry(2, dilates=opset >= 10)
        yield Case("MaxPool", values(1, 3, *size), opset=opset, **attributes)
    for rank, counts, ceil, _ in product([1, 2, 3], [0, 1], [0, 1], range(2)):
        attributes, size = geometry(rank)
        ceil_mode = ceil if "pads" in attributes else 0
        yield Case(
            "AveragePool",
            values(2, 5, *size),
            opset=22,
            count_include_pad=counts,
            ceil_mode=ceil_mode,
            **attributes,
        )
    for op, size in product(["GlobalAveragePool", "GlobalMaxPool"], [(7,), (3, 4), (2, 3, 2)]):
        yield Case(op, values(2, 5, *size))


def resampling():
    x = values(2, 3, 4, 5)
    for mode, pads in product(
        ["constant", "reflect", "edge", "wrap"], [[0, 0, 1, 3, 0, 2, 2, 0], [0] * 8]
    ):
        yield Case("Pad", x, pads, mode=mode)
    yield Case("Pad", x, [2, -1, -1, 3], np.float32(7), [-1, 2])
    yield Case("Pad", values(2, 3, dtype="int64"), [0, 1, 1, 0], np.int64(-4))
    yield Case("Pad", x, opset=10, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=1.5)
    mappings = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ]
    for mode, mapping in product(["nearest", "linear", "cubic"], mappings):
        options = {"mode": mode, "coordinate_transformation_mode": mapping}
        # Between corners, ONNX Runtime and ONNX's test data agree only if the size is whole.
        scale = 0.6 if mapping == "align_corners" else 0.7
        yield Case("Resize", x, None, np.float32([1, 1, 2, scale]), **options)
        yield Case(
            "Resize",
            x,
            None,
            None,
            [3, 8],
            axes=[2, 3],
            exclude_outside=int(mode == "cubic"),
            **options,
        )
    for rounding in ("round_prefer_ceil", "floor", "ceil"):
        yield Case(
            "Resize", x.astype("uint8"), None, np.float32([1, 1, 2, 3]), nearest_mode=rounding
        )
    for mode in ("linear", "cubic"):
        yield Case(
            "Resize",
            values(1, 2, 9, 12),
            None,
            np.float32([1, 1, 0.4, 0.5]),
            mode=mode,
            antialias=1,
            exclude_outside=1,
        )
    for policy in ("not_larger", "not_smaller"):
        yield Case("Resize", x, None, None, [7, 7], axes=[2, 3], keep_aspect_ratio_policy=policy)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    yield Case(
        "Resize",
        x,
        np.float32([0.25, 0.5, 1.25, 0.75]),
        None,
        [5, 3],  # ONNX Runtime does not crop an axis that keeps its size.
        axes=[2, 3],
        mode="linear",
        **crop,
    )
    for mode in ("nearest", "linear"):
        yield Case("Resize", x, np.float32([1, 1, 2, 0.6]), opset=10, mode=mode)


def norms_and_activations():
    for size in [(7,), (3, 4)]:
        x, scale, bias = values(2, 6, *size) + 30, values(6), values(6)
        yield Case("BatchNormalization", x - 30, scale, bias, values(6), positive(6), epsilon=0.1)
        yield Case("InstanceNormalization", x / 8, scale, bias)
        yield Case("GroupNormalization", x - 29, scale, bias, num_groups=2)
    x = values(2, 3, 19) * 2
    yield Case(
        "BatchNormalization", x[0], values(19), values(19), values(19), positive(19), opset=9
    )
    yield from (Case(op, x) for op in ("LeakyRelu", "HardSigmoid", "HardSwish"))
    yield Case("LeakyRelu", x, alpha=-0.5)
    yield Case("HardSigmoid", x, alpha=0.4, beta=0.25)
    yield Case("Swish", x, opset=24, alpha=1.5)
    yield from (Case("PRelu", x, values(*shape)) for shape in [(1,), (3, 1), (19,)])


FAMILIES = (convolutions, transposed_convolutions, pools, resampling, norms_and_activations)
CASES = [case for family in FAMILIES for case in family()]
