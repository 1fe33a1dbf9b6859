"""Exports a model from Hugging Face with PyTorch, into build/models, once."""

from pathlib import Path
from typing import Any

import torch
import transformers

FOLDER = Path(__file__).resolve().parent.parent / "build" / "models"


def export_text_model(name: str, kind: Any) -> Path:
    """`kind` is one of transformers' AutoModel classes. The one output is "logits"."""
    path = FOLDER / f"{name.partition('/')[2]}.onnx"
    if not path.exists():
        print(f"Fetching and exporting {name}, once.")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        example = dict(tokenizer(["One.", "And another."], padding=True, return_tensors="pt"))
        axes = {key: {0: "batch", 1: "sequence"} for key in example}
        model = kind.from_pretrained(name).eval()
        program = torch.onnx.export(
            model, kwargs=example, dynamic_shapes=axes, output_names=["logits"], verbose=False
        )
        FOLDER.mkdir(parents=True, exist_ok=True)
        program.save(unfinished := path.with_suffix(".part"), external_data=False)
        unfinished.rename(path)
    return path
