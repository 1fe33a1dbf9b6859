"""Masks and causal diagonals, in every form of attention."""

from itertools import product

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.e2e.support.calls import complaint, planned_operators, reference, triton_refusal
from tests.e2e.support.graphs import Graph
from tests.e2e.support.one_node import inferring, one_node

RANDOM = np.random.default_rng(0)
LOWEST = float(np.finfo("f").min)
ATTENTION, MULTI_HEAD = "com.microsoft.Attention", "com.microsoft.MultiHeadAttention"


def normal(*shape):
    return RANDOM.normal(0, 1, shape).astype("f")


def onnx_cases():
    """Two sequences, four heads of queries, two of keys, and five keys in all."""
    windows = [{}, {"left_window_size": 1}, {"left_window_size": 0, "right_window_size": 1}]
    for mask_kind, cache, causal, window, queries in product(
        ["none", "bool", "float", "short"], ["none", "past", "lengths"], [0, 1], windows, [1, 3, 7]
    ):
        allowed = RANDOM.random((2, 1, queries, 3 if mask_kind == "short" else 5)) < 0.6
        allowed[0, :, 0] = False
        bias = np.where(allowed, normal(*allowed.shape), np.float32(-np.inf))
        mask = {"none": None, "float": bias}.get(mask_kind, allowed)
        new = 3 if cache == "past" else 5
        past = [normal(2, 2, 2, 4) if cache == "past" else None for _ in range(2)]
        lengths = RANDOM.integers(0, 6, 2) if cache == "lengths" else None
        yield one_node(
            "Attention",
            *(normal(2, 4, queries, 4), normal(2, 2, new, 4), normal(2, 2, new, 4)),
            *(mask, *past, lengths),
            opset=25 if window else 24,
            constants=[3] if queries == 3 else [],
            is_causal=causal,
            **window,
        )
    q, k, v = normal(1, 1, 2, 4), normal(1, 1, 3, 4), normal(1, 1, 3, 4)
    mask = np.array([[False] * 3, [True] * 3])
    yield one_node("Attention", q, k, v, opset=23, scale=0.0)
    yield one_node("Attention", q, k, v, mask, opset=23, softcap=2.0)
    yield one_node("Attention", q, k, v, mask, opset=23, outputs=4, qk_matmul_output_mode=3)
    # A masked query gets zeros whatever it holds, and no other NaN is hidden.
    yield one_node("Attention", q * np.nan, k, v, mask, opset=23)
    yield one_node("Attention", q, k, v * np.float32([1, np.nan, 1, 1]), mask, opset=23)


def microsoft_cases():
    """Two sequences of three queries, in two heads."""
    x = normal(2, 3, 8)

    def masks(keys):
        yield None
        yield np.int32([2, 0])
        yield np.int32([2, 1, 0, 3, 6, 0, keys, 2 * keys])
        yield np.int32([[0] + [1] * (keys - 1), [0] * keys])
        yield np.int32(RANDOM.random((2, 3, keys)) < 0.5)

    for causal, penalty in product([0, 1], [-1.0, -100.0, LOWEST]):
        options = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": penalty}
        for mask in [*masks(3), np.int32([3, 2, 1, 0])]:
            inputs = x, normal(8, 24) / 3, normal(24), mask, None, normal(1, 2, 3, 3)
            yield one_node(ATTENTION, *inputs, constants=[1, 2], **options)
        for new, old in [(3, 0), (5, 0), (2, 0), (3, 2), (4, 2)]:
            for mask in masks(new + old):
                past = [normal(2, 2, old, 4) for _ in range(2 if old else 0)]
                inputs = x, normal(2, new, 8), normal(2, new, 8), None, mask, None, *past
                yield one_node(MULTI_HEAD, *inputs, outputs=3 if old else 1, **options)
    keys = normal(2, 4, 8)
    yield one_node(MULTI_HEAD, x[:, :1], keys, keys, num_heads=2, unidirectional=1)


def spelled_out(guarded, poisoned):
    """What exporters write, with rows of -inf, of the lowest float, and with some keys masked."""
    mask = np.float32([[-np.inf] * 3, [LOWEST] * 3, [0, -np.inf, LOWEST], [0, 0, 0]])
    feed = {"q": normal(2, 4, 4), "k": normal(2, 4, 3), "v": normal(2, 3, 4), "mask": mask}
    if poisoned:
        feed[poisoned[0]][0, 1, 1] = poisoned[1]
    g = Graph()
    q, k, v, mask = (g.input(name, "float32", [None] * x.ndim) for name, x in feed.items())
    weights = g.Softmax(g.Add(g.Mul(g.MatMul(q, k), 0.5), mask))
    if guarded:
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    return g.output("y", g.MatMul(weights, v)), feed


