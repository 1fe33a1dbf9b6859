"""Single nodes of com.microsoft, in the forms that test_quantized_files.py does not reach."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.company import ample_budgets, assert_node_is_right, companions
from tests.e2e.support.graphs import Graph

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(0, 0.5, shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    return RANDOM.integers(256, size=shape).astype(dtype)


def case(op, feed, *inputs, outputs=1, **attributes):
    g = Graph()
    for name, x in feed.items():
        g.input(name, x.dtype, [None] * x.ndim)
    results = g.node(f"com.microsoft.{op}", *inputs, outputs=outputs, **attributes)
    for index, result in enumerate([results] if outputs == 1 else results):
        g.output(f"y{index}", result)
    return g, feed


def n_bits(zeros=None, groups=None, bias=None):
    sizes = {"K": 64, "N": 5, "bits": 4, "block_size": 16}
    return case(
        "MatMulNBits",
        {"x": floats(3, 64)},
        "x",
        codes(5, 4, 8),
        floats(20) / 8,
        zeros,
        groups,
        bias,
        **sizes,
    )


SCALE, ZERO = np.float32(0.01), np.uint8(120)
PAST = {"past": floats(2, 1, 2, 4, 4)}
IDS = {"x": np.int32([[3, 1, 4]]), "types": np.int32([[0, 1, 1]]), "mask": np.int32([[1, 1, 0]])}
TABLES = codes(5, 8), codes(9, 8), codes(2, 8), codes(8), codes(8)
CASES = {
    "fused_gemm": case(
        "FusedGemm",
        {"x": floats(3, 4)},
        "x",
        floats(5, 4),
        floats(5),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    "fused_conv": case(
        "FusedConv",
        {"x": floats(1, 2, 5, 5)},
        "x",
        floats(3, 2, 3, 3),
        floats(3),
        activation="Clip",
        activation_params=[-0.5, 1.0],
    ),
    "attention_with_past": case(
        "Attention",
        {"x": floats(1, 3, 8), **PAST},
        "x",
        floats(8, 24),
        floats(24),
        None,
        "past",
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    "q_attention_with_past": case(
        "QAttention",
        {"x": codes(1, 3, 8), **PAST},
        "x",
        codes(8, 24),
        floats(24),
        SCALE,
        SCALE / 4,
        None,
        ZERO,
        ZERO,
        "past",
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    "q_embed": case(
        "QEmbedLayerNormalization",
        IDS,
        "x",
        "types",
        *TABLES,
        "mask",
        *[SCALE] * 5,
        *[ZERO] * 5,
        outputs=2,
    ),
    "integers_to_floats": case(
        "MatMulIntegerToFloat",
        {"x": codes(3, 8)},
        "x",
        codes(8, 5),
        SCALE,
        abs(floats(5)) / 50,
        ZERO,
        codes(5),
        floats(5),
    ),
    "n_bits_with_bias": n_bits(codes(10), bias=floats(5)),
    "n_bits_with_float_zeros": n_bits(8 + floats(20)),
    "n_bits_in_groups": n_bits(groups=RANDOM.permutation(64).astype(np.int32) // 16),
    "quantize": case("QuantizeLinear", {"x": floats(3, 4)}, "x", SCALE, np.int16(-3)),
    "dequantize": case("DequantizeLinear", {"x": codes(3, 4)}, "x", floats(4), codes(4), axis=1),
}


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("microsoft")
    for name, (graph, _) in CASES.items():
        graph.save(folder / f"{name}.onnx")
    settings = [f"--set={name}.batch_axis=none" for name in CASES]
    with (
        LocalServer(folder, *settings, *ample_budgets(CASES)) as server,
        Client(server.grpc) as client,
        triton.InferenceServerClient(server.grpc) as plain,
    ):
        yield client, plain


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime_alone_and_in_company(clients, name):
    graph, feed = CASES[name]
    assert_node_is_right(*clients, name, graph, companions(feed, "x")[: 2 if "past" in feed else 4])
