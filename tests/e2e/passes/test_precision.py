"""Files of FP16, and the settings precision=bf16 and precision=int8."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from examples import minilm
from tests.e2e.support.calls import (
    assert_near,
    assert_same_bits,
    bert_feed,
    complaint,
    planned_operators,
    reference,
    run,
)
from tests.e2e.support.graphs import Graph
from tests.e2e.support.served import serving

NO_BFLOATS = "runs in fp32, since"


def network():
    g = Graph()
    x = g.Relu(g.Conv(g.input("x", "float32", ["n", 5, "t"]), g.weights(19, 5, 3), g.weights(19)))
    x = g.Transpose(g.Add(x, g.Conv(x, g.weights(19, 1, 1), group=19)), perm=[0, 2, 1])
    return g.output("y", g.Tanh(g.Add(g.MatMul(x, g.weights(19, 70)), g.weights(70))))


CLIPS = [np.random.default_rng(0).standard_normal((5, steps), np.float32) for steps in (3, 9, 130)]


def embeddings(path, *flags):
    with serving(path, {}, *flags) as answer:
        name = "all-MiniLM-L6-v2" if path.stem == "model" else path.stem
        states = answer(name, minilm.tokenize(minilm.SENTENCES), "last_hidden_state")
    return unit_means(states)


def unit_means(states):
    means = np.array([each.mean(axis=0, dtype=float) for each in states])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def exact_embeddings(minilm_path):
    session = reference(minilm_path)
    return unit_means(
        [session.run(None, bert_feed(ids))[0][0] for ids in minilm.tokenize(minilm.SENTENCES)]
    )


@pytest.fixture(scope="module")
def has_bfloats():
    """Linux calls the feature avx512_bf16 on x86, and bf16 on Arm."""
    if os.environ.get("RAGTIME_ISA") in ("baseline", "avx2"):
        return False
    return bool({"avx512_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()))


def test_bf16_kernels_are_chosen_exactly_if_the_cpu_has_them(tmp_path, has_bfloats):
    path = network().save(tmp_path / "m.onnx")
    result = run("ragtime-server", "--check", "--precision=bf16", path)
    assert result.stdout.count("kernel bf16") == (2 if has_bfloats else 0)
    assert (NO_BFLOATS in result.stderr) != has_bfloats


def test_bf16_is_near_fp32_or_else_is_fp32_and_says_so(tmp_path, has_bfloats):
    graphs = {"narrow": network(), "wide": network()}
    with serving(tmp_path, graphs, "--precision=bf16", "--set=wide.precision=fp32") as answer:
        for narrow, wide in zip(answer("narrow", CLIPS), answer("wide", CLIPS), strict=True):
            assert_near(narrow, wide, 0.05)
            assert np.array_equal(narrow, wide) != has_bfloats


def test_bf16_minilm(has_bfloats, minilm_path, exact_embeddings):
    if not has_bfloats:
        pytest.skip("this CPU has no BF16 instructions")
    assert (embeddings(minilm_path, "--precision=bf16") * exact_embeddings).sum(
        axis=1
    ).min() >= 0.999


def test_another_precision_is_refused(tmp_path):
    path = network().save(tmp_path / "m.onnx")
    assert '"int4" is not fp32, bf16, fp16 or int8' in complaint(path, "--set=m.precision=int4")


def mixed_network():
    """Of its six products, the first and the last are too narrow, and the third is not 1x1."""
    g = Graph()
    x = g.Relu(g.Conv(g.input("x", "float32", ["n", 5, "t"]), g.weights(40, 5, 1), g.weights(40)))
    x = g.Add(x, g.Conv(x, g.weights(40, 40, 1)))
    x = g.Conv(x, g.weights(33, 40, 3), pads=[1, 1])
    x = g.Conv(x, g.weights(67, 33, 1), g.weights(67), strides=[2], pads=[1, 0])
    x = g.Add(g.MatMul(g.Transpose(x, perm=[0, 2, 1]), g.weights(67, 70)), g.weights(70))
    return g.output("y", g.MatMul(g.Tanh(x), g.weights(70, 3)))


def test_int8_narrows_wide_products_and_1x1_convolutions(tmp_path):
    path = mixed_network().save(tmp_path / "m.onnx")
    steps = planned_operators(path, "--precision=int8")
    assert (steps["ragtime.RowQuantizedLinear"], steps["ragtime.RowQuantizedConv"]) == (2, 1)
    assert steps["ragtime.Linear"] + steps["ragtime.WinogradConv"] == 3


def test_int8_is_near_fp32_at_any_scale_and_keeps_its_bits_in_company(tmp_path):
    graphs = {"narrow": mixed_network(), "wide": mixed_network()}
    clips = [clip * scale for clip, scale in zip(CLIPS, [1e-3, 3, 1], strict=True)]
    with serving(tmp_path, graphs, "--set=narrow.precision=int8") as answer:
        for narrow, wide in zip(answer("narrow", clips), answer("wide", clips), strict=True):
            assert_near(narrow, wide, 0.1)
            assert not np.array_equal(narrow, wide)


def test_int8_gives_a_row_its_bits_however_the_sequence_is_cut_and_shows_nans(tmp_path):
    g = Graph()
    g.output("y", g.Relu(g.MatMul(g.input("x", "float32", ["n", "t", 48]), g.weights(48, 32))))
    rows = np.random.default_rng(0).standard_normal((200, 48), np.float32)
    rows[7, 3], rows[8, 47], rows[9], rows[10] = np.nan, -np.inf, 0, rows[10] * 1e30
    with serving(tmp_path, {"m": g}, "--precision=int8") as answer:
        whole, *parts = answer("m", [rows, rows[:1], rows[1:9], rows[9:]])
    assert_same_bits(np.concatenate(parts), whole)
    assert np.isnan(whole[7:9]).all()
    assert np.isfinite(np.delete(whole, [7, 8], axis=0)).all()
    assert not whole[9].any()


def test_int8_minilm(minilm_path, exact_embeddings):
    assert planned_operators(minilm_path, "--precision=int8")["ragtime.RowQuantizedLinear"] >= 36
    cosines = (embeddings(minilm_path, "--precision=int8") * exact_embeddings).sum(axis=1)
    assert cosines.mean() >= 0.995


def test_fp16_minilm(tmp_path, minilm_path, exact_embeddings):
    onnx.save(convert_float_to_float16(onnx.load(minilm_path)), path := tmp_path / "half.onnx")
    steps = planned_operators(path)
    assert (steps["ragtime.Linear"], steps["ragtime.Attention"], steps["Erf"]) == (36, 6, 0)
    assert (embeddings(path) * exact_embeddings).sum(axis=1).min() >= 0.9999


def test_halves_are_rounded_where_the_file_casts_or_returns_them(tmp_path):
    g, h = Graph(), Graph()
    x = g.input("x", "float16", ["n", None])
    g.output("y", g.Div(g.Mul(x, np.float16(3)), np.float16(7)))
    x = h.input("x", "float32", ["n", None])
    h.output("y", h.Cast(h.Cast(x, to=onnx.TensorProto.FLOAT16), to=onnx.TensorProto.FLOAT))
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = np.sort(halves[~np.isnan(halves)])
    ties = (halves[1:].astype("f") + halves[:-1]) / 2
    floats = np.concatenate(
        [ties, np.nextafter(ties, 0), np.float32([65519.9, 65520, 1e30, 1e-30])]
    )
    with serving(tmp_path, {"halves": g, "floats": h}) as answer, np.errstate(over="ignore"):
        assert_same_bits(answer("halves", [halves])[0], (halves.astype("f") * 3 / 7).astype("e"))
        assert_same_bits(answer("floats", [floats])[0], floats.astype("e").astype("f"))
