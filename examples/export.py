"""Exports models from Hugging Face with PyTorch, once, into ~/.cache/ragtime/models."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ragtime" / "models"


def export_once(
    name: str,
    make: Callable[[], tuple[Any, dict[str, Any]]],
    has_sequences: bool = True,
) -> Path:
    """`make` returns the model, and its inputs for a batch. The first output is "logits"."""
    path = FOLDER / f"{name.partition('/')[2]}.onnx"
    if not path.exists():
        import torch  # This takes seconds, which a model that is already there is spared.

        print(f"Fetching and exporting {name}, once.")
        model, example = make()
        axes = {
            key: {0: "batch", 1: "sequence"} if has_sequences else {0: "batch"} for key in example
        }
        program = torch.onnx.export(
            model.eval(),
            kwargs=example,
            dynamic_shapes=axes,
            output_names=["logits"],
            verbose=False,
        )
        FOLDER.mkdir(parents=True, exist_ok=True)
        program.save(unfinished := path.with_suffix(".part"), external_data=False)
        unfinished.rename(path)
    return path


def export_text_model(name: str, kind: Any) -> Path:
    """`kind` is one of transformers' AutoModel classes."""

    def make() -> tuple[Any, dict[str, Any]]:
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        example = tokenizer(["One.", "And another."], padding=True, return_tensors="pt")
        return kind.from_pretrained(name), dict(example)

    return export_once(name, make)


def make_once(name: str, arguments: Sequence[str | Path], env: Mapping[str, str]) -> Path:
    """Runs Python with these arguments and then the path to write, unless that has been done."""
    path = FOLDER / name
    if not path.exists():
        print(f"Making {name}, once.", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, *arguments, unfinished := FOLDER / f"unfinished-{name}"]
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"cannot make {name}:\n{result.stderr[-3000:]}")
        unfinished.rename(path)
    return path


def export_with_optimum(name: str, task: str) -> Path:
    env = os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "optimum")}
    arguments = ["-m", "optimum.exporters.onnx", "-m", name, "--task", task]
    return make_once(f"optimum-{name.partition('/')[2]}", arguments, env)


def export_with_genai(name: str, precision: str) -> Path:
    """With the builder of ONNX Runtime GenAI. `precision` is fp32 or int4."""
    builder = ["-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-p", precision]
    folders = ["-i", fetch_weights(name), "-c", str(FOLDER / "genai-scratch"), "-o"]
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    return make_once(f"genai-{precision}-{name.partition('/')[2]}", builder + folders, env)


def fetch_weights(name: str) -> str:
    """Returns a folder with the model as transformers saved it."""
    wanted = ["*.json", "*.txt", "*.safetensors"]
    disable_progress_bars()
    return str(snapshot_download(name, allow_patterns=wanted, ignore_patterns=["*/*"]))
