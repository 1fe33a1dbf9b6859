"""Transcribes clips of English speech, with facebook/wav2vec2-base-960h.

python -m examples.transcribe CLIP...
"""

import sys
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from ragtime_client import Client
from transformers import AutoModelForCTC, AutoTokenizer

from examples.export import export_once
from examples.local_server import LocalServer
from examples.vad import RATE, read_recording

MODEL = "facebook/wav2vec2-base-960h"


def export() -> Path:
    def make() -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
        return AutoModelForCTC.from_pretrained(MODEL), {"input_values": torch.zeros(2, RATE)}

    return export_once(MODEL, make)


def read_clip(path: Path) -> NDArray[np.float32]:
    """One channel at 16 kHz, with a mean of 0 and a variance of 1."""
    samples = read_recording(path)
    return np.asarray((samples - samples.mean()) / np.sqrt(samples.var() + 1e-7), np.float32)


def main(clips: list[Path]) -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with LocalServer(f"speech={export()}") as server, Client(server.grpc) as client:
        letters = client.predict("speech", map(read_clip, clips), reduce="argmax")["logits"]
    for path, frames in zip(clips, letters.unpadded(), strict=True):
        print(f"{path.name}: {tokenizer.decode(frames)}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(list(map(Path, sys.argv[1:])))
