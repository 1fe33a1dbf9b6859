"""Reads a line of text from each image, with one of PP-OCR's recognisers.

    python -m examples.ocr RECOGNISER.onnx IMAGE...

The model must list its alphabet in the metadata "character", as RapidOCR's conversions do.
"""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageOps
from ragtime_client import Client

from examples.local_server import LocalServer

HEIGHT, LEAST_WIDTH = 48, 16


def prepare(image: Image.Image) -> NDArray[np.float32]:
    """[3, 48, width] from -1 to 1, in BGR. The line keeps its proportions, and is not padded."""
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    width = max(round(upright.width * HEIGHT / upright.height), LEAST_WIDTH)
    pixels = np.asarray(on_white.resize((width, HEIGHT), Image.Resampling.BILINEAR), np.float32)
    return pixels.transpose(2, 0, 1)[2::-1] / np.float32(127.5) - np.float32(1)


def read_lines(client: Client, alphabet: list[str], images: list[Image.Image]) -> list[str]:
    # The server picks each step's letter. All 18,000 chances would be megabytes for each line.
    letters, _ = client.predict("ocr", map(prepare, images), reduce="argmax").values()
    return ["".join(alphabet[letter] for letter, _ in groupby(line)) for line in letters.unpadded()]


def main(model: Path, images: list[Path]) -> None:
    metadata = {each.key: each.value for each in onnx.load(model).metadata_props}
    alphabet = [
        "",
        *metadata["character"].removesuffix("\n").split("\n"),
        " ",
    ]  # The first is CTC's blank.
    with LocalServer(f"ocr={model}") as server, Client(server.grpc) as client:
        for path, line in zip(
            images, read_lines(client, alphabet, list(map(Image.open, images))), strict=True
        ):
            print(f"{path.name}: {line}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
