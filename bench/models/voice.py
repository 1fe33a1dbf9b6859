"""Silero VAD, from its own package. The caller passes each stream's state."""

from pathlib import Path

import numpy as np

from bench.models.networks import Feed, Network
from examples.vad import model_file


class SileroVad(Network):
    name, unit = "vad", "chunks"
    settings = ("batch_axis:state=1",)
    RATE, SAMPLES, UNITS = 16000, 576, 128
    CONVOLUTIONS = ((4, 256, 258), (4, 387, 128), (2, 384, 64), (1, 192, 64), (1, 192, 128))
    """The frames, depth and filters of each."""

    def file(self, folder: Path) -> Path:
        return model_file()

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {
            "input": random.standard_normal(self.SAMPLES, np.float32) / 10,
            "state": random.standard_normal((2, self.UNITS), np.float32) / 2,
            "sr": np.array(self.RATE),
        }

    def operations(self, length: int) -> int:
        return 2 * (int(np.prod(self.CONVOLUTIONS, axis=1).sum()) + 8 * self.UNITS**2)

    def batch(self, requests: list[Feed]) -> Feed:
        feed = super().batch(requests)
        return feed | {"state": feed["state"].swapaxes(0, 1).copy(), "sr": np.array(self.RATE)}
