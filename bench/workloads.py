"""What the contenders are given."""

from dataclasses import dataclass

import numpy as np

CLS, SEP = 101, 102
WORDS = (1000, 30000)  # The ids of ordinary tokens.
LAYERS, WIDTH, HIDDEN = 6, 384, 1536


@dataclass(frozen=True)
class Workload:
    """Requests of one sequence each, for all-MiniLM-L6-v2. Lengths are log-normal."""

    name: str
    requests: int
    median_length: int
    sigma: float = 0.8
    longest: int = 256
    in_flight: int = 64

    @property
    def is_latency(self) -> bool:
        return self.in_flight == 1

    def sequences(self) -> list[list[int]]:
        random = np.random.default_rng(0)
        drawn = self.median_length * random.lognormal(0, self.sigma, self.requests)
        lengths = np.clip(np.rint(drawn), 3, self.longest).astype(int)
        return [[CLS, *random.integers(*WORDS, length - 2).tolist(), SEP] for length in lengths]

    def tokens(self) -> int:
        return sum(map(len, self.sequences()))

    def operations(self) -> int:
        """The multiplies and adds in the model's products, without padding."""
        weights = 4 * WIDTH * WIDTH + 2 * WIDTH * HIDDEN
        lengths = map(len, self.sequences())
        return sum(2 * LAYERS * length * (weights + 2 * length * WIDTH) for length in lengths)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("text-short", requests=1024, median_length=12),
        Workload("text-long", requests=256, median_length=48),
        Workload("latency", requests=300, median_length=16, sigma=0, in_flight=1),
    )
}

SCALING = (
    Workload("48 tokens, 64 in flight", 1280, 48, sigma=0),
    Workload("48 tokens, 640 in flight", 1280, 48, sigma=0, in_flight=640),
    Workload("480 tokens, 64 in flight", 128, 480, sigma=0, longest=480),
)