ONE, TWO_ZEROS = np.ones((1, 1, 1, 1), "f"), np.zeros((1, 1, 2, 1), "f")
TWO_AND_FOUR = np.float32([2, 4]).reshape(1, 1, 2, 1)
ONLY_VALUES = np.float32([[0, 0, 1]]), np.zeros(3, "f")
# Each with its right output.
SMALL = {
    "all_masked": (one_node("Attention", ONE, ONE, ONE, [[False]], opset=23), [[[[0]]]]),
    "last_real_key": (
        one_node(
            "Attention", ONE, TWO_ZEROS, TWO_AND_FOUR, None, None, None, [2], opset=24, is_causal=1
        ),
        [[[[3]]]],
    ),
    "ends_and_starts": (
        one_node(ATTENTION, TWO_AND_FOUR[0], *ONLY_VALUES, np.int32([2, 1]), num_heads=1),
        [[[4], [4]]],
    ),
}
ONNX = {f"onnx{index}": case for index, case in enumerate(onnx_cases())}
MICROSOFT = {f"microsoft{index}": case for index, case in enumerate(microsoft_cases())}
POISONS = [None, *product("qkv", [np.nan, np.inf])]
SPELLED = {
    f"spelled{index}": spelled_out(*options)
    for index, options in enumerate(product([False, True], POISONS))
}
CASES = ONNX | MICROSOFT | SPELLED | {name: case for name, (case, _) in SMALL.items()}


@pytest.fixture(scope="module", params=[[], ["--no-rewrites"]], ids=["fused", "as_written"])
def infer(request, tmp_path_factory):
    with inferring(tmp_path_factory.mktemp("attention"), CASES, *request.param) as function:
        yield function


def assert_all_close(actual, expected, name):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize("name", SMALL)
def test_small_cases(infer, name):
    assert infer(name)[0].tolist() == SMALL[name][1]


def test_attention_agrees_with_onnxs_reference(infer):
    for name, (graph, feed) in ONNX.items():
        assert_all_close(infer(name), ReferenceEvaluator(graph.model()).run(None, feed), name)


@pytest.mark.parametrize("cases", [MICROSOFT, SPELLED], ids=["microsoft", "spelled_out"])
def test_other_forms_agree_with_onnx_runtime(infer, cases):
    for name, (graph, feed) in cases.items():
        expected = reference(graph.model().SerializeToString()).run(None, feed)
        assert_all_close(infer(name), expected, name)


def test_a_mask_that_does_not_fit_fails_its_request(infer):
    with triton_refusal("INVALID_ARGUMENT", "shape [2, 1] does not fit", "[1, 1, 1, 1]"):
        infer("all_masked", x3=np.ones((2, 1), bool))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.ones((2, 1, 1, 2), bool)], "shape [2, 1, 1, 2] does not fit"),
        ([np.ones((1, 3), bool)], "shape [1, 3] does not fit"),
        ([None, None, None, [2, 2]], "shape [2, 1, 1, 2] does not fit"),
        ([None, ONE, ONE, [2]], "both nonpad_kv_seqlen and past_key"),
    ],
)
def test_attention_refuses_a_mask_that_is_too_large(tmp_path, inputs, message):
    g, _ = one_node("Attention", ONE, TWO_ZEROS, TWO_ZEROS, *inputs, opset=24, constants=range(7))
    assert message in complaint(g.save(tmp_path / "m.onnx"))


@pytest.mark.parametrize(
    ("shape", "message"),
    [([3], "3 entries for a batch of 1"), ([2, 2], "does not fit"), ([1, 1, 2, 2], "has 4 axes")],
)
def test_a_mask_index_of_no_known_form_is_refused(tmp_path, shape, message):
    inputs = TWO_AND_FOUR[0], *ONLY_VALUES, np.ones(shape, np.int32)
    g, _ = one_node(ATTENTION, *inputs, constants=range(4), num_heads=1)
    assert message in complaint(g.save(tmp_path / "m.onnx"))


@pytest.mark.parametrize("mask", ["sent", "constant", "constant_with_fixed_sizes"])
def test_masked_attention_is_one_kernel(tmp_path, mask):
    g = Graph(24)
    x = g.input("x", "float32", [1, 3, 8] if "fixed" in mask else ["n", "t", 8])
    given = g.input("mask", "bool", ["t", "t"]) if mask == "sent" else np.tri(3, dtype=bool)
    g.output("y", g.Attention(x, x, x, given, q_num_heads=2, kv_num_heads=2))
    steps = planned_operators(g.save(tmp_path / "m.onnx"))
    assert steps["ragtime.Attention"] == 1
    assert not steps.keys() & {"Softmax", "ReduceMax", "Transpose"}
