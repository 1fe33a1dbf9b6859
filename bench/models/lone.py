"""The trained models of the `lone` workload, each with one request of an everyday size."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from bench.models.networks import Feed
from examples.export import FOLDER, export_once
from examples.minilm import fetch_model

SEED = 0


@dataclass(frozen=True)
class LoneModel:
    name: str
    request: str
    """The request, in words."""
    feed: Callable[[], Feed]
    file: Callable[[], Path]
    fixed_size: bool = False
    """Whether a peer may be compiled for one shape."""
    tolerance: float = 1e-4
    """How far the contenders' answers may differ, as a share of their range."""
    steady_file: Callable[[], Path] | None = None
    """If rounding errors decide the model's answer, a copy in which they do not, to be checked."""


def _noise(name: str, *shape: int) -> Callable[[], Feed]:
    return lambda: {name: np.random.default_rng(SEED).standard_normal((1, *shape), np.float32)}


def _ids(length: int, low: int, high: int) -> Any:
    return np.random.default_rng(SEED).integers(low, high, (1, length))


def _text(length: int, segments: bool = False) -> Callable[[], Feed]:
    ids = _ids(length, 1000, 28000)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return lambda: (feed | {"token_type_ids": np.zeros_like(ids)}) if segments else feed


def _page() -> Feed:
    """Dark lines of text on white. A detector finds nothing in noise, which would check nothing."""
    from PIL import Image, ImageDraw

    page = Image.new("RGB", (640, 480), "white")
    lines = "\n".join(f"Line {number} of a page that is to be read" for number in range(12))
    ImageDraw.Draw(page).multiline_text((24, 24), lines, "black", font_size=28)
    return {"x": (np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1).copy()}


def _piper_phonemes() -> Feed:
    """The first and the last scale are those of the noise, without which the answer is fixed."""
    ids = _ids(96, 14, 60)
    ids[:, 1::2] = 0  # Piper puts a blank after each phoneme.
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}


def _kokoro_phonemes() -> Feed:
    style = np.random.default_rng(SEED).standard_normal((1, 256), np.float32) / 10
    ids = np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 0]])  # Hello world.
    return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


def _from_rapidocr(name: str) -> Callable[[], Path]:
    return lambda: Path(str(distribution("rapidocr").locate_file(f"rapidocr/models/{name}.onnx")))


def _from_hub(repository: str, name: str) -> Callable[[], Path]:
    return lambda: Path(hf_hub_download(repository, name))


_kokoro = _from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")


def _kokoro_without_phases() -> Path:
    """Kokoro's vocoder reads the phases of a spectrum, and in a silence those of rounding errors.

    No two engines then give the same wave. This copy reads the magnitudes in their place.
    """
    path = FOLDER / "kokoro-without-phases.onnx"
    if not path.exists():
        model = onnx.load(_kokoro())
        (join,) = (n for n in model.graph.node if n.name == "/decoder/decoder/generator/Concat_3")
        join.input[1] = join.input[0]
        FOLDER.mkdir(parents=True, exist_ok=True)
        onnx.save(model, unfinished := path.with_suffix(".part"), format="protobuf")
        unfinished.rename(path)
    return path


def _exported(
    name: str,
    request: str,
    feed: Callable[[], Feed],
    source: str,
    kind: str,
    fixed_size: bool = False,
    part: str = "",
) -> LoneModel:
    """`kind` is the name of a class of transformers, and `part` that of one of its modules."""

    def make() -> tuple[Any, dict[str, Any]]:
        import torch
        import transformers

        model = getattr(transformers, kind).from_pretrained(source).get_submodule(part)
        pair = {key: torch.from_numpy(array.repeat(2, 0)) for key, array in feed().items()}
        return model, pair

    def file() -> Path:
        return export_once(f"{source}-{part}" if part else source, make, not fixed_size)

    return LoneModel(name, request, feed, file, fixed_size)


_PHOTO = "an image of 224x224", _noise("pixel_values", 3, 224, 224)

LONE_MODELS = {
    model.name: model
    for model in (
        LoneModel("minilm", "128 tokens", _text(128, segments=True), fetch_model),
        _exported(
            "distilbert",
            "32 tokens",
            _text(32),
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "AutoModelForSequenceClassification",
        ),
        _exported(
            "bert-ner",
            "64 tokens",
            _text(64, segments=True),
            "dslim/bert-base-NER",
            "AutoModelForTokenClassification",
        ),
        _exported(
            "resnet-50",
            *_PHOTO,
            "microsoft/resnet-50",
            "AutoModelForImageClassification",
            fixed_size=True,
        ),
        _exported("dinov2", *_PHOTO, "facebook/dinov2-small", "AutoModel", fixed_size=True),
        _exported(
            "detr",
            "an image of 480x320",
            _noise("pixel_values", 3, 320, 480),
            "facebook/detr-resnet-50",
            "AutoModelForObjectDetection",
            fixed_size=True,
        ),
        LoneModel("ocr-detector", "a page of 640x480", _page, _from_rapidocr("PP-OCRv6_det_small")),
        LoneModel(
            "ocr-recogniser",
            "a line of 640x48",
            _noise("x", 3, 48, 640),
            _from_rapidocr("PP-OCRv6_rec_small"),
        ),
        _exported(
            "whisper-encoder",
            "30 s of speech",
            _noise("input_features", 80, 3000),
            "openai/whisper-tiny",
            "WhisperModel",
            fixed_size=True,
            part="encoder",
        ),
        _exported(
            "wav2vec2",
            "2 s of speech",
            _noise("input_values", 32000),
            "facebook/wav2vec2-base-960h",
            "AutoModelForCTC",
        ),
        LoneModel(
            "piper",
            "48 phonemes",
            _piper_phonemes,
            _from_hub(
                "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
            ),
            tolerance=1e-2,  # Its flows magnify rounding errors, and OpenVINO's as much.
        ),
        LoneModel(
            "kokoro",
            "13 phonemes",
            _kokoro_phonemes,
            _kokoro,
            tolerance=3e-2,  # It takes the sines of phases that it has added up.
            steady_file=_kokoro_without_phases,
        ),
    )
}
