"""Measures what precision=int8 does to the answers of three trained models, against FP32.

The texts are the paragraphs of Python's language reference, which its standard library holds. The
images are random crops of the photos that scikit-image and scikit-learn ship.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from ragtime_client import Client
from tokenizers import Tokenizer

from bench.models.lone import LONE_MODELS
from examples import minilm
from examples.export import export_text_model
from examples.local_server import LocalServer

PRECISIONS = "fp32", "int8"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS, QUERIES, CANDIDATES, CROPS = 400, 40, 16, 160
PHOTOS = {
    "scikit-image": [
        f"skimage/data/{name}"
        for name in (
            "astronaut.png",
            "camera.png",
            "chelsea.png",
            "coffee.png",
            "motorcycle_left.png",
            "rocket.jpg",
        )
    ],
    "scikit-learn": [f"sklearn/datasets/images/{name}.jpg" for name in ("china", "flower")],
}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@contextmanager
def _serving(path: Path) -> Iterator[Client]:
    """Serves the file once for each precision, under that precision's name."""
    flags = [
        flag for each in PRECISIONS for flag in (f"{each}={path}", f"--set={each}.precision={each}")
    ]
    with LocalServer(*flags) as server, Client(server.grpc) as client:
        yield client


def _paragraphs(topic: str) -> list[str]:
    """Leaves out the code, which is indented, and the headings."""
    blocks = re.split(r"\n\n+", topics[topic])
    return [" ".join(b.split()) for b in blocks if b[:1].isalpha() and 60 < len(b) < 600]


def _all_paragraphs() -> list[str]:
    return sorted({paragraph for topic in topics for paragraph in _paragraphs(topic)})


def _embeddings(random: np.random.Generator) -> str:
    ids = minilm.tokenize([str(text) for text in random.choice(_all_paragraphs(), TEXTS, False)])
    with _serving(minilm.fetch_model()) as client:
        exact, narrow = (
            client.predict(each, ids, reduce="mean", normalize=True)["last_hidden_state"].values
            for each in PRECISIONS
        )
    cosines = (exact * narrow).sum(axis=1)
    return (
        f"| all-MiniLM-L6-v2 | {TEXTS} paragraphs | The embeddings' cosine to FP32 has a mean of "
        f"{cosines.mean():.4f}, and a least value of {cosines.min():.4f}. |"
    )


def _order(random: np.random.Generator) -> str:
    import transformers

    path = export_text_model(RERANKER, transformers.AutoModelForSequenceClassification)
    tokenizer = Tokenizer.from_file(hf_hub_download(RERANKER, "tokenizer.json"))
    tokenizer.no_padding()
    pairs, others = [], _all_paragraphs()
    for topic in [name for name in sorted(topics) if len(_paragraphs(name)) >= 4][:QUERIES]:
        own = _paragraphs(topic)[: CANDIDATES // 2]
        rest = random.choice(
            [text for text in others if text not in own], CANDIDATES - len(own), False
        )
        query = f"What does Python say about {topics[topic].partition(chr(10))[0].lower()}?"
        pairs += [tokenizer.encode(query, str(text)) for text in [*own, *rest]]
    inputs = {
        "input_ids": [pair.ids for pair in pairs],
        "token_type_ids": [pair.type_ids for pair in pairs],
    }
    with _serving(path) as client:
        exact, narrow = (
            client.predict(each, inputs)["logits"].values.reshape(-1, CANDIDATES)
            for each in PRECISIONS
        )
    left, right = np.triu_indices(CANDIDATES, 1)
    kept = (exact[:, left] > exact[:, right]) == (narrow[:, left] > narrow[:, right])
    same_first = (exact.argmax(axis=1) == narrow.argmax(axis=1)).sum()
    return (
        f"| ms-marco-MiniLM-L6-v2 | {len(exact)} queries of {CANDIDATES} passages | The same "
        f"passage comes first for {same_first}, and {kept.mean():.1%} of the pairs keep their "
        f"order. A score moves by at most {np.abs(exact - narrow).max():.2f}, in a range of "
        f"{np.ptp(exact):.0f}. |"
    )


def _crops(random: np.random.Generator) -> list[NDArray[np.float32]]:
    from PIL import Image

    photos = [
        Image.open(str(distribution(package).locate_file(name))).convert("RGB")
        for package, names in PHOTOS.items()
        for name in names
    ]
    crops = []
    for number in range(CROPS):
        photo = photos[number % len(photos)]
        side = random.uniform(0.5, 1) * min(photo.size)
        x, y = (random.uniform(0, size - side) for size in photo.size)
        pixels = np.asarray(photo.resize((224, 224), box=(x, y, x + side, y + side))) / 255
        crops.append(
            ((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1).astype(np.float32)
        )
    return crops


def _top_choice(random: np.random.Generator) -> str:
    crops = _crops(random)
    with _serving(LONE_MODELS["resnet-50"].file()) as client:
        exact, narrow = (
            np.stack([client.predict(each, [crop])["logits"].values[0] for crop in crops])
            for each in PRECISIONS
        )
    chosen = exact[np.arange(CROPS), narrow.argmax(axis=1)]
    places = (exact > chosen[:, None]).sum(axis=1)
    return (
        f"| ResNet-50 | {CROPS} crops | The top class is the same for {(places == 0).sum()}. "
        f"It is always among FP32's first {places.max() + 1}. |"
    )


def measure_accuracy() -> str:
    rows = [measure(np.random.default_rng(0)) for measure in (_embeddings, _order, _top_choice)]
    return "\n".join(["| Model | Inputs | With `precision=int8` |", "|---|---|---|", *rows])
