"""What the contenders are given."""

from dataclasses import dataclass, replace

import numpy as np

from bench.models.exported import EXPORTED, Reranker
from bench.models.networks import Feed, Lstm, MiniLM, Network
from bench.models.quantized import BinaryStack, QuantizedMiniLM, QuantizedMobileNetV2
from bench.models.vision import MobileNetV2, Recogniser, ResNet18
from bench.models.voice import SileroVad


@dataclass(frozen=True)
class Workload:
    """Requests of one sequence each. Lengths are log-normal."""

    name: str
    network: Network
    requests: int
    median_length: int
    sigma: float = 0.8
    shortest: int = 3
    longest: int = 256
    in_flight: int = 64
    passes: int = 1
    """How many times each request is sent."""
    precision: str = "fp32"
    """Ragtime's setting. With any other than FP32, the ratio is to Ragtime in FP32."""

    @property
    def is_latency(self) -> bool:
        return self.in_flight == 1

    def lengths(self) -> list[int]:
        drawn = self.median_length * np.random.default_rng(0).lognormal(
            0, self.sigma, self.requests
        )
        return [int(length) for length in np.clip(np.rint(drawn), self.shortest, self.longest)]

    def feeds(self) -> list[Feed]:
        random = np.random.default_rng(1)
        return [self.network.request(random, length) for length in self.lengths()]

    def steps(self) -> int:
        return sum(self.lengths())

    def operations(self) -> int:
        """Without padding."""
        return sum(map(self.network.operations, self.lengths()))


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("text-short", MiniLM(), requests=1024, median_length=12),
        Workload("text-long", MiniLM(), requests=256, median_length=48),
        Workload("latency", MiniLM(), requests=300, median_length=16, sigma=0, in_flight=1),
        Workload("lstm", Lstm(), requests=1024, median_length=60, longest=400),
        Workload("ocr", Recogniser(), 128, median_length=240, shortest=16, longest=1280),
        Workload("mobilenet", MobileNetV2(), 384, median_length=1, sigma=0, shortest=1),
        Workload("resnet", ResNet18(), 96, median_length=1, sigma=0, shortest=1),
        Workload("text-int8", QuantizedMiniLM(), requests=1024, median_length=12),
        Workload("text-bf16", MiniLM(), requests=1024, median_length=12, precision="bf16"),
        Workload("text-narrowed", MiniLM(), requests=1024, median_length=12, precision="int8"),
        Workload("mobilenet-int8", QuantizedMobileNetV2(), 384, 1, sigma=0, shortest=1),
        Workload("binary", BinaryStack(), 192, median_length=1, sigma=0, shortest=1),
    )
}

# These run only if they are named.
OPTIONAL = {
    network.name: Workload(network.name, network, 16, median_length=1, sigma=0, shortest=1)
    if network.fixed_size
    else Workload(network.name, network, 192, median_length=12)
    for network in EXPORTED
} | {
    "rerank": replace(WORKLOADS["text-long"], name="rerank", network=Reranker()),
    "vad": Workload("vad", SileroVad(), 16384, median_length=1, sigma=0, shortest=1),
}
WORKLOADS |= OPTIONAL

# A GPU needs more requests, to run for long enough to be timed.
ON_A_DEVICE = {
    "text-short": replace(WORKLOADS["text-short"], passes=16),
    "text-long": replace(WORKLOADS["text-long"], passes=16),
    "mobilenet": replace(WORKLOADS["mobilenet"], requests=256, passes=16),
    "resnet": replace(WORKLOADS["resnet"], requests=256, passes=16),
}

SCALING = (
    Workload("48 tokens, 64 in flight", MiniLM(), 1280, 48, sigma=0),
    Workload("48 tokens, 640 in flight", MiniLM(), 1280, 48, sigma=0, in_flight=640),
    Workload("480 tokens, 64 in flight", MiniLM(), 128, 480, sigma=0, longest=480),
)
