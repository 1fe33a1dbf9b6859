"""PP-OCR's recogniser as its package ships it, and whole classifiers with seeded weights."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from bench.models.vision import MobileNetV2, Recogniser, ResNet18
from examples import ocr
from tests.e2e.support.calls import planned_operators
from tests.e2e.support.company import assert_right_in_company

LINES = [
    "Ragtime",
    "No padding is computed.",
    "7",
    "Each answer has the same bits as if it had run alone",
]


def render(text, background="white"):
    font = ImageFont.load_default(32)
    image = Image.new("RGBA", (round(font.getlength(text)) + 16, 48), background)
    ImageDraw.Draw(image).text((8, 4), text, "black", font)
    return image


def test_example_reads_lines_of_different_widths(tmp_path, capsys):
    paths = [tmp_path / name for name in ("a.png", "b.jpg", "c.png", "d.png")]
    images = list(map(render, LINES))
    images[0] = render(LINES[0], background=(0, 0, 0, 0))
    images[1] = images[1].convert("L").resize((images[1].width * 2, 96))
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    ocr.main(Recogniser().file(), paths)
    assert capsys.readouterr().out.splitlines() == [
        f"{p.name}: {t}" for p, t in zip(paths, LINES, strict=True)
    ]


def test_recogniser():
    path = Recogniser().file()
    steps = planned_operators(path)
    assert steps["ragtime.Attention"] == 2
    assert not steps.keys() & {
        "Gelu",
        "Erf",
        "Relu",
        "Sigmoid",
        "HardSigmoid",
        "ragtime.BatchNormalization",
    }
    lines = [ocr.prepare(render(text)) for text in LINES]
    output = assert_right_in_company(path, lines)
    assert output.mask.sum(axis=1).tolist() == [(line.shape[2] + 3) // 8 for line in lines]


@pytest.mark.parametrize("network", [MobileNetV2(), ResNet18()], ids=lambda each: each.name)
def test_classifier(tmp_path, network):
    steps = planned_operators(path := network.file(tmp_path))
    assert steps["Transpose"] == 2
    assert not steps.keys() & {"Add", "Clip", "Relu"}
    images = np.random.default_rng(0).standard_normal((3, 3, 224, 224), np.float32)
    assert assert_right_in_company(path, images).mask is None
