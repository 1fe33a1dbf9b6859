"""Models from Hugging Face, as PyTorch exports them. They need `scripts/setup export`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models.networks import Feed, MiniLM, Network, pad


class Exported(Network):
    def __init__(self, name: str, source: str, kind: str, layers: int, width: int = 768) -> None:
        """`kind` is the name of a class of transformers."""
        self.name, self.layers = name, layers
        self._source, self._kind, self._width = source, kind, width

    def file(self, folder: Path | None = None) -> Path:
        import torch
        import transformers

        from examples.export import export_once

        def make() -> tuple[Any, dict[str, Any]]:
            random = np.random.default_rng(0)
            example = self.batch([self.request(random, length) for length in (5, 7)])
            # PyTorch cannot export T5's other form of attention.
            options = {"attn_implementation": "eager"} if self.name == "t5" else {}
            model = getattr(transformers, self._kind).from_pretrained(self._source, **options)
            return model, {key: torch.from_numpy(array) for key, array in example.items()}

        return export_once(self._source, make, has_sequences=not self.fixed_size)

    def operations(self, length: int) -> int:
        return 2 * self.layers * length * (12 * self._width + 2 * length) * self._width

    def answer(self, row: NDArray[np.float32], length: int) -> NDArray[np.float32]:
        return row if row.ndim == 1 else row[:length]


class TextModel(Exported):
    unit = "tokens"

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {"input_ids": random.integers(1000, 30000, length)}

    def batch(self, requests: list[Feed]) -> Feed:
        ids = pad([request["input_ids"] for request in requests])
        return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64)}


class ImageModel(Exported):
    unit = "images"
    fixed_size = True
    PATCHES = 197

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {"pixel_values": random.standard_normal((3, 224, 224), np.float32)}

    def operations(self, length: int) -> int:
        return super().operations(self.PATCHES)


class Reranker(Exported):
    """Scores a query and a passage together. The query is the first quarter of the tokens."""

    unit = "tokens"

    def __init__(self) -> None:
        source, kind = "cross-encoder/ms-marco-MiniLM-L6-v2", "AutoModelForSequenceClassification"
        super().__init__("reranker", source, kind, MiniLM.LAYERS, MiniLM.WIDTH)

    def request(self, random: np.random.Generator, length: int) -> Feed:
        ids = MiniLM().request(random, length)["input_ids"]
        query = max(length // 4, 2)
        ids[query - 1] = MiniLM.SEP
        return {"input_ids": ids, "token_type_ids": (np.arange(length) >= query).astype(np.int64)}

    def batch(self, requests: list[Feed]) -> Feed:
        feed = super().batch(requests)
        return feed | {"attention_mask": (feed["input_ids"] != 0).astype(np.int64)}


EXPORTED = (
    TextModel("mpnet", "sentence-transformers/all-mpnet-base-v2", "AutoModel", layers=12),
    TextModel(
        "distilbert",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        layers=6,
    ),
    TextModel("t5", "google-t5/t5-small", "T5EncoderModel", layers=6, width=512),
    ImageModel("vit", "google/vit-base-patch16-224", "AutoModelForImageClassification", layers=12),
)
