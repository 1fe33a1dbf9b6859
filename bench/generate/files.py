"""SmolLM2 in each peer's format, made once with that peer's own tools."""

import os
import sys
from pathlib import Path

from examples.chat import MODEL
from examples.export import fetch_weights, make_once

PEERS_FOLDER = Path(sys.prefix) / "generate"
# OpenVINO's telemetry is off if CI is set.
PEERS_ENV = os.environ | {
    "PYTHONPATH": str(PEERS_FOLDER),
    "CI": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
NAME = MODEL.partition("/")[2]
QUANTISE = """
import sys, llama_cpp as api
options = api.llama_model_quantize_default_params()
options.ftype = api.LLAMA_FTYPE_MOSTLY_Q4_0
sys.exit(api.llama_model_quantize(*map(str.encode, sys.argv[1:]), options))
"""


def gguf(kind: str) -> Path:
    """`kind` is f16, q8_0 or q4_0."""
    if kind == "q4_0":
        return make_once(f"{NAME}-q4_0.gguf", ["-c", QUANTISE, gguf("f16")], PEERS_ENV)
    converter = PEERS_FOLDER / "llama.cpp" / "convert_hf_to_gguf.py"
    return make_once(
        f"{NAME}-{kind}.gguf",
        [converter, fetch_weights(MODEL), "--outtype", kind, "--outfile"],
        PEERS_ENV,
    )


def ctranslate2() -> Path:
    converter = ["-m", "ctranslate2.converters.transformers", "--quantization=int8"]
    return make_once(
        f"ctranslate2-{NAME}",
        [*converter, "--model", fetch_weights(MODEL), "--output_dir"],
        PEERS_ENV,
    )
