"""Files that ONNX Runtime's optimiser and quantisers write from MiniLM, against ONNX Runtime."""

import logging

import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import assert_near, bert_feed, reference
from tests.e2e.support.company import assert_same_bits_in_company
from tests.e2e.support.load import metric

SEQUENCES = [[101, 7592, 2088, 102], [101, 102], [101, *range(2000, 2030), 102]]


def fused_then_quantized(source, path, **options):
    optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(path))
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(path, path, extra_options=extra, **options)


def quantized_then_optimized(source, path):
    quantization.quantize_dynamic(source, path.with_suffix(".plain"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.with_suffix(".plain"), options)


def in_blocks(source, path, quantizer=MatMulNBitsQuantizer, **options):
    quantizing = quantizer(onnx.version_converter.convert_version(onnx.load(source), 21), **options)
    quantizing.process()
    onnx.save(quantizing.model.model, path)


QDQ = {"quant_format": quantization.QuantFormat.QDQ}
TABLES = {
    "op_types_to_quantize": ("MatMul", "Gather"),
    "quant_axes": (("MatMul", 0), ("Gather", 1)),
}
# Each has a recipe, its options, an operator that it must write, the share of the range by which
# results may differ, and the most megabytes that its weights may take. Rounding activations to 8
# bits magnifies a difference in the last bit. MiniLM has 90 MB, of which 47 are its embeddings.
FILES = {
    "fused": (fused_then_quantized, {}, "QAttention", 0.03, 40),
    "fused_by_column": (fused_then_quantized, {"per_channel": True}, "QAttention", 0.03, 40),
    "optimized": (quantized_then_optimized, {}, "DynamicQuantizeMatMul", 0.03, 40),
    "4_bits": (in_blocks, {"block_size": 32}, "MatMulNBits", 1e-4, 60),
    "8_bits": (in_blocks, {"bits": 8, "is_symmetric": True}, "MatMulNBits", 1e-4, 65),
    "2_bits": (in_blocks, {"bits": 2, "block_size": 32}, "MatMulNBits", 1e-4, 60),
    "4_bit_tables": (in_blocks, TABLES, "GatherBlockQuantized", 1e-4, 20),
    "4_bit_qdq": (in_blocks, {"block_size": 32, **QDQ}, "DequantizeLinear", 1e-4, 60),
    "nf4": (
        in_blocks,
        {"quantizer": MatMulBnb4Quantizer, "quant_type": 1, "block_size": 64},
        "MatMulBnb4",
        1e-4,
        60,
    ),
    "fp4": (
        in_blocks,
        {"quantizer": MatMulBnb4Quantizer, "quant_type": 0, "block_size": 64},
        "MatMulBnb4",
        1e-4,
        60,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_agrees_with_onnx_runtime_alone_and_in_company(minilm_path, tmp_path, caplog, name):
    caplog.set_level(logging.ERROR)
    recipe, options, op, share, megabytes = FILES[name]
    recipe(minilm_path, path := tmp_path / "m.onnx", **options)
    assert op in {node.op_type for node in onnx.load(path).graph.node}
    session = reference(path)
    with LocalServer(path) as server, Client(server.grpc) as client:
        alone = [client.predict("m", [ids])["last_hidden_state"].unpadded() for ids in SEQUENCES]
        assert_same_bits_in_company(client, "m", SEQUENCES, alone, ["last_hidden_state"])
        assert metric(server, "ragtime_weight_bytes") < megabytes * 1e6
    for ids, (ours,) in zip(SEQUENCES, alone, strict=True):
        assert_near(ours, session.run(None, bert_feed(ids))[0][0], share)
