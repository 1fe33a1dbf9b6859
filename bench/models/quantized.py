"""The int8 and binary models that are raced."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from bench.models.networks import Feed, MiniLM, Network
from bench.models.vision import MobileNetV2

# A step of a byte that rounds the other way leads to more of them, layer by layer.
QUANTIZED_TOLERANCE = 0.1


def quantize(source: Path, target: Path, samples: Iterable[Feed] = (), **options: Any) -> Path:
    """With ONNX Runtime's quantiser: statically if there are `samples`, and else dynamically."""
    from onnxruntime import quantization

    feeds = list(samples)

    class Reader:
        def get_next(self) -> Feed | None:
            return feeds.pop() if feeds else None

    logging.disable(logging.WARNING)  # It gives advice through the root logger.
    if feeds:
        quantization.quantize_static(source, target, Reader(), **options)
    else:
        quantization.quantize_dynamic(source, target, **options)
    logging.disable(logging.NOTSET)
    return target


class QuantizedMiniLM(MiniLM):
    name = "minilm-int8"
    tolerance = QUANTIZED_TOLERANCE

    def file(self, folder: Path) -> Path:
        return quantize(super().file(folder), folder / f"{self.name}.onnx")


class QuantizedMobileNetV2(MobileNetV2):
    """As QDQ, with unsigned inputs and signed weights, which is the peers' quickest form on x86."""

    name = "mobilenet-int8"
    tolerance = QUANTIZED_TOLERANCE

    def file(self, folder: Path) -> Path:
        from onnxruntime.quantization import QuantType

        random = np.random.default_rng(2)
        samples = [self.batch([self.request(random, 1)]) for _ in range(8)]
        source, target = MobileNetV2().file(folder), folder / f"{self.name}.onnx"
        return quantize(source, target, samples, per_channel=True, activation_type=QuantType.QUInt8)


class BinaryStack(Network):
    """Sign, Conv and BatchNormalization, eight times, in plain ONNX."""

    name, unit = "binary", "images"
    fixed_size = True
    LAYERS, CHANNELS, SIDE = 8, 256, 14

    def file(self, folder: Path) -> Path:
        random, size = np.random.default_rng(0), self.CHANNELS
        nodes = []
        constants: Feed = {}
        for i in range(self.LAYERS):
            # No sum equals a mean, so a peer's rounding cannot change a sign.
            layer = {
                f"weights{i}": random.choice([-1, 1], (size, size, 3, 3)),
                f"scale{i}": random.choice([-1, 1], size) * random.uniform(0.5, 2, size),
                f"bias{i}": np.zeros(size),
                f"mean{i}": random.integers(-20, 20, size) + 0.5,
                f"variance{i}": np.full(size, 9 * size),
            }
            constants |= layer
            weights, *norm = layer
            nodes += [
                helper.make_node("Sign", [f"x{i}"], [f"signs{i}"]),
                helper.make_node("Conv", [f"signs{i}", weights], [f"sums{i}"], pads=[1] * 4),
                helper.make_node("BatchNormalization", [f"sums{i}", *norm], [f"x{i + 1}"]),
            ]
        x, y = (
            helper.make_tensor_value_info(
                f"x{i}", TensorProto.FLOAT, ["batch", size, self.SIDE, self.SIDE]
            )
            for i in (0, self.LAYERS)
        )
        stored = [
            numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in constants.items()
        ]
        graph = helper.make_graph(nodes, self.name, [x], [y], stored)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
        onnx.save(model, path := folder / f"{self.name}.onnx")
        return path

    def request(self, random: np.random.Generator, length: int) -> Feed:
        return {"x0": random.standard_normal((self.CHANNELS, self.SIDE, self.SIDE), np.float32)}

    def operations(self, length: int) -> int:
        return 2 * self.LAYERS * 9 * (self.CHANNELS * self.SIDE) ** 2

    def answer(self, row: NDArray[np.float32], length: int) -> NDArray[np.float32]:
        return row
