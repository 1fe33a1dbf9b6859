"""Resize in all its modes, against exact arithmetic, ONNX's reference and ONNX Runtime."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.e2e.support.calls import reference
from tests.e2e.support.graphs import Graph
from tests.e2e.support.one_node import inferring

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
# Where index i of m outputs lies among n inputs, when the sizes are given.
MAPPINGS = {
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m > 1 else 0,
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), max(m - 1, 1)),
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
    "tf_crop_and_resize": lambda i, n, m: Fraction(i * (n - 1), m - 1) if m > 1 else (n - 1) * HALF,
}
MODES = {
    **{rounding: {"nearest_mode": rounding} for rounding in ROUNDINGS},
    **{
        f"{mode}{antialias}{exclude}": {
            "mode": mode,
            "antialias": antialias,
            "exclude_outside": exclude,
        }
        for mode, antialias, exclude in product(["linear", "cubic"], [0, 1], [0, 1])
    },
}
WHOLE = np.float32([0, 1])


def resize(by, mapping, **attributes):
    """It resizes the rows of a matrix."""
    g = Graph(19)
    x, roi = g.input("x", "float32", [1, "n"]), g.input("roi", "float32", [2])
    target = g.input("target", "int64" if by == "sizes" else "float32", [1])
    targets = [None, target] if by == "sizes" else [target]
    y = g.Resize(x, roi, *targets, axes=[1], coordinate_transformation_mode=mapping, **attributes)
    return g.output("y", y), {"roi": WHOLE}


def keeping_aspect(policy):
    g = Graph(19)
    x, sizes = g.input("x", "float32", ["h", "w"]), g.input("sizes", "int64", [2])
    return g.output("y", g.Resize(x, None, None, sizes, keep_aspect_ratio_policy=policy)), {}


CASES = {
    f"{by}-{mapping}-{mode}": resize(by, mapping, **MODES[mode])
    for by, mapping, mode in product(["sizes", "scales"], MAPPINGS, MODES)
} | {policy: keeping_aspect(policy) for policy in ("not_larger", "not_smaller")}


@pytest.fixture(scope="module")
def infer(tmp_path_factory):
    with inferring(tmp_path_factory.mktemp("resize"), CASES) as function:
        yield function


def ramp(length):
    return np.arange(length, dtype="f")[None]


def test_corners_meet_where_a_scale_gives_no_whole_size(infer):
    (y,) = infer("scales-align_corners-linear00", x=ramp(5), target=np.float32([0.5]))
    assert y.tolist() == [[0, 4]]


@pytest.mark.parametrize(("mapping", "rounding"), list(product(MAPPINGS, ROUNDINGS)))
def test_ties_do_not_depend_on_rounding_error(infer, mapping, rounding):
    sizes = [(14, 1), (26, 22), (14, 46), (6, 74), (20, 6)]
    for n, m in sizes + np.random.default_rng(0).integers(1, 60, (25, 2)).tolist():
        places = (MAPPINGS[mapping](i, n, m) for i in range(m))
        expected = np.clip([ROUNDINGS[rounding](place) for place in places], 0, n - 1)
        (y,) = infer(f"sizes-{mapping}-{rounding}", x=ramp(n), target=np.int64([m]))
        assert y[0].tolist() == expected.tolist(), (n, m)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_symmetric_ties_where_a_scale_gives_no_whole_size(infer, rounding):
    for n, scale in product([7, 13, 15], [Fraction(3, 4), Fraction(5, 4), Fraction(3, 2)]):
        m = math.floor(n * scale)
        offset = n * HALF * (1 - m / (n * scale))
        places = (offset + (i + HALF) / scale - HALF for i in range(m))
        expected = np.clip([ROUNDINGS[rounding](place) for place in places], 0, n - 1)
        name = f"scales-half_pixel_symmetric-{rounding}"
        (y,) = infer(name, x=ramp(n), target=np.float32([scale]))
        assert y[0].tolist() == expected.tolist(), (n, scale)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_crop_keeps_the_ties_and_edges_that_its_decimals_mean(infer, rounding):
    for n, m, tenths in product([11, 27, 61], [7, 12, 25], [(2, 10), (-2, 10), (8, 1), (0, 6)]):
        start, end = (Fraction(each, 10) for each in tenths)
        places = [(start + (end - start) * i / (m - 1)) * (n - 1) for i in range(m)]
        expected = [1 + ROUNDINGS[rounding](at) if 0 <= at <= n - 1 else 0 for at in places]
        feed = {"x": 1 + ramp(n), "roi": np.float32([start, end]), "target": np.int64([m])}
        (y,) = infer(f"sizes-tf_crop_and_resize-{rounding}", **feed)
        assert y[0].tolist() == expected, (n, m, tenths)


def test_a_size_that_keeps_the_aspect_rounds_halves_up(infer):
    for height, width, wanted in product([6, 14, 22, 46], [3, 7, 11, 23], [7, 13, 31]):
        x = np.zeros((height, width), "f")
        expected = wanted, math.floor(Fraction(width * wanted, height) + HALF)
        assert infer("not_larger", x=x, sizes=np.int64([wanted, 999]))[0].shape == expected
        assert infer("not_smaller", x=x, sizes=np.int64([wanted, 0]))[0].shape == expected


@pytest.mark.parametrize(("mapping", "mode"), list(product(MAPPINGS, MODES)))
def test_agrees_with_onnxs_reference(infer, mapping, mode):
    """FP32 holds these scales and crops exactly, so that the reference has no ties to get wrong."""
    random = np.random.default_rng(0)
    targets = [np.float32([scale]) for scale in (0.25, 0.375, 0.5, 0.75, 1.25, 1.5, 2, 3)]
    if mode not in ROUNDINGS:
        targets += [np.int64([size]) for size in (1, 2, 7, 19)]
    for target in targets:
        name = f"{'sizes' if target.dtype.kind == 'i' else 'scales'}-{mapping}-{mode}"
        # The reference does misplace symmetric elements where a scale gives no whole size.
        length = 16 if mapping == "half_pixel_symmetric" else random.integers(4, 20)
        x = random.normal(0, 1, (1, length)).astype("f")
        roi = np.float32(random.choice([[0, 1], [0.25, 0.75], [-0.25, 1.5], [1, 0.125]]))
        feed = {"x": x, "roi": roi, "target": target}
        (expected,) = ReferenceEvaluator(CASES[name][0].model()).run(None, feed)
        np.testing.assert_allclose(*infer(name, **feed), expected, 0, 2e-5, err_msg=str(feed))


@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_scale_that_fp32_rounds_picks_what_onnx_runtime_does(infer, mapping, rounding):
    name = f"scales-{mapping}-{rounding}"
    session = reference(CASES[name][0].model().SerializeToString())
    for length, scale in product([10, 33], [0.1, 0.3, 1 / 3, 0.6, 0.7, 1.2, 1.7, 2.4]):
        feed = {"x": ramp(length), "roi": WHOLE, "target": np.float32([scale])}
        assert infer(name, **feed)[0].tolist() == session.run(None, feed)[0].tolist(), feed
