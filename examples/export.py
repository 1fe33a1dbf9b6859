"""Exports models from Hugging Face with PyTorch, once, into ~/.cache/ragtime/models."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
